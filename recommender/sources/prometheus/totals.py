"""From each pod's points to the CPU of all replicas together.

A point is a pod's rate while it ran. A plain sum would count both a pod and its replacement.
"""

import math

import numpy as np

from recommender.history.replicas import START_UP_SECONDS
from recommender.history.table import Floats
from recommender.history.totals import Hour, joined
from recommender.sources.prometheus.grid import Grid
from vpa.model.times import HOUR, MINUTE


class TotalsBuilder:
    """One row's replicas at each point of the grid after `since`."""

    def __init__(self, grid: Grid, since: float) -> None:
        self._grid = grid
        self._since = since
        self._first_seen: dict[str, float] = {}
        # By pod, its latest point, and whether its start-up was over by then.
        self._last_seen: dict[str, tuple[int, bool]] = {}
        # The first three are of the replicas whose start-up is over.
        self._warm, self._millis, self._busiest, self._starting = np.zeros((4, grid.points))

    def add(self, pod: str, times: Floats, millis: Floats) -> None:
        """A pod's points come oldest first."""
        first = self._first_seen.setdefault(pod, times[0])
        # One that is there from the first point on started before it.
        warm = (times >= first + START_UP_SECONDS) | (first <= self._grid.first)
        points = self._grid.places(times)
        self._last_seen[pod] = int(points[-1]), bool(warm[-1])
        self._starting[points[~warm]] += 1
        points, millis = points[warm], millis[warm]
        self._warm[points] += 1
        self._millis[points] += millis
        self._busiest[points] = np.maximum(self._busiest[points], millis)

    def hours(self) -> tuple[Hour, ...]:
        grid, added = self._grid, self._starting.copy()
        for point, warm in self._last_seen.values():
            # A pod that ends was replaced, or came and went. At the last point none can be told to
            # end, so there the starting ones are taken for replacements.
            added[point] -= warm if point == grid.points - 1 else 1
        replicas, times = self._warm + np.maximum(added, 0), grid.times
        found: dict[float, Hour] = {}
        for point in np.flatnonzero((self._warm > 0) & (times > self._since)).tolist():
            total = self._millis[point] / self._warm[point] * replicas[point]
            amounts = total, replicas[point], total, self._busiest[point], 0
            # A step that is longer than an hour stands for each of its hours.
            count = math.ceil(grid.step / HOUR)
            seconds = grid.step / count
            for part in range(count):
                middle = times[point] - (part + 0.5) * seconds
                hour = Hour(*map(float, (middle // HOUR, seconds / MINUTE, *amounts)))
                found[hour.number] = (
                    joined(found[hour.number], hour) if hour.number in found else hour
                )
        return tuple(sorted(found.values()))
