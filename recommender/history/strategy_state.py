"""What a strategy remembers beside the histograms: a record of CPU and one of memory a row.

The strategy says how the numbers change. Feeding, saving and dropping them is the same for all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from recommender.history.histograms import Histograms
from recommender.history.table import Bools, Floats, Ints, Records, grown
from vpa.model.resources import MOST_AMOUNT

_LARGEST = 1e24  # Above any amount times any span of time.
# A policy or a VPA that is deleted and applied again costs no week of learning.
_GRACE_PASSES = 60


class ReplicaCpu(NamedTuple):
    """For each row, what its replicas use at one time, in millicores."""

    replicas: Floats
    total: Floats
    squares: Floats
    highest: Floats
    # The highest of their limits; 0 if none is known.
    limit: Floats


class PastUsage(NamedTuple):
    """The histograms of the rows that are being fed, which do not hold the new sample yet."""

    histograms: Histograms
    rows: Ints


@dataclass(frozen=True, slots=True)
class SavedState:
    """Rows' records, taken out to be read or saved, or about to be merged in."""

    cpu: Records
    memory: Records

    def as_fields(self) -> dict[str, dict[str, float | list[float]]]:
        return {
            resource: {name: record[name][0].tolist() for name in record.dtype.names or ()}
            for resource, record in (("cpu", self.cpu), ("memory", self.memory))
        }


class StateRules(Protocol):
    """How a strategy's records change. Fields are floats that start at 0 and stay at 0 or more.

    A first sample, and one after a gap, stands for `interval` seconds.
    """

    cpu_fields: np.dtype[np.void]
    memory_fields: np.dtype[np.void]

    def add_cpu(
        self, state: Records, times: Floats, usage: ReplicaCpu, past: PastUsage, interval: float
    ) -> None: ...

    def add_memory(
        self, state: Records, times: Floats, highest_bytes: Floats, past: PastUsage, interval: float
    ) -> None: ...

    def add_kill(self, state: Records, limit_hit_bytes: float, need_bytes: float) -> None: ...

    def migrated(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """From what any release has stored to today's fields, by resource."""

    def merged(self, own: SavedState, other: SavedState) -> SavedState:
        """`other` is from a checkpoint or from Prometheus, and may overlap `own` in time."""

    def settled(self, state: Records, history_begins: Floats) -> Bools:
        """Whether a record has seen so much that Prometheus has nothing to add."""


class StrategyState:
    """One strategy's records, for the rows that use it."""

    def __init__(
        self, rules: StateRules, interval_seconds: float, cpu: Histograms, memory: Histograms
    ) -> None:
        self._cpu_histograms, self._memory_histograms = cpu, memory
        self.rules = rules
        self.interval_seconds = interval_seconds
        # Few rows may have a record, so each has its place here. Place 0 is blank, for the rest.
        self._cpu: Records = np.zeros(1, rules.cpu_fields)
        self._memory: Records = np.zeros(1, rules.memory_fields)
        self._places: Ints = np.zeros(0, np.int64)
        self._free_places: list[int] = []
        # The rows that have a record. Each is fed, or it would later pass for a recent one.
        self.followed: Bools = np.zeros(0, bool)
        # Those of them that would gain from being read from Prometheus.
        self.unfilled: set[int] = set()
        # Those that settings have asked for, unlike one that only a checkpoint has brought.
        self._chosen: Bools = np.zeros(0, bool)
        # For how many more passes a record outlives the settings that chose it.
        self._grace: Ints = np.zeros(0, np.int64)

    def reserve(self, rows: int) -> None:
        if rows > len(self.followed):
            self.followed, self._chosen = grown(self.followed, rows), grown(self._chosen, rows)
            self._grace, self._places = grown(self._grace, rows), grown(self._places, rows)

    def records(self, rows: Ints) -> SavedState:
        """Copies. They are blank for a row that has none."""
        places = self._places[rows]  # Indexing the records would copy them field by field.
        return SavedState(self._cpu.take(places), self._memory.take(places))

    def follow(self, rows: Ints, history_begins: Floats) -> None:
        """For the rows whose settings choose this strategy in this pass."""
        self._grace[rows] = _GRACE_PASSES
        new = ~self._chosen[rows]
        if new.any():
            rows, begins = rows[new], history_begins[new]
            settled = self.rules.settled(self.records(rows).memory, begins)
            self.unfilled.update(rows[~settled].tolist())
            self._give_places(rows[~self.followed[rows]])
            self._chosen[rows] = True

    def count_down(self, rows: Ints) -> None:
        """For the rows whose settings choose another."""
        self._grace[rows] -= self.followed[rows]
        self.drop(rows[self._grace[rows] < 0])

    def end_grace(self, rows: list[int]) -> None:
        self._grace[rows] = 0

    def drop(self, rows: Ints) -> None:
        rows = rows[self.followed[rows]]
        places = self._places[rows]
        self._free_places += places.tolist()
        self._cpu[places] = self._memory[places] = self._grace[rows] = self._places[rows] = 0
        self.followed[rows] = self._chosen[rows] = False
        self.unfilled.difference_update(rows.tolist())

    def add_cpu(self, rows: Ints, times: Floats, usage: ReplicaCpu) -> None:
        state = self._cpu.take(places := self._places[rows])
        past = PastUsage(self._cpu_histograms, rows)
        self.rules.add_cpu(state, times, usage, past, self.interval_seconds)
        self._cpu.put(places, state)

    def add_memory(self, rows: Ints, times: Floats, highest_bytes: Floats) -> None:
        state = self._memory.take(places := self._places[rows])
        past = PastUsage(self._memory_histograms, rows)
        self.rules.add_memory(state, times, highest_bytes, past, self.interval_seconds)
        self._memory.put(places, state)

    def add_kill(self, row: int, limit_hit_bytes: float, need_bytes: float) -> None:
        if place := self._places[row]:
            limit = min(limit_hit_bytes, MOST_AMOUNT)
            self.rules.add_kill(self._memory[place : place + 1], limit, need_bytes)

    def take(self, row: int) -> SavedState | None:
        return self.records(np.array([row])) if self.followed[row] else None

    def merge(self, row: int, other: SavedState) -> None:
        rows = np.array([row])
        if not self.followed[row]:
            self._give_places(rows)
            self._grace[row] = _GRACE_PASSES
        both, place = self.rules.merged(self.records(rows), other), self._places[row]
        self._cpu[place], self._memory[place] = both.cpu[0], both.memory[0]

    def read(self, fields: Mapping[str, Any]) -> SavedState | None:
        """From what `as_fields` gave; None if that is damaged."""
        saved = SavedState(np.zeros(1, self._cpu.dtype), np.zeros(1, self._memory.dtype))
        try:
            fields = self.rules.migrated(fields)
            for resource, record in (("cpu", saved.cpu), ("memory", saved.memory)):
                for name in record.dtype.names or ():
                    record[name][0] = fields[resource][name]
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        numbers = np.hstack([saved.cpu.view(float), saved.memory.view(float)])
        return saved if ((numbers >= 0) & (numbers < _LARGEST)).all() else None

    def _give_places(self, rows: Ints) -> None:
        if (lacking := len(rows) - len(self._free_places)) > 0:
            size = len(self._cpu)
            larger = size + max(lacking, size // 4)
            self._cpu, self._memory = grown(self._cpu, larger), grown(self._memory, larger)
            self._free_places += range(larger - 1, size - 1, -1)
        self._places[rows] = [self._free_places.pop() for _ in rows]
        self.followed[rows] = True
