"""Two CPU targets, in millicores: one that follows demand, and one that covers the busy hours.

Both are always kept, so that a VPA can change its mode and lose nothing.
"""

import numpy as np

from recommender.history.strategy_state import ReplicaCpu
from recommender.history.table import Floats, Records
from recommender.strategies.adaptive import slots
from vpa.model.times import DAY, HOUR, MINUTE

STATE = np.dtype(
    [
        *slots.FIELDS,
        ("slot_sum", float),
        # For resizing in place.
        ("target", float),
        ("level", float),
        ("noise", float),
        ("last_slot", float),
        ("wary_until", float),
        ("surplus", float),
        # For all other modes.
        ("steady_target", float),
        ("steady_level", float),
        ("steady_noise", float),
        ("hour_seconds", float),
        ("hour_sum", float),
        ("top_hours", float, 3),
    ]
)

_LEVEL_HALF_LIFE = 10 * MINUTE
_MOST_NOISE = 0.15
_WARY_SECONDS = 30 * MINUTE
# The share of the headroom below which a target is raised.
_RAISE_AT, _STEADY_RAISE_AT = 0.6, 0.25
_STEADY_LOWER_AT = 1.2
# A target is lowered once it has wasted ten core-minutes, and five minutes of itself.
_WASTE_MILLI_SECONDS, _WASTE_SECONDS = 1000 * 10 * MINUTE, 5 * MINUTE


def among_replicas(usage: ReplicaCpu) -> Floats:
    """One figure for replicas that share a request.

    Their mean would leave the busier half short, and the highest of fifty is an outlier.
    """
    count, total, squares, highest = usage
    mean = total / count
    spread = np.sqrt(np.maximum(squares / count - mean * mean, 0))
    millis: Floats = np.minimum(highest, mean + 2 * spread)
    return millis


def observe(state: Records, times: Floats, millis: Floats, interval_seconds: float) -> None:
    seconds, day_over = slots.advance(state, times, interval_seconds)
    state["slot_sum"] += millis * seconds
    spans = slots.close_slots(state)
    if spans.any():
        usage = state["slot_sum"] / np.maximum(spans, 1) * (spans > 0)
        state["slot_sum"] *= spans == 0
        first = spans == state["age"]
        np.copyto(state["level"], usage, where=first)
        np.copyto(state["steady_level"], usage, where=first)
        _follow(state, spans, usage)
        _count_hours(state, spans, usage)
    slots.turn_days(state, day_over)
    state["top_hours"][day_over] = 0
    _hold_steady(state)


def _miss(usage: Floats, level: Floats) -> Floats:
    miss: Floats = np.minimum(np.abs(usage - level) / np.maximum(level, 1), _MOST_NOISE)
    return miss


def _follow(state: Records, spans: Floats, usage: Floats) -> None:
    age, level, noise, target = state["age"], state["level"], state["noise"], state["target"]
    noise += slots.early_weight(spans, age, HOUR) * (_miss(usage, level) - noise)
    # A lone spike is over before a resize could help, so it counts only up to the target.
    damped = np.minimum(usage, np.maximum(target, level))
    counted = np.where(age <= state["wary_until"], usage, damped)
    level += slots.weight(spans, _LEVEL_HALF_LIFE) * (counted - level)
    np.copyto(state["wary_until"], age + _WARY_SECONDS, where=usage > target)
    # Two slots in a row are no spike, and need not wait for the average.
    twice = np.minimum(usage, state["last_slot"])
    np.copyto(level, np.maximum(level, twice), where=twice > target)
    np.copyto(state["last_slot"], usage, where=spans > 0)

    # The root gives small containers, whose demand is the most erratic, the larger share.
    headroom = 3 * noise * level + np.sqrt(level)
    surplus = np.maximum(state["surplus"] + (target - level - headroom) * spans, 0)
    wasteful = surplus > _WASTE_MILLI_SECONDS + target * _WASTE_SECONDS
    move = wasteful | (target < level + _RAISE_AT * headroom)
    np.copyto(target, level + headroom, where=move)
    state["surplus"] = surplus * ~move


def _count_hours(state: Records, spans: Floats, usage: Floats) -> None:
    """A day's figure is its third busiest hour."""
    level, noise = state["steady_level"], state["steady_noise"]
    noise += slots.early_weight(spans, state["age"], DAY) * (_miss(usage, level) - noise)
    level += slots.weight(spans, _LEVEL_HALF_LIFE) * (usage - level)
    state["hour_seconds"] += spans
    state["hour_sum"] += usage * spans
    full = state["hour_seconds"] >= HOUR
    if full.any():
        seconds = state["hour_seconds"][full, None]
        # A sample of several hours counts as that many.
        hours = state["hour_sum"][full, None] / seconds * (seconds >= np.arange(1, 4) * HOUR)
        state["top_hours"][full] = np.sort(np.hstack([state["top_hours"][full], hours]))[:, 3:]
        state["days"][:, 0] = state["top_hours"][:, 0]
        state["hour_seconds"][full] = state["hour_sum"][full] = 0


def _hold_steady(state: Records) -> None:
    target, base = (
        state["steady_target"],
        np.maximum(state["days"][:, 0], state["steady_busy_day"]),
    )
    headroom = (0.1 + 2 * state["steady_noise"]) * base + np.sqrt(base)
    short = target < base + _STEADY_RAISE_AT * headroom
    np.copyto(
        target, base + headroom, where=short | (target > _STEADY_LOWER_AT * (base + headroom))
    )
