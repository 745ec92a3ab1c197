"""Memory peaks that come again: one figure for each of the last fifteen days."""

import numpy as np

from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive import slots
from recommender.strategies.adaptive.slots import WEEK
from vpa.model.times import HOUR

FIELDS = [
    # They go on from `days`.
    ("older_days", float, 8),
    # When each of `days` had its peak.
    ("peak_times", float, 8),
    # By variant, the highest peak of the last eight days that is like another day's.
    ("recurring", float, 2),
]

_ALIKE = 1.05
_AROUND_SECONDS = 2 * HOUR
# Times the peak. Where it has lost against `classic`, peaks vary more than it had thought.
_WEEKLY_MARGIN, _WEEKLY_MARGIN_BEHIND = 1.1, 1.35


def add(state: Records, used_bytes: Floats) -> None:
    today = state["days"][:, 0]
    np.copyto(state["peak_times"][:, 0], state["seen_at"], where=used_bytes > today)
    np.maximum(today, used_bytes, out=today)


def turn_days(state: Records, over: Bools, *, calm: Bools) -> None:
    """Unless usage is `calm`, peaks agree by chance. The steady target trusts them all the same,
    since it cannot rise for a few hours."""
    peaks = np.hstack([state["days"][over], state["older_days"][over]])[:, :-1]
    state["older_days"][over] = peaks[:, 7:]
    state["peak_times"][over, 1:] = state["peak_times"][over, :-1]
    slots.turn_days(state, over)
    recent, every = peaks[:, :8, None], peaks[:, None, :]
    alike = ((recent <= every * _ALIKE) & (every <= recent * _ALIKE)).sum(axis=2) > 1
    highest = np.floor((peaks[:, :8] * alike).max(axis=1))
    state["recurring"][over] = np.stack([highest * calm[over], highest], axis=1)


def recurring(state: Records) -> Floats:
    """By variant, with a margin."""
    peaks: Floats = state["recurring"].T * _ALIKE
    return peaks


def a_week_ago(state: Records, behind: Bools) -> Floats:
    """A day's peak, with a margin, for a few hours around the same time of the next week."""
    due = np.abs(state["peak_times"].T + (WEEK - state["seen_at"])) <= _AROUND_SECONDS
    margin = np.where(behind, _WEEKLY_MARGIN_BEHIND, _WEEKLY_MARGIN)
    peaks: Floats = (state["days"].T * due).max(axis=0) * margin
    return peaks
