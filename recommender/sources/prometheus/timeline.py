"""Points from Prometheus put in order of time, which a strategy's state needs."""

import numpy as np

from recommender.history.coverage import Spans, seconds_within
from recommender.history.history import CPU_WEIGHT, History
from recommender.history.replicas import START_UP_SECONDS
from recommender.history.strategy_state import ReplicaCpu, SavedState, StrategyState
from recommender.history.table import Floats
from recommender.sources.prometheus.grid import Grid
from vpa.runtime.workers import in_slices

_POINTS_A_SLICE = 16


class Timeline:
    """One row's replicas, summed up for each point of the grid that lies within `spans`."""

    def __init__(self, grid: Grid, spans: Spans) -> None:
        self.grid = grid
        self._wanted = seconds_within(spans, grid.times - grid.step, grid.times) > 0
        self._first_seen: dict[str, float] = {}
        # The first four fields of `ReplicaCpu`.
        self.cpu = np.zeros((4, grid.points))
        self.memory = np.full(grid.points, -1.0)
        # The point, the limit that was hit, and the need that it showed.
        self.kills: list[tuple[int, int, int]] = []

    def add_cpu(self, pods: list[str], points: slice, millis: Floats) -> None:
        """A line for each pod. A pod's points come oldest first."""
        grid, seen = self.grid, self._wanted[points] & (millis >= 0)
        times = grid.times[points]
        for pod, at in zip(pods, np.where(seen, times, np.inf).min(axis=1).tolist(), strict=True):
            self._first_seen[pod] = min(self._first_seen.get(pod, at), at)
        first = np.array([[self._first_seen[pod]] for pod in pods])
        # One that is there from the first point on started before it.
        warm = seen & ((times >= first + START_UP_SECONDS) | (first <= grid.first))
        millis = np.where(warm, millis, 0)
        self.cpu[:3, points] += np.sum([warm, millis, millis**2], axis=1)
        self.cpu[3, points] = np.maximum(self.cpu[3, points], millis.max(axis=0))

    def add_memory(self, points: slice, used_bytes: Floats) -> None:
        """A line for each pod."""
        memory = self.memory[points]
        np.fmax(memory, np.fmax.reduce(used_bytes), out=memory, where=self._wanted[points])

    def add_kill(self, at: float, limit_hit_bytes: int, need_bytes: int) -> None:
        if self._wanted[point := int(self.grid.places(np.array(at)))]:
            self.kills.append((point, limit_hit_bytes, need_bytes))


async def replay(like: History, name: str, timelines: list[Timeline]) -> list[SavedState]:
    """What a strategy would have learned live, for all rows at once.

    Their grids may differ only in when they end. It has no memory histograms to compare itself
    with, since the kills were not under its advice.
    """
    grid, firsts = timelines[0].grid, np.array([each.grid.first for each in timelines], float)
    empty, every = like.empty_copy(), np.arange(len(timelines))
    state = StrategyState(like.states[name].rules, grid.step, empty.cpu, empty.memory)
    for each in (state, empty.cpu, empty.memory):
        each.reserve(len(every))
    state.follow(every, np.zeros(len(every)))
    kills: dict[int, list[tuple[int, int, int]]] = {}
    for row, timeline in enumerate(timelines):
        for point, limit, need in timeline.kills:
            kills.setdefault(point, []).append((row, limit, need))
    async for points in in_slices(range(grid.points), _POINTS_A_SLICE):
        cpu = np.stack([each.cpu[:, points[0] : points[-1] + 1] for each in timelines]).T
        memory = np.stack([each.memory[points[0] : points[-1] + 1] for each in timelines]).T
        for point, millis, used_bytes in zip(points, cpu, memory, strict=True):
            times = firsts + point * grid.step
            rows = np.flatnonzero(millis[0])
            usage = ReplicaCpu._make([*millis[:, rows], np.zeros(len(rows))])
            state.add_cpu(rows, times[rows], usage)
            empty.cpu.add(rows, usage.total / usage.replicas / 1000, times[rows], CPU_WEIGHT)
            rows = np.flatnonzero(used_bytes >= 0)
            state.add_memory(rows, times[rows], used_bytes[rows])
            for kill in kills.get(point, ()):
                state.add_kill(*kill)
    return [state.records(row) for row in every[:, None]]
