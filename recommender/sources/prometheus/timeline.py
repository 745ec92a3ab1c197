"""Points from Prometheus put in order of time, which a strategy's state needs."""

import numpy as np

from recommender.history.coverage import Spans, seconds_within
from recommender.history.history import CPU_WEIGHT, History
from recommender.history.replicas import START_UP_SECONDS
from recommender.history.strategy_state import ReplicaCpu, SavedState, StrategyState
from recommender.history.table import Bools, Floats
from recommender.sources.prometheus.grid import Grid


class Timeline:
    """One row's replicas, summed up for each point of the grid that lies within `spans`."""

    def __init__(self, grid: Grid, spans: Spans) -> None:
        self._grid = grid
        self._spans = spans
        self._first_seen: dict[str, float] = {}
        # The first four fields of `ReplicaCpu`.
        self.cpu = np.zeros((4, grid.points))
        self.memory = np.full(grid.points, -1.0)
        # The point, the limit that was hit, and the need that it showed.
        self.kills: list[tuple[int, int, int]] = []

    def add_cpu(self, pod: str, times: Floats, millis: Floats) -> None:
        """A pod's points come oldest first."""
        if not (wanted := self._within(times)).any():
            return
        times, millis = times[wanted], millis[wanted]
        first = self._first_seen.setdefault(pod, times[0])
        # One that is there from the first point on started before it.
        warm = (times >= first + START_UP_SECONDS) | (first <= self._grid.first)
        points, millis = self._grid.places(times[warm]), millis[warm]
        self.cpu[:3, points] += millis ** np.arange(3)[:, None]
        self.cpu[3, points] = np.maximum(self.cpu[3, points], millis)

    def add_memory(self, times: Floats, used_bytes: Floats) -> None:
        wanted = self._within(times)
        np.maximum.at(self.memory, self._grid.places(times[wanted]), used_bytes[wanted])

    def add_kill(self, at: float, limit_hit_bytes: int, need_bytes: int) -> None:
        if self._within(times := np.array([at])).any():
            self.kills.append((int(self._grid.places(times)[0]), limit_hit_bytes, need_bytes))

    def _within(self, times: Floats) -> Bools:
        return seconds_within(self._spans, times - self._grid.step, times) > 0


def replay(like: History, name: str, timelines: list[Timeline], grid: Grid) -> list[SavedState]:
    """What a strategy would have learned live, for all rows at once.

    It has no memory histograms to compare itself with, since the kills were not under its advice.
    """
    if not timelines:
        return []
    empty, every = like.empty_copy(), np.arange(len(timelines))
    state = StrategyState(like.states[name].rules, grid.step, empty.cpu, empty.memory)
    for each in (state, empty.cpu, empty.memory):
        each.reserve(len(every))
    state.follow(every, np.zeros(len(every)))
    cpu = np.stack([each.cpu for each in timelines], axis=-1)
    memory = np.stack([each.memory for each in timelines], axis=-1)
    kills: dict[int, list[tuple[int, int, int]]] = {}
    for row, timeline in enumerate(timelines):
        for point, limit, need in timeline.kills:
            kills.setdefault(point, []).append((row, limit, need))
    for point, at in enumerate(grid.times):
        times = np.full(len(every), at)
        rows = np.flatnonzero(cpu[0, point])
        usage = ReplicaCpu._make([*cpu[:, point, rows], np.zeros(len(rows))])
        state.add_cpu(rows, times[rows], usage)
        empty.cpu.add(rows, usage.total / usage.replicas / 1000, times[rows], CPU_WEIGHT)
        rows = np.flatnonzero(memory[point] >= 0)
        state.add_memory(rows, times[rows], memory[point, rows])
        for kill in kills.get(point, ()):
            state.add_kill(*kill)
    return [SavedState(state.cpu[[row]], state.memory[[row]]) for row in range(len(every))]
