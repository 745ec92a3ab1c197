"""How often each memory target was overrun where `classic`'s held, and the other way round.

One that is behind does not go below `classic`, up to the size at which it lost.
"""

import numpy as np

from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive.slots import VARIANTS
from vpa.model.times import DAY, MINUTE

FIELDS = [
    # Its target before the latest sample. 0 while that is not known.
    ("classic", float),
    *(
        (f"{variant}{name}", float)
        for variant in VARIANTS
        # Two fading counts, the ages at which each last rose, the most bytes of a loss, and
        # the target before the latest sample.
        for name in ("lost", "won", "lost_at", "won_at", "lost_bytes", "before")
    ),
]

# So one loss keeps it behind for two months, unless it wins one back.
_HALF_LIFE, _BEHIND = 30 * DAY, 0.25
# Kills in a row, each at a higher limit, are one overrun.
_APART_SECONDS = 15 * MINUTE
# A kill hides how much more was wanted.
_ABOVE_A_KILL = 1.2


def add_usage(state: Records, seconds: Floats, used_bytes: Floats) -> None:
    """Call before the targets have seen the sample."""
    kept, classic = np.exp2(seconds / -_HALF_LIFE), state["classic"]
    over_classic = used_bytes > classic
    for variant in VARIANTS:
        state[f"{variant}lost"] *= kept
        state[f"{variant}won"] *= kept
        target = state[f"{variant}target"]
        # Usage that a limit has cut off at the target is for `add_kill` to judge.
        if (decided := over_classic != (used_bytes > np.ceil(target))).any():
            _count(state, variant, "won", decided & over_classic & (used_bytes < target))
            _lose(state, variant, decided & ~over_classic, used_bytes)
        # Once the limit is raised, usage shows what it was that the kill had hidden.
        most, ongoing = state[f"{variant}lost_bytes"], state[f"{variant}lost_at"] + _APART_SECONDS
        np.maximum(most, used_bytes, out=most, where=(state["age"] <= ongoing) & (most > 0))
        state[f"{variant}before"] = target


def add_kill(state: Records, limit_hit_bytes: float) -> None:
    for variant in VARIANTS:
        # At a lower limit it was not this target that the pod had.
        before = state[f"{variant}before"]
        lost = (limit_hit_bytes >= np.floor(before)) & (state["classic"] > before)
        _lose(state, variant, lost, _ABOVE_A_KILL * before)


def is_behind(state: Records, variant: str) -> Bools:
    behind: Bools = state[f"{variant}lost"] - state[f"{variant}won"] > _BEHIND
    return behind


def floor(state: Records, variant: str) -> Floats:
    least: Floats = np.minimum(state["classic"], state[f"{variant}lost_bytes"])
    return least * is_behind(state, variant)


def _lose(state: Records, variant: str, where: Bools, at_bytes: Floats) -> None:
    most = state[f"{variant}lost_bytes"]
    np.copyto(most, np.maximum(most * is_behind(state, variant), at_bytes), where=where)
    _count(state, variant, "lost", where)


def _count(state: Records, variant: str, outcome: str, where: Bools) -> None:
    age, last = state["age"], state[f"{variant}{outcome}_at"]
    where = where & (age > DAY) & (state["classic"] > 0)
    state[f"{variant}{outcome}"] += where & (age > last + _APART_SECONDS)
    np.copyto(last, age, where=where)
