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
    """One row, taken out to be saved or about to be merged in."""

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

    def settled(self, state: Records, rows: Ints, history_begins: Floats) -> Bools:
        """Whether a record has seen so much that Prometheus has nothing to add."""


class StrategyState:
    """One strategy's records, for the rows that use it."""

    def __init__(
        self, rules: StateRules, interval_seconds: float, cpu: Histograms, memory: Histograms
    ) -> None:
        self._cpu_histograms, self._memory_histograms = cpu, memory
        self.rules = rules
        self.interval_seconds = interval_seconds
        self.cpu: Records = np.zeros(0, rules.cpu_fields)
        self.memory: Records = np.zeros(0, rules.memory_fields)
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
            # Most rows have no record, and zeros cost no memory until they are written.
            kept = np.flatnonzero(self.followed)
            cpu, memory = np.zeros(rows, self.cpu.dtype), np.zeros(rows, self.memory.dtype)
            cpu[kept], memory[kept] = self.cpu[kept], self.memory[kept]
            self.cpu, self.memory = cpu, memory
            self.followed, self._chosen = grown(self.followed, rows), grown(self._chosen, rows)
            self._grace = grown(self._grace, rows)

    def follow(self, rows: Ints, history_begins: Floats) -> None:
        """For the rows whose settings choose this strategy in this pass."""
        self._grace[rows] = _GRACE_PASSES
        new = ~self._chosen[rows]
        if new.any():
            rows, begins = rows[new], history_begins[new]
            self.unfilled.update(rows[~self.rules.settled(self.memory, rows, begins)].tolist())
            self.followed[rows] = self._chosen[rows] = True

    def count_down(self, rows: Ints) -> None:
        """For the rows whose settings choose another."""
        self._grace[rows] -= self.followed[rows]
        self.drop(rows[self._grace[rows] < 0])

    def end_grace(self, rows: list[int]) -> None:
        self._grace[rows] = 0

    def drop(self, rows: Ints) -> None:
        rows = rows[self.followed[rows]]
        self.cpu[rows] = self.memory[rows] = self._grace[rows] = 0
        self.followed[rows] = self._chosen[rows] = False
        self.unfilled.difference_update(rows.tolist())

    def add_cpu(self, rows: Ints, times: Floats, usage: ReplicaCpu) -> None:
        state = self.cpu.take(rows)  # Indexing would copy field by field.
        past = PastUsage(self._cpu_histograms, rows)
        self.rules.add_cpu(state, times, usage, past, self.interval_seconds)
        self.cpu.put(rows, state)

    def add_memory(self, rows: Ints, times: Floats, highest_bytes: Floats) -> None:
        state = self.memory.take(rows)
        past = PastUsage(self._memory_histograms, rows)
        self.rules.add_memory(state, times, highest_bytes, past, self.interval_seconds)
        self.memory.put(rows, state)

    def add_kill(self, row: int, limit_hit_bytes: float, need_bytes: float) -> None:
        if self.followed[row]:
            limit = min(limit_hit_bytes, MOST_AMOUNT)
            self.rules.add_kill(self.memory[row : row + 1], limit, need_bytes)

    def take(self, row: int) -> SavedState | None:
        return SavedState(self.cpu[[row]], self.memory[[row]]) if self.followed[row] else None

    def merge(self, row: int, other: SavedState) -> None:
        if not self.followed[row]:
            self.followed[row], self._grace[row] = True, _GRACE_PASSES
        both = self.rules.merged(SavedState(self.cpu[[row]], self.memory[[row]]), other)
        self.cpu[row], self.memory[row] = both.cpu[0], both.memory[0]

    def read(self, fields: Mapping[str, Any]) -> SavedState | None:
        """From what `as_fields` gave; None if that is damaged."""
        saved = SavedState(np.zeros(1, self.cpu.dtype), np.zeros(1, self.memory.dtype))
        try:
            fields = self.rules.migrated(fields)
            for resource, record in (("cpu", saved.cpu), ("memory", saved.memory)):
                for name in record.dtype.names or ():
                    record[name][0] = fields[resource][name]
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        numbers = np.hstack([saved.cpu.view(float), saved.memory.view(float)])
        return saved if ((numbers >= 0) & (numbers < _LARGEST)).all() else None
