"""How much CPU demand each target has left unserved, beside what `classic`'s would have.

`adaptive` may fall behind by an allowance. As that is used up, a floor rises to `classic`'s target,
so that the next slot cannot overdraw it whatever the demand.
"""

import numpy as np

from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive.slots import SLOT, VARIANTS
from vpa.model.times import DAY

FIELDS = [
    # What it would have a pod request, and the age from which that dates. 0 while it is not known.
    ("classic", float),
    ("classic_at", float),
    # The length of the last slot, which is how long a shortfall can go unanswered.
    ("span", float),
    # In millicore-seconds, fading.
    ("demand", float),
    ("classic_short", float),
    ("short", float),
    ("steady_short", float),
]

_HALF_LIFE = 14 * DAY
_KEPT_SECONDS = DAY / 2
# Shares of demand. A workload counts as worse off from 1%.
_ALLOWANCE, _LEAD = 0.008, 0.001
_CAUGHT_UP = 0.2


def note_classic(state: Records, where: Bools, targets: Floats) -> None:
    """The updater leaves a request that is too high, but within the bounds, for twelve hours."""
    age, held, held_at = (state[name][where] for name in ("age", "classic", "classic_at"))
    new = (targets >= held) | (age >= held_at + _KEPT_SECONDS)
    state["classic"][where] = np.where(new, targets, held)
    state["classic_at"][where] = np.where(new, age, held_at)


def add(state: Records, seconds: Floats, millis: Floats, at_limit: Bools) -> None:
    """Call before the targets have seen the sample."""
    kept, classic = np.exp2(seconds / -_HALF_LIFE), state["classic"]
    # On its first day `classic` is too easy to beat, and the lead would be spent later.
    counted = seconds * ((state["age"] > DAY) & (classic > 0))
    state["demand"] = state["demand"] * kept + millis * seconds
    state["classic_short"] = (
        state["classic_short"] * kept + np.maximum(millis - classic, 0) * counted
    )
    # A limit hides the demand, so it takes the worst: that `classic` would have had just enough.
    feared = np.maximum(millis, classic * at_limit)
    for variant in VARIANTS:
        short = state[f"{variant}short"]
        short *= kept
        short += np.maximum(feared - state[f"{variant}target"], 0) * counted


def has_a_lead(state: Records) -> Bools:
    lead: Bools = state["classic_short"] - state["short"] > _LEAD * state["demand"]
    return lead


def behind(state: Records, variant: str) -> Floats:
    """The share of its allowance that a target has used."""
    deficit = np.maximum(state[f"{variant}short"] - state["classic_short"], 0)
    share: Floats = np.minimum(deficit / np.maximum(_ALLOWANCE * state["demand"], 1), 1)
    return share


def floors(state: Records, variant: str) -> tuple[Floats, Floats]:
    """The least that a target may be, and what to set it to so that it can stay a while."""
    left = _ALLOWANCE * state["demand"] + state["classic_short"] - state[f"{variant}short"]
    floor = (state["classic"] - np.maximum(left, 0) / np.maximum(state["span"], SLOT)) * (
        state["age"] >= DAY
    )
    with_room = np.minimum(1.1 * floor, state["classic"])
    if variant:  # Each move is an eviction, so it waits until most of the allowance is back.
        np.copyto(with_room, state["classic"], where=behind(state, variant) > _CAUGHT_UP)
    return floor, with_room
