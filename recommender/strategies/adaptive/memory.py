"""Two memory targets, in bytes: the recent peak, with a margin that follows its volatility.

They differ in how far the need may drift before they move.
"""

import numpy as np

from recommender.history.oom import Bump
from recommender.history.table import Floats, Records
from recommender.strategies.adaptive import daily_peaks, memory_score, slots
from recommender.strategies.adaptive.rival import Rival
from vpa.model.resources import MIB
from vpa.model.times import DAY, HOUR, MINUTE

STATE = np.dtype(
    [
        *slots.FIELDS,
        *daily_peaks.FIELDS,
        *memory_score.FIELDS,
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
_CALM_MARGIN, _SPIKY_MARGIN, _SPIKY_NOISE = 0.08, 0.24, 0.03
_GIB = 1024 * MIB
# By variant, times the need: what a target is set to, and what it is lowered from.
_SET_TO, _LOWER_AT = np.array([[1.02], [1.05]]), np.array([[1.06], [1.4]])


def observe(
    state: Records, times: Floats, highest_bytes: Floats, classic: Rival, interval_seconds: float
) -> None:
    seconds, day_over = slots.advance(state, times, interval_seconds)
    memory_score.add_usage(
        state, seconds, highest_bytes, slots.by_variant(state, "target"), classic
    )
    state["peak"] *= np.exp2(seconds / -_PEAK_HALF_LIFE)
    _raise_peak(state, highest_bytes)
    state["floor"] *= state["age"] <= state["floor_until"]
    state["slot_peak"] = peak = np.maximum(state["slot_peak"], highest_bytes)
    # 0, which changes no average, where the slot is not full.
    spans = state["slot_seconds"] * slots.full(state)
    state["slot_seconds"] -= spans
    if spans.any():
        level, noise = state["level"], state["noise"]
        np.copyto(level, peak, where=spans == state["age"])
        miss = np.abs(peak - level) / np.maximum(np.maximum(peak, level), 1)
        noise += slots.early_weight(spans, state["age"], DAY) * (miss - noise)
        level += slots.weight(spans, _LEVEL_HALF_LIFE) * (peak - level)
        state["slot_peak"] *= spans == 0
    if day_over.any():
        daily_peaks.turn_days(state, day_over, calm=state["noise"] < _SPIKY_NOISE)
    _hold(state)


def add_kill(state: Records, limit_hit_bytes: float, need_bytes: float) -> None:
    """`need_bytes` is what `classic` makes of it, which is all there is if no limit was hit."""
    memory_score.add_kill(state, limit_hit_bytes)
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


def own_needs(state: Records) -> Floats:
    """By variant: what its own rules ask for, without its score or a kill's floor."""
    spiky = np.minimum(state["noise"] / _SPIKY_NOISE, 1)
    margin = _CALM_MARGIN + (_SPIKY_MARGIN - _CALM_MARGIN) * spiky
    # The peak alone would lose most of Friday's by Monday.
    base = np.maximum(state["peak"], slots.by_variant(state, "busy_day"))
    # Twice the share at 256Mi, and a little over half of it from 3Gi up.
    needs: Floats = base + margin * np.maximum(np.sqrt(_GIB * base), base / np.sqrt(3))
    np.maximum(needs, daily_peaks.recurring(state), out=needs)
    # Only a resize is cheap enough for a few hours.
    np.maximum(
        needs[0], daily_peaks.a_week_ago(state, memory_score.is_behind(state)[0]), out=needs[0]
    )
    return needs


def _raise_peak(state: Records, used_bytes: Floats) -> None:
    state["peak"] = np.maximum(state["peak"], used_bytes)
    daily_peaks.add(state, used_bytes)


def _hold(state: Records) -> None:
    floor, targets = state["floor"], slots.by_variant(state, "target")
    needs = np.maximum(own_needs(state), memory_score.floors(state))
    move = (targets < np.maximum(needs, floor)) | (targets > np.maximum(needs * _LOWER_AT, floor))
    np.copyto(targets, np.maximum(needs * _SET_TO, floor), where=move)
    state["target"], state["steady_target"] = targets
