"""The busiest replica at each point, which histograms forget and charts and replays need."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from recommender.history.table import Floats
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.reader import Page
from vpa.model.reference import Ref


class BusiestReplicas:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        # By workload and container: a row of cores and one of bytes, with NaN where no pod ran.
        self.series: dict[tuple[Ref, str], Floats] = defaultdict(
            lambda: np.full((2, grid.points), np.nan)
        )

    def add(self, page: Page, workloads_of: Mapping[str, Sequence[Ref]]) -> None:
        points = self._grid.places(page.piece.times)
        for resource, found in enumerate((page.cpu, page.memory)):
            for (pod, container), values in zip(*found, strict=True):
                for workload in workloads_of.get(pod, ()):
                    series = self.series[workload, container][resource]
                    series[points] = np.fmax(series[points], values)
