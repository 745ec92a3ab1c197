"""What the `adaptive` strategy remembers: some fifty numbers for each row that uses it."""

import numpy as np

from recommender.history.strategy_state import ReplicaCpu, SavedState
from recommender.history.table import Bools, Floats, Records
from recommender.strategies.adaptive import cpu, memory
from recommender.strategies.adaptive.slots import WEEK
from vpa.model.times import DAY


class AdaptiveStateRules:
    cpu_fields = cpu.STATE
    memory_fields = memory.STATE
    add_memory = staticmethod(memory.observe)
    add_kill = staticmethod(memory.add_kill)

    def add_cpu(
        self, state: Records, times: Floats, usage: ReplicaCpu, interval_seconds: float
    ) -> None:
        cpu.observe(state, times, cpu.among_replicas(usage), interval_seconds)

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
