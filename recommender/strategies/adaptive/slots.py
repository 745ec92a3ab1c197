"""Time as the `adaptive` strategy counts it.

A row's age is the time for which it has been observed, so a gap ages nothing. Samples are gathered
into slots of five minutes, which makes the rules the same at any scrape interval. A longer sample
is one longer slot.
"""

import numpy as np

from recommender.history.replicas import longest_pause
from recommender.history.table import Bools, Floats, Records
from vpa.model.times import DAY, MINUTE

WEEK = 7 * DAY
SLOT = 5 * MINUTE
# What the fields of the target in place, and those of the steady one, begin with.
VARIANTS = ("", "steady_")
FIELDS = [
    ("began_at", float),
    ("seen_at", float),
    ("age", float),
    ("slot_seconds", float),
    # One figure a day: today's so far, and then those of the last seven.
    ("days", float, 8),
    # The third highest of the seven, so that two odd days a week set nothing. Of fewer days, the
    # one at the same share.
    ("busy_day", float),
    # The same, but the highest until a week is known, so that the first Monday is covered too.
    ("steady_busy_day", float),
]


def advance(state: Records, times: Floats, interval_seconds: float) -> tuple[Floats, Bools]:
    """Gives the seconds that each sample stands for, and where it completes a day."""
    age, elapsed = state["age"], times - state["seen_at"]
    new = age == 0
    # A leap either way, since a node's clock may be wrong and then be set right.
    leap = new | (np.abs(elapsed) > longest_pause(interval_seconds))
    seconds = np.where(leap, interval_seconds, np.maximum(elapsed, 0))
    np.copyto(state["began_at"], times, where=new)
    np.copyto(state["seen_at"], times, where=seconds > 0)
    day_over: Bools = (age + seconds) // DAY > age // DAY
    age += seconds
    state["slot_seconds"] += seconds
    return seconds, day_over


def by_variant(state: Records, name: str) -> Floats:
    return np.array([state[variant + name] for variant in VARIANTS])


def full(state: Records) -> Bools:
    return state["slot_seconds"] >= SLOT


def turn_days(state: Records, over: Bools) -> None:
    days, ages = state["days"], state["age"][over]
    days[over, 1:] = days[over, :-1]
    days[over, 0] = 0
    ordered = np.sort(days[over, 1:])
    ranks = np.ceil(np.minimum(ages // DAY, 7) * 3 / 7).astype(np.int64)
    state["busy_day"][over] = usual = ordered[np.arange(len(ranks)), -ranks]
    state["steady_busy_day"][over] = np.where(ages < WEEK, ordered[:, -1], usual)


def weight(seconds: Floats, half_life: float) -> Floats:
    """Of so much new data in a running average."""
    share: Floats = 1 - np.exp2(seconds / -half_life)
    return share


def early_weight(spans: Floats, ages: Floats, half_life: float) -> Floats:
    """A plain mean until the half-life takes over, so that the start at zero does not count."""
    share: Floats = np.maximum(weight(spans, half_life), spans / ages)
    return share
