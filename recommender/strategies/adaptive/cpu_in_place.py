"""The CPU target that follows demand, for pods that are resized without a restart."""

import numpy as np

from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive import cpu_score, slots, time_of_day
from vpa.model.times import DAY, HOUR, MINUTE

FIELDS = [
    ("target", float),
    # What its own rules ask for, before its score and the hysteresis.
    ("need", float),
    ("level", float),
    ("noise", float),
    ("last_slot", float),
    ("wary_until", float),
    ("surplus", float),
    ("moves_a_day", float),
    # For how long usage has been above the target without a break.
    ("short_seconds", float),
]

_LEVEL_HALF_LIFE = 10 * MINUTE
# A larger miss is a change of level, or a burst that no headroom would have covered.
_MOST_NOISE = 0.06
_WARY_SECONDS = 30 * MINUTE
# The share of the headroom below which the target is raised.
_RAISE_AT = 0.4
# Under a limit this near the target, usage must stay well below it to be told from throttling.
_TIGHT_LIMIT, _TIGHT_HEADROOM = 1.25, 0.15
# It is lowered once it has wasted five core-minutes, and two minutes of itself. That is up to an
# hour more while it is behind `classic`, and three minutes more for each move a day over seven.
_WASTE_MILLI_SECONDS, _WASTE_SECONDS = 1000 * 5 * MINUTE, 2 * MINUTE
_WASTE_SECONDS_BEHIND, _WASTE_SECONDS_A_MOVE, _FREE_MOVES = HOUR, 3 * MINUTE, 7
# For each move a day over nine, it falls only by a tenth more.
_LEAST_FALL_A_MOVE, _MOST_MOVES = 0.1, 9
_MOVES_HALF_LIFE = DAY / 2
# At five moves a day, a leap by a quarter beyond `classic` has to last half an hour to count.
_MANY_MOVES, _LEAP, _BURST_SECONDS = 5, 1.25, 30 * MINUTE


def add(state: Records, spans: Floats, usage: Floats, limit: Floats, at_least: Floats) -> None:
    """`at_least` is the demand that is assumed where usage was at the limit; elsewhere 0."""
    _track_level(state, spans, usage, at_least)
    level, target = state["level"], state["target"]
    least_share = _TIGHT_HEADROOM * ((limit > 0) & (limit <= _TIGHT_LIMIT * target))
    # The root gives small containers, whose demand is the most erratic, the larger share.
    headroom = np.maximum(3 * state["noise"] * level + 1.5 * np.sqrt(level), least_share * level)
    soon, later = time_of_day.expected(state)
    need = np.maximum(level + headroom, later + np.maximum(np.sqrt(later), least_share * later))

    state["short_seconds"] = (state["short_seconds"] + spans) * ((usage > target) | (at_least > 0))
    most = _without_chasing(state, need)
    floor, with_room = cpu_score.floors(state, "")
    least = np.maximum(np.minimum(np.maximum(level + _RAISE_AT * headroom, soon), most), floor)
    wanted = np.maximum(np.minimum(need, most), with_room)
    move = _add_surplus(state, spans, usage, wanted) | (target < least)
    np.copyto(target, wanted, where=move)
    state["surplus"] *= ~move
    state["need"], moves = need, state["moves_a_day"]
    moves += slots.weight(spans, _MOVES_HALF_LIFE) * (move * DAY / spans - moves)


def _track_level(state: Records, spans: Floats, usage: Floats, at_least: Floats) -> None:
    age, level, noise, target = state["age"], state["level"], state["noise"], state["target"]
    miss = np.minimum(np.abs(usage - level) / np.maximum(level, 1), _MOST_NOISE)
    noise += slots.early_weight(spans, age, HOUR) * (miss - noise)
    # A lone spike is over before a resize could help, so it counts only up to the target.
    damped = np.minimum(usage, np.maximum(target, level))
    counted = np.where(age <= state["wary_until"], usage, damped)
    level += slots.weight(spans, _LEVEL_HALF_LIFE) * (counted - level)
    np.copyto(state["wary_until"], age + _WARY_SECONDS, where=usage > target)
    # Two slots in a row are no spike. To wait for the second takes a lead over `classic`.
    sure = np.where(cpu_score.has_a_lead(state), np.minimum(usage, state["last_slot"]), usage)
    np.maximum(level, sure, out=level, where=sure > target)
    # Nor need the end of a burst wait for the average.
    np.minimum(level, 1.2 * np.maximum(usage, state["last_slot"]), out=level)
    np.maximum(level, at_least, out=level)
    state["last_slot"] = usage


def _without_chasing(state: Records, need: Floats) -> Floats:
    """The most that the target may be. To stop at `classic`'s loses nothing against that."""
    enough = np.maximum(state["classic"], state["target"])
    burst = (need > _LEAP * enough) & (state["short_seconds"] <= _BURST_SECONDS)
    chasing = burst & (state["moves_a_day"] > _MANY_MOVES) & (state["age"] > DAY)
    return np.where(chasing, enough, np.inf)


def _add_surplus(state: Records, spans: Floats, usage: Floats, wanted: Floats) -> Bools:
    """Gives where it is now worth a resize."""
    target = state["target"]
    # It was no waste if a burst has just used half of it.
    unused = usage <= np.maximum(state["need"], target / 2)
    state["surplus"] = np.maximum(state["surplus"] + (target - wanted) * spans, 0) * unused
    patience = _WASTE_SECONDS + _WASTE_SECONDS_BEHIND * cpu_score.behind(state, "")
    patience += _WASTE_SECONDS_A_MOVE * np.maximum(state["moves_a_day"] - _FREE_MOVES, 0)
    wasteful: Bools = state["surplus"] > _WASTE_MILLI_SECONDS + target * patience
    least_fall = _LEAST_FALL_A_MOVE * np.maximum(state["moves_a_day"] - _MOST_MOVES, 0)
    wasteful &= wanted < target * (1 - least_fall)
    return wasteful
