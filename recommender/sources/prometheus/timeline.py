"""Points from Prometheus put in order of time, which the `adaptive` strategy needs."""

import numpy as np

from recommender.history.table import Floats, Ints
from recommender.sources.prometheus.grid import Grid
from recommender.strategies.adaptive.cpu import START_UP_SECONDS, among_replicas
from recommender.strategies.adaptive.trends import Trend, Trends


class Timeline:
    """One row's replicas, summed up for each point of the grid."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._first_seen: dict[str, float] = {}
        # The count, the total, the sum of squares and the highest.
        self.cpu = np.zeros((4, grid.points))
        self.memory = np.full(grid.points, -1.0)
        # The point, the limit that was hit, and the need that it showed.
        self.kills: list[tuple[int, int, int]] = []

    def add_cpu(self, pod: str, times: Floats, millis: Floats) -> None:
        """A pod's points come oldest first."""
        first = self._first_seen.setdefault(pod, times[0])
        # One that is there from the first point on started before it.
        warm = (times >= first + START_UP_SECONDS) | (first <= self._grid.first)
        points, millis = self._points(times[warm]), millis[warm]
        self.cpu[:3, points] += millis ** np.arange(3)[:, None]
        self.cpu[3, points] = np.maximum(self.cpu[3, points], millis)

    def add_memory(self, times: Floats, used_bytes: Floats) -> None:
        np.maximum.at(self.memory, self._points(times), used_bytes)

    def add_kill(self, at: float, limit_hit_bytes: int, need_bytes: int) -> None:
        self.kills.append((int(self._points(np.array([at]))[0]), limit_hit_bytes, need_bytes))

    def _points(self, times: Floats) -> Ints:
        points = np.rint((times - self._grid.first) / self._grid.step).astype(np.int64)
        return np.clip(points, 0, self._grid.points - 1)


def replay(timelines: list[Timeline], grid: Grid) -> list[Trend | None]:
    """What would have been learned live, for all rows at once."""
    if not timelines:
        return []
    trends, every = Trends(grid.step), np.arange(len(timelines))
    trends.reserve(len(every))
    trends.follow(every, np.zeros(len(every)))
    cpu = np.stack([each.cpu for each in timelines], axis=-1)
    memory = np.stack([each.memory for each in timelines], axis=-1)
    kills: dict[int, list[tuple[int, int, int]]] = {}
    for row, timeline in enumerate(timelines):
        for point, limit, need in timeline.kills:
            kills.setdefault(point, []).append((row, limit, need))
    for point in range(grid.points):
        times = np.full(len(every), float(grid.first + point * grid.step))
        rows = np.flatnonzero(cpu[0, point])
        trends.add_cpu(rows, times[rows], among_replicas(*cpu[:, point, rows]))
        rows = np.flatnonzero(memory[point] >= 0)
        trends.add_memory(rows, times[rows], memory[point, rows])
        for kill in kills.get(point, ()):
            trends.add_kill(*kill)
    return [trends.take(row) for row in range(len(every))]
