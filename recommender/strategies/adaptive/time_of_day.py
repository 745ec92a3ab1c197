"""The CPU that each hour of the day has used on both of the last two days. Hours are UTC's."""

import numpy as np

from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive.slots import SLOT
from vpa.model.times import HOUR, MINUTE

FIELDS = [
    # The hour that is being summed up, counted from the epoch.
    ("clock_hour", float),
    ("clock_seconds", float),
    ("clock_sum", float),
    # By hour of the day: its latest mean, and the lesser of its last two.
    ("latest_hours", float, 24),
    ("usual_hours", float, 24),
    # What was usual for the hour that has just ended.
    ("was_usual", float),
]

# A rise is covered half an hour ahead. A target that moves anyway covers three, to move only once.
_SOON = 1
_AHEAD = np.array([SLOT, 30 * MINUTE, HOUR, 2 * HOUR, 3 * HOUR])[:, None]


def add(state: Records, spans: Floats, millis: Floats) -> Bools:
    """Gives where a new hour has begun."""
    hour = state["seen_at"] // HOUR
    turned: Bools = hour != state["clock_hour"]
    if turned.any():
        rows = np.flatnonzero(turned & (state["clock_seconds"] > 0))
        ended = rows, state["clock_hour"][rows].astype(np.int64) % 24
        # Whole millicores keep a checkpoint short.
        mean = np.ceil(state["clock_sum"][rows] / state["clock_seconds"][rows])
        state["was_usual"][rows] = state["usual_hours"][ended]
        state["usual_hours"][ended] = np.minimum(mean, state["latest_hours"][ended])
        state["latest_hours"][ended] = mean
        state["clock_hour"] = hour
        state["clock_seconds"][turned] = state["clock_sum"][turned] = 0
    state["clock_seconds"] += spans
    state["clock_sum"] += millis * spans
    return turned


def expected(state: Records) -> tuple[Floats, Floats]:
    """The most that is expected soon, and in the next hours.

    On a day that is quieter than usual, such as a Saturday, it is less by as much.
    """
    # At least to the next slot, which in Prometheus's history may be an hour away.
    ahead = np.maximum(_AHEAD, state["span"])
    hours = ((state["seen_at"] + ahead) / HOUR).astype(np.int64) % 24
    usual = np.maximum.accumulate(state["usual_hours"][np.arange(len(state)), hours])
    # The lesser of two hours, since the level is of neither where a busy time begins or ends.
    quieter = np.maximum(np.minimum(state["was_usual"], usual[0]) - state["level"], 0)
    soon, later = np.maximum(usual[[_SOON, -1]] - quieter, 0)
    return soon, later
