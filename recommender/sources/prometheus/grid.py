"""The times at which history is read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recommender.history.table import Floats, Ints
from vpa.model.times import DAY
from vpa.prometheus.promql import LOOKBACK_SECONDS

# Prometheus refuses over 11,000 points, and reads every scrape of a query's span to answer it.
_MOST_POINTS = 1440
_LONGEST_SECONDS = 2 * DAY


@dataclass(frozen=True, slots=True)
class Grid:
    """Evenly spaced points. Each stands for the step that ends at it."""

    end: int
    step: int
    points: int

    @property
    def seconds(self) -> int:
        return self.step * self.points

    @property
    def start(self) -> int:
        return self.end - self.seconds

    @property
    def first(self) -> int:
        return self.start + self.step

    @property
    def piece_points(self) -> int:
        return max(1, min(self.points, _MOST_POINTS, int(_LONGEST_SECONDS / self.step)))

    @property
    def times(self) -> Floats:
        return np.arange(self.first, self.end + 1, self.step, dtype=float)

    def places(self, times: Floats) -> Ints:
        """The number of the point that is nearest to each."""
        places = np.rint((times - self.first) / self.step).astype(np.int64)
        return np.clip(places, 0, self.points - 1)

    def pieces(self) -> Iterator["Grid"]:
        """One for each query, oldest first."""
        for done in range(0, self.points, self.piece_points):
            points = min(self.piece_points, self.points - done)
            yield Grid(self.start + (done + points) * self.step, self.step, points)


def grid_over(start: float, end: int, resolution: float) -> Grid:
    """A short absence gets a short step, which takes in less of what is known already."""
    step = math.ceil(min(resolution, max(end - start, LOOKBACK_SECONDS)))
    return Grid(end, step, max(1, math.ceil((end - start) / step)))
