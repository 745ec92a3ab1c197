"""Two memory targets, in bytes: the recent peak, with a margin that follows its volatility.

They differ in how far the need may drift before they move.
"""

import numpy as np

from recommender.history.oom import Bump
from recommender.history.table import Floats, Records
from recommender.strategies.adaptive import slots
from vpa.model.resources import MIB
from vpa.model.times import DAY, HOUR, MINUTE

STATE = np.dtype(
    [
        *slots.FIELDS,
        ("slot_peak", float),
        ("peak", float),
        ("level", float),
        ("noise", float),
        ("floor", float),
        # The age at which the floor ends.
        ("floor_until", float),
        ("target", float),
        ("steady_target", float),
    ]
)
BUMP = Bump(1.5, 100 * MIB)
# Long enough for whatever caused a kill to come again the next day.
FLOOR_SECONDS = 26 * HOUR

_PEAK_HALF_LIFE = 2 * DAY
_LEVEL_HALF_LIFE = 30 * MINUTE
# The margin at 1Gi, without noise and with `_SPIKY_NOISE` or more.
_CALM_MARGIN, _SPIKY_MARGIN, _SPIKY_NOISE = 0.08, 0.22, 0.02
_GIB = 1024 * MIB
# Times the need: what a target is set to, and what it is lowered from.
_BANDS = {"": (1.02, 1.1), "steady_": (1.05, 1.4)}


def observe(state: Records, times: Floats, highest_bytes: Floats, interval_seconds: float) -> None:
    seconds, day_over = slots.advance(state, times, interval_seconds)
    state["peak"] *= np.exp2(seconds / -_PEAK_HALF_LIFE)
    _raise_peak(state, highest_bytes)
    state["floor"] *= state["age"] <= state["floor_until"]
    state["slot_peak"] = peak = np.maximum(state["slot_peak"], highest_bytes)
    spans = slots.close_slots(state)
    if spans.any():
        level, noise = state["level"], state["noise"]
        np.copyto(level, peak, where=spans == state["age"])
        miss = np.abs(peak - level) / np.maximum(np.maximum(peak, level), 1)
        noise += slots.early_weight(spans, state["age"], DAY) * (miss - noise)
        level += slots.weight(spans, _LEVEL_HALF_LIFE) * (peak - level)
        state["slot_peak"] *= spans == 0
    slots.turn_days(state, day_over)
    _hold(state)


def add_kill(state: Records, limit_hit_bytes: float, need_bytes: float) -> None:
    """`need_bytes` is what `classic` makes of it, which is all there is if no limit was hit."""
    _raise_peak(state, np.full(len(state), limit_hit_bytes))
    need = max(need_bytes, BUMP.over(limit_hit_bytes) if limit_hit_bytes else 0)
    state["floor"] = np.maximum(state["floor"], need)
    state["floor_until"] = state["age"] + FLOOR_SECONDS
    _hold(state)


def absorb(state: Records, other: Records) -> None:
    """Take from a shorter record of the same container what must not be missed."""
    since = np.maximum(state["seen_at"] - other["seen_at"], 0)
    state["peak"] = np.maximum(state["peak"], other["peak"] * np.exp2(since / -_PEAK_HALF_LIFE))
    left = other["floor_until"] - other["age"] - since
    lasts = (other["floor"] > 0) & (left > 0)
    state["floor"] = np.maximum(state["floor"], other["floor"] * lasts)
    state["floor_until"] = np.maximum(state["floor_until"], (state["age"] + left) * lasts)
    _hold(state)


def _raise_peak(state: Records, used_bytes: Floats) -> None:
    state["peak"] = np.maximum(state["peak"], used_bytes)
    state["days"][:, 0] = np.maximum(state["days"][:, 0], used_bytes)


def _hold(state: Records) -> None:
    spiky = np.minimum(state["noise"] / _SPIKY_NOISE, 1)
    margin, floor = _CALM_MARGIN + (_SPIKY_MARGIN - _CALM_MARGIN) * spiky, state["floor"]
    for variant, (extra, most) in _BANDS.items():
        # The peak alone would lose most of Friday's by Monday.
        base = np.maximum(state["peak"], state[f"{variant}busy_day"])
        target = state[f"{variant}target"]
        # Twice the share at 256Mi, and half of it from 4Gi up.
        need = base + margin * np.sqrt(_GIB * base * np.maximum(base / (4 * _GIB), 1))
        move = (target < np.maximum(need, floor)) | (target > np.maximum(need * most, floor))
        np.copyto(target, np.maximum(need * extra, floor), where=move)
