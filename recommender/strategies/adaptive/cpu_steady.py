"""The CPU target that covers the busy hours of the week, for pods that a change restarts."""

import numpy as np

from recommender.history.table import Floats, Records
from recommender.strategies.adaptive import cpu_score, slots
from vpa.model.times import DAY, HOUR, MINUTE

FIELDS = [
    ("steady_target", float),
    # What its own rules ask for, before its score and the hysteresis.
    ("steady_need", float),
    ("steady_level", float),
    ("steady_noise", float),
    ("hour_seconds", float),
    ("hour_sum", float),
    ("top_hours", float, 3),
]

_LEVEL_HALF_LIFE = 10 * MINUTE
_MOST_NOISE = 0.15
# The share of the headroom below which the target is raised, and the excess at which it falls.
_RAISE_AT, _LOWER_AT = 0.25, 1.2


def add(state: Records, spans: Floats, usage: Floats) -> None:
    level, noise = state["steady_level"], state["steady_noise"]
    miss = np.minimum(np.abs(usage - level) / np.maximum(level, 1), _MOST_NOISE)
    noise += slots.early_weight(spans, state["age"], DAY) * (miss - noise)
    level += slots.weight(spans, _LEVEL_HALF_LIFE) * (usage - level)
    state["hour_seconds"] += spans
    state["hour_sum"] += usage * spans
    full = state["hour_seconds"] >= HOUR
    if full.any():
        seconds = state["hour_seconds"][full, None]
        # A sample of several hours counts as that many.
        hours = state["hour_sum"][full, None] / seconds * (seconds >= np.arange(1, 4) * HOUR)
        state["top_hours"][full] = np.sort(np.hstack([state["top_hours"][full], hours]))[:, 3:]
        # A day's figure is its third busiest hour.
        state["days"][:, 0] = state["top_hours"][:, 0]
        state["hour_seconds"][full] = state["hour_sum"][full] = 0
        # Not in between, since it has little to go by then, and no move is cheap.
        part = state[full]
        _hold(part)
        state[full] = part


def _hold(state: Records) -> None:
    target, base = state["steady_target"], np.maximum(state["days"][:, 0], state["steady_busy_day"])
    headroom = (0.1 + 2 * state["steady_noise"]) * base + np.sqrt(base)
    floor, with_room = cpu_score.floors(state, "steady_")
    state["steady_need"] = need = base + headroom
    wanted = np.maximum(need, with_room)
    short = target < np.maximum(base + _RAISE_AT * headroom, floor)
    np.copyto(target, wanted, where=short | (target > _LOWER_AT * wanted))
