"""A Prometheus histogram that takes its observations by the array."""

from collections.abc import Iterable, Sequence

import numpy as np
from prometheus_client import CollectorRegistry
from prometheus_client.metrics_core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from recommender.history.table import Floats, Ints


class BulkHistogram(Collector):
    def __init__(
        self,
        name: str,
        help: str,
        labels: Sequence[str],
        buckets: Sequence[float],
        registry: CollectorRegistry,
    ) -> None:
        self._name, self._help, self._labels = name, help, labels
        self._bounds = np.array([*buckets, np.inf])
        self._children: dict[tuple[str, ...], tuple[Ints, float]] = {}
        registry.register(self)

    def observe(self, values: Floats, *labels: str) -> None:
        if len(values):
            new = np.bincount(np.searchsorted(self._bounds, values), minlength=len(self._bounds))
            counts, total = self._children.get(labels, (0, 0.0))
            self._children[labels] = counts + new, total + float(values.sum())

    def collect(self) -> Iterable[Metric]:
        family = HistogramMetricFamily(self._name, self._help, labels=self._labels)
        bounds = [floatToGoString(bound) for bound in self._bounds]  # type: ignore[no-untyped-call]
        for labels, (counts, total) in self._children.items():
            family.add_metric(
                labels, list(zip(bounds, counts.cumsum().tolist(), strict=True)), total
            )
            # The library leaves both out where a bucket is negative. Go's does not.
            if self._bounds[0] < 0:
                named = dict(zip(self._labels, labels, strict=True))
                family.add_sample(f"{self._name}_count", named, int(counts.sum()))
                family.add_sample(f"{self._name}_sum", named, total)
        return [family]
