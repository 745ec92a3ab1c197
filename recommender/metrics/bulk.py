"""A Prometheus histogram that takes its observations by the array."""

import numpy as np

from recommender.history.table import Floats
from vpa.runtime.metrics import LightHistogram


class BulkHistogram(LightHistogram):
    def observe_all(self, values: Floats, *labels: str) -> None:
        if len(values):
            counts = np.bincount(np.searchsorted(self._bounds, values), minlength=len(self._bounds))
            self._rows[labels] = np.add(self._rows[labels], [*counts, values.sum()]).tolist()
