"""The CPU that all replicas of a container use together, an hour at a time.

Only the rows of workloads with `hpa: size` have any.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from recommender.history.table import Floats
from vpa.model.resources import MOST_AMOUNT
from vpa.model.times import HOUR, MINUTE

# Eight days, so that a weekly peak is always among them.
MOST_HOURS = 8 * 24


class Hour(NamedTuple):
    """Amounts are millicores. A single sample is an hour of few minutes."""

    # Counted from the Unix epoch.
    number: float
    minutes: float
    mean: float
    replicas: float
    highest: float
    # The most that one replica has used after its start-up.
    busiest: float
    # The most that a Ready replica has used in its start-up, beyond what the others did.
    start_up: float
    # 1 if a replica was at its limit after its start-up, so that demand may have been higher.
    throttled: float = 0
    # The lowest that its HPAs have had, or 0 if that is not known. The targets are in percent: that
    # for the whole pod, and that for this container alone.
    min_replicas: float = 0
    max_replicas: float = 0
    pod_target: float = 0
    own_target: float = 0


NUMBER, MINUTES, MEAN, REPLICAS, HIGHEST, BUSIEST, START_UP, THROTTLED = range(8)
MIN_REPLICAS, MAX_REPLICAS, POD_TARGET, OWN_TARGET = range(8, len(Hour._fields))
_NO_HOURS: Floats = np.zeros((0, len(Hour._fields)))


def joined(one: Hour, other: Hour) -> Hour:
    """Two parts of one hour that do not overlap."""
    minutes = one.minutes + other.minutes
    mean, replicas = (
        (one[column] * one.minutes + other[column] * other.minutes) / minutes
        for column in (MEAN, REPLICAS)
    )
    return Hour(one.number, minutes, mean, replicas, *_extremes(one, other))


def _overlaid(one: Hour, other: Hour) -> Hour:
    """Two accounts of one hour that may overlap, so that to merge one twice changes nothing."""
    fuller = other if other.minutes > one.minutes else one
    return Hour(*fuller[:HIGHEST], *_extremes(one, other))


def _extremes(one: Hour, other: Hour) -> tuple[float, ...]:
    highest = map(max, one[HIGHEST:MIN_REPLICAS], other[HIGHEST:MIN_REPLICAS])
    pairs = zip(one[MIN_REPLICAS:], other[MIN_REPLICAS:], strict=True)
    return *highest, *map(lowest_known, pairs)


def lowest_known(values: Iterable[float]) -> float:
    return min(filter(None, values), default=0)


class TotalCpu:
    """By row, a matrix with a line for each `Hour`, oldest first."""

    def __init__(self) -> None:
        self._hours: dict[int, Floats] = {}
        self._sampled_at: dict[int, float] = {}
        self.followed: set[int] = set()
        # Those of them that would gain from being read from Prometheus.
        self.unfilled: set[int] = set()

    def follow(self, history_begins: Mapping[int, float], *, now: float) -> None:
        """Once a pass, with the rows that are to be fed. Others keep their hours until those are
        too old, so that an HPA that is deleted and applied again costs no week of learning."""
        oldest = _oldest(now)
        for row in history_begins.keys() - self.followed:
            hours = self.hours(row, now=now)
            if not len(hours) or hours[0, NUMBER] > max(history_begins[row] / HOUR, oldest) + 1:
                self.unfilled.add(row)
        self.followed = set(history_begins)
        self.unfilled &= self.followed
        for row in self._hours.keys() - self.followed:
            if self._hours[row][-1, NUMBER] < oldest:
                self.forget(row)

    def add(self, row: int, at: float, sample: Hour) -> None:
        if at <= self._sampled_at.get(row, -math.inf):
            return
        self._sampled_at[row] = at
        hours = self._hours.get(row, _NO_HOURS)
        if len(hours) and hours[-1, NUMBER] == sample.number:
            hours[-1] = joined(Hour(*hours[-1].tolist()), sample)
        else:
            self.merge(row, [sample])

    def merge(self, row: int, others: Iterable[Hour]) -> None:
        if not (others := list(others)):
            return
        by_number = {each[NUMBER]: Hour(*each) for each in self._hours.get(row, _NO_HOURS).tolist()}
        for each in others:
            by_number[each.number] = _overlaid(by_number.get(each.number, each), each)
        self._hours[row] = np.array(sorted(by_number.values())[-MOST_HOURS:], float)

    def hours(self, row: int, *, now: float) -> Floats:
        hours = self._hours.get(row, _NO_HOURS)
        return hours[(hours[:, NUMBER] >= _oldest(now)) & (hours[:, NUMBER] <= now / HOUR + 1)]

    def take(self, row: int, *, now: float) -> tuple[Hour, ...]:
        if row not in self._hours:
            return ()
        return tuple(Hour(*each) for each in self.hours(row, now=now).tolist())

    def forget(self, row: int) -> None:
        self._hours.pop(row, None)
        self._sampled_at.pop(row, None)
        self.followed.discard(row)
        self.unfilled.discard(row)


def as_stored(hour: Hour) -> tuple[Any, ...]:
    number, minutes, mean, _, *extremes = (min(round(each), MOST_AMOUNT) for each in hour)
    minutes = min(max(minutes, 1), int(HOUR / MINUTE))
    return number, minutes, mean, round(hour.replicas, 2), *extremes


def _oldest(now: float) -> float:
    return now // HOUR - MOST_HOURS + 1
