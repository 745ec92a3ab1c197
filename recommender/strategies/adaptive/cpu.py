"""Two CPU targets, in millicores: one that follows demand, and one that covers the busy hours.

Both are always kept, so that a VPA can change its mode and lose nothing.
"""

import numpy as np

from recommender.history.strategy_state import ReplicaCpu
from recommender.history.table import Floats, Records
from recommender.strategies.adaptive import cpu_in_place, cpu_score, cpu_steady, slots, time_of_day
from recommender.strategies.adaptive.rival import Rival
from vpa.model.times import MINUTE

STATE = np.dtype(
    [
        *slots.FIELDS,
        ("slot_sum", float),
        # For how much of the slot usage was at the limit.
        ("slot_throttled", float),
        *time_of_day.FIELDS,
        *cpu_score.FIELDS,
        *cpu_in_place.FIELDS,
        *cpu_steady.FIELDS,
    ]
)

# The kernel stops a container a little short of its quota.
_AT_LIMIT, _THROTTLED_SECONDS = 0.95, 2 * MINUTE
# Usage at a limit says only "at least this much". Doubling the limit finds the rest in a few slots.
# An hour counts for less, since it is remembered for a week.
_BEYOND_A_LIMIT, _STEADY_BEYOND_A_LIMIT = 2, 1.5


def among_replicas(usage: ReplicaCpu) -> Floats:
    """One figure for replicas that share a request.

    Their mean would leave the busier half short, and the highest of fifty is an outlier.
    """
    mean = usage.total / usage.replicas
    spread = np.sqrt(np.maximum(usage.squares / usage.replicas - mean * mean, 0))
    millis: Floats = np.minimum(usage.highest, mean + 2 * spread)
    return millis


def observe(
    state: Records, times: Floats, usage: ReplicaCpu, classic: Rival, interval_seconds: float
) -> None:
    seconds, day_over = slots.advance(state, times, interval_seconds)
    millis = among_replicas(usage)
    state["slot_sum"] += millis * seconds
    at_limit = (usage.limit > 0) & (millis >= _AT_LIMIT * usage.limit)
    state["slot_throttled"] += seconds * at_limit
    # By the sample, since a slot's mean would hide bursts that `classic` sees and covers.
    cpu_score.add(state, seconds, millis, at_limit)
    full = np.flatnonzero(slots.full(state))
    if len(full) == len(state):
        _close_slot(state, usage.limit, classic)
    elif len(full):
        part = state.take(full)
        _close_slot(part, usage.limit[full], classic.among(full))
        state.put(full, part)
    if day_over.any():
        slots.turn_days(state, day_over)
        state["top_hours"][day_over] = 0


def _close_slot(state: Records, limit: Floats, classic: Rival) -> None:
    spans = state["slot_seconds"].copy()
    usage, throttled = state["slot_sum"] / spans, state["slot_throttled"] >= _THROTTLED_SECONDS
    state["slot_seconds"] = state["slot_sum"] = state["slot_throttled"] = 0
    if (first := spans == state["age"]).any():
        state["level"][first] = state["steady_level"][first] = usage[first]
    if (stale := time_of_day.add(state, spans, usage) | (state["classic"] == 0)).any():
        cpu_score.note_classic(state, stale, classic.targets(stale))
    state["span"] = spans
    steady_usage, at_least = usage, np.zeros(len(state))
    if throttled.any():
        # A limit moves with its request, so it is the lesser of the two that has to grow.
        in_place, steady = np.minimum(limit, slots.by_variant(state, "target")) * throttled
        steady_usage = np.maximum(usage, _STEADY_BEYOND_A_LIMIT * steady)
        at_least = np.maximum(_BEYOND_A_LIMIT * in_place, state["steady_busy_day"] * throttled)
    cpu_steady.add(state, spans, steady_usage)
    cpu_in_place.add(state, spans, usage, limit, at_least)
