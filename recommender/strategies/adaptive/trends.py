"""What the `adaptive` strategy remembers: some fifty numbers for each row that uses it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recommender.history.table import Bools, Floats, Ints, grown
from recommender.strategies.adaptive import cpu, memory
from recommender.strategies.adaptive.slots import WEEK, Records
from vpa.model.resources import MOST_AMOUNT
from vpa.model.times import DAY

Fields = Mapping[str, float | list[float]]

_LARGEST = 1e24  # Above any amount times any span of time.


@dataclass(frozen=True, slots=True)
class Trend:
    """One row, taken out to be saved or about to be merged in."""

    cpu: Records
    memory: Records

    def as_fields(self) -> dict[str, Fields]:
        return {
            resource: {name: record[name][0].tolist() for name in record.dtype.names or ()}
            for resource, record in (("cpu", self.cpu), ("memory", self.memory))
        }


def read_trend(saved: Mapping[str, Fields]) -> Trend | None:
    """None if there is none, or if it is damaged."""
    trend = Trend(np.zeros(1, cpu.STATE), np.zeros(1, memory.STATE))
    for resource, record in (("cpu", trend.cpu), ("memory", trend.memory)):
        try:
            for name in record.dtype.names or ():
                record[name][0] = saved[resource][name]
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        numbers = record.view(float)
        if not ((numbers >= 0) & (numbers < _LARGEST)).all():
            return None
    return trend


def settled(state: Records, history_begins: Floats) -> Bools:
    """Whether it has seen a day, and as much of the last week as the histograms have."""
    came_late = state["began_at"] - history_begins > DAY
    enough: Bools = state["age"] >= np.where(came_late, WEEK, DAY)
    return enough


class Trends:
    def __init__(self, interval_seconds: float) -> None:
        """A first sample, and one after a gap, stands for `interval_seconds`."""
        self.interval_seconds = interval_seconds
        self.cpu: Records = np.zeros(0, cpu.STATE)
        self.memory: Records = np.zeros(0, memory.STATE)
        # The rows that are fed. The others cost nothing.
        self.followed: Bools = np.zeros(0, bool)
        # Those of them that would gain from being read from Prometheus.
        self.unfilled: set[int] = set()
        self._kept: Bools = np.zeros(0, bool)

    def reserve(self, rows: int) -> None:
        if rows > len(self.followed):
            self.cpu, self.memory = grown(self.cpu, rows), grown(self.memory, rows)
            self.followed, self._kept = grown(self.followed, rows), grown(self._kept, rows)

    def follow(self, rows: Ints, history_begins: Floats) -> None:
        new = ~self.followed[rows]
        if new.any():
            rows, history_begins = rows[new], history_begins[new]
            self.unfilled.update(rows[~settled(self.memory[rows], history_begins)].tolist())
            self.followed[rows] = self._kept[rows] = True

    def drop(self, rows: Ints) -> None:
        """Since a gap ages nothing, a record that is not fed would later pass for a recent one."""
        rows = rows[self._kept[rows]]
        self.cpu[rows] = self.memory[rows] = 0
        self.followed[rows] = self._kept[rows] = False
        self.unfilled.difference_update(rows.tolist())

    def add_cpu(self, rows: Ints, times: Floats, millis: Floats) -> None:
        """One figure for all of a row's replicas, as for `add_memory`."""
        state = self.cpu.take(rows)  # Indexing would copy field by field.
        cpu.observe(state, times, millis, self.interval_seconds)
        self.cpu.put(rows, state)

    def add_memory(self, rows: Ints, times: Floats, used_bytes: Floats) -> None:
        state = self.memory.take(rows)
        memory.observe(state, times, used_bytes, self.interval_seconds)
        self.memory.put(rows, state)

    def add_kill(self, row: int, limit_hit_bytes: float, need_bytes: float) -> None:
        if self.followed[row]:
            limit = min(limit_hit_bytes, MOST_AMOUNT)
            memory.add_kill(self.memory[row : row + 1], limit, need_bytes)

    def take(self, row: int) -> Trend | None:
        return Trend(self.cpu[[row]], self.memory[[row]]) if self._kept[row] else None

    def merge(self, row: int, other: Trend) -> None:
        """Running averages cannot be added up, so one record stands for both.

        It is the other only if that is much longer, since a change of record moves the advice.
        """
        self._kept[row] = True
        if other.cpu["age"][0] > 2 * self.cpu["age"][row]:
            self.cpu[row] = other.cpu[0]
        kept, lost = self.memory[[row]], other.memory.copy()
        if lost["age"][0] > 2 * kept["age"][0]:
            kept, lost = lost, kept
        memory.absorb(kept, lost)
        self.memory[row] = kept[0]
