"""What the `adaptive` strategy remembers: some 150 numbers for each row that uses it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recommender.history.strategy_state import PastUsage, ReplicaCpu, SavedState
from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive import (
    cpu,
    cpu_score,
    daily_peaks,
    memory,
    memory_score,
    time_of_day,
)
from recommender.strategies.adaptive.rival import Rival
from recommender.strategies.adaptive.slots import WEEK
from recommender.strategies.classic import Classic
from vpa.model.times import DAY

# The fields that records from before there was a score lack.
_LATER = {
    "cpu": [
        *(name for name, *_ in (*cpu_score.FIELDS, *time_of_day.FIELDS)),
        *("slot_throttled", "need", "steady_need", "moves_a_day", "short_seconds"),
    ],
    "memory": [name for name, *_ in (*memory_score.FIELDS, *daily_peaks.FIELDS)],
}


@dataclass(frozen=True, slots=True)
class AdaptiveStateRules:
    classic: Classic
    cpu_fields = cpu.STATE
    memory_fields = memory.STATE
    add_kill = staticmethod(memory.add_kill)

    def add_cpu(
        self, state: Records, times: Floats, usage: ReplicaCpu, past: PastUsage, interval: float
    ) -> None:
        cpu.observe(state, times, usage, Rival(past, self.classic.cpu, 1000), interval)

    def add_memory(
        self, state: Records, times: Floats, highest_bytes: Floats, past: PastUsage, interval: float
    ) -> None:
        memory.observe(state, times, highest_bytes, Rival(past, self.classic.memory, 1), interval)

    def migrated(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """A record without a score starts level with `classic`."""
        if "classic" in fields["cpu"]:
            return fields
        new = {each: dict.fromkeys(names, 0) | fields[each] for each, names in _LATER.items()}
        # With no demand it would have no allowance, and every pod would move to `classic`'s target.
        old = fields["cpu"]
        new["cpu"]["demand"] = max(old["level"], old["steady_busy_day"] / 2) * min(old["age"], WEEK)
        return new

    def merged(self, own: SavedState, other: SavedState) -> SavedState:
        """Running averages cannot be added up, so one record stands for both.

        It is the other only if that is much longer, since a change of record moves the advice.
        """
        kept, lost = own.memory, other.memory.copy()
        if lost["age"][0] > 2 * kept["age"][0]:
            kept, lost = lost, kept
        memory.absorb(kept, lost)
        return SavedState(
            other.cpu if other.cpu["age"][0] > 2 * own.cpu["age"][0] else own.cpu, kept
        )

    def settled(self, state: Records, history_begins: Floats) -> Bools:
        """Whether it has seen a day, and as much of the last week as the histograms have."""
        came_late = state["began_at"] - history_begins > DAY
        enough: Bools = state["age"] >= np.where(came_late, WEEK, DAY)
        return enough
