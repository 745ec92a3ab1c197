"""How often each memory target was overrun where `classic`'s held, and the other way round.

One that is behind does not go below `classic`, up to the size at which it lost. Results are by
variant, as in `slots.VARIANTS`, and then by row.
"""

import numpy as np

from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive.rival import Rival
from vpa.model.times import DAY, HOUR, MINUTE

FIELDS = [
    # Its target, now and before the latest sample. 0 while that is not known.
    ("classic", float),
    ("classic_before", float),
    # For each variant: two fading counts, and the ages at which each last rose.
    ("lost", float, 2),
    ("won", float, 2),
    ("lost_at", float, 2),
    ("won_at", float, 2),
    # The most that was wanted in a loss, and the target before the latest sample.
    ("lost_bytes", float, 2),
    ("before", float, 2),
]

# So one loss keeps it behind for two months, unless it wins one back.
_HALF_LIFE, _BEHIND = 30 * DAY, 0.25
# Kills in a row, each at a higher limit, are one overrun.
_APART_SECONDS = 15 * MINUTE
# A kill hides how much more was wanted.
_ABOVE_A_KILL = 1.2


def add_usage(
    state: Records, seconds: Floats, used_bytes: Floats, targets: Floats, rival: Rival
) -> None:
    """`targets` have not seen the sample yet."""
    age, classic = state["age"], state["classic"]
    if (stale := (age % HOUR < seconds) | (classic == 0)).any():
        classic[stale] = rival.targets(stale)
        # Once an hour is often enough for a half-life of a month.
        kept = np.exp2(np.maximum(seconds, HOUR) / -_HALF_LIFE)[stale, None]
        state["lost"][stale] *= kept
        state["won"][stale] *= kept
    over_classic = used_bytes > classic
    # Usage that a limit has cut off at the target is for `add_kill` to judge.
    if (decided := over_classic != (used_bytes > np.ceil(targets))).any():
        _count(state, "won", decided & over_classic & (used_bytes < targets))
        _lose(state, decided & ~over_classic, used_bytes)
    # Once the limit is raised, usage shows what it was that the kill had hidden.
    most, ongoing = state["lost_bytes"].T, age <= state["lost_at"].T + _APART_SECONDS
    np.maximum(most, used_bytes, out=most, where=ongoing & (most > 0))
    state["before"], state["classic_before"] = targets.T, classic
    # Today's peak weighs the most, so `classic` follows it at once.
    np.maximum(classic, rival.target_for(used_bytes), out=classic, where=classic > 0)


def add_kill(state: Records, limit_hit_bytes: float) -> None:
    before = state["before"].T
    # At a lower limit it was not this target that the pod had.
    lost = (limit_hit_bytes >= np.floor(before)) & (state["classic_before"] > before)
    _lose(state, lost, _ABOVE_A_KILL * before)


def is_behind(state: Records) -> Bools:
    behind: Bools = state["lost"].T - state["won"].T > _BEHIND
    return behind


def floors(state: Records) -> Floats:
    least: Floats = np.minimum(state["classic"], state["lost_bytes"].T) * is_behind(state)
    return least


def _lose(state: Records, where: Bools, at_bytes: Floats) -> None:
    most = state["lost_bytes"].T
    np.copyto(most, np.maximum(most * is_behind(state), at_bytes), where=where)
    _count(state, "lost", where)


def _count(state: Records, outcome: str, where: Bools) -> None:
    age, count, last = state["age"], state[outcome].T, state[f"{outcome}_at"].T
    where = where & (age > DAY) & (state["classic"] > 0)
    count += where & (age > last + _APART_SECONDS)
    np.copyto(last, age, where=where)
