"""What the programs' metrics have in common. Names and buckets are upstream's."""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from prometheus_client.metrics_core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

_STEP_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, *range(10, 101, 10), 120, 150, 240, 300)
REQUEST_BUCKETS = (
    0.01,
    0.02,
    0.05,
    *(n / 10 for n in range(1, 11)),
    2,
    5,
    10,
    20,
    30,
    60,
    120,
    300,
)


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


def label(value: bool) -> str:
    return "true" if value else "false"


class ExactCounter(Collector):
    """A counter under exactly the given name: the library would append `_total`."""

    def __init__(
        self, name: str, help: str, labels: Sequence[str], registry: CollectorRegistry
    ) -> None:
        self._name, self._help, self._labels = name, help, labels
        self._counts: dict[tuple[str, ...], float] = {}
        registry.register(self)

    def add(self, *labels: str, amount: float = 1) -> None:
        self._counts[labels] = self._counts.get(labels, 0) + amount

    def collect(self) -> Iterable[Metric]:
        # Declared as a counter, its TYPE line would name a series that does not exist.
        metric = Metric(self._name, self._help, "unknown")
        for values, count in list(self._counts.items()):
            metric.add_sample(self._name, dict(zip(self._labels, values, strict=True)), count)
        return [metric]


class LightHistogram(Collector):
    """A histogram by labels. The library's takes locks, and several times as long to observe."""

    def __init__(
        self,
        name: str,
        help: str,
        labels: Sequence[str],
        buckets: Sequence[float],
        registry: CollectorRegistry,
    ) -> None:
        self._name, self._help, self._labels = name, help, labels
        self._bounds = [*map(float, buckets), math.inf]
        # The count in each bucket, and then the sum.
        self._rows: defaultdict[tuple[str, ...], list[float]] = defaultdict(
            lambda: [0.0] * (len(self._bounds) + 1)
        )
        registry.register(self)

    def observe(self, labels: tuple[str, ...], value: float) -> None:
        row = self._rows[labels]
        row[bisect_left(self._bounds, value)] += 1
        row[-1] += value

    def collect(self) -> Iterable[Metric]:
        metric = HistogramMetricFamily(self._name, self._help, labels=self._labels)
        names = [floatToGoString(bound) for bound in self._bounds]  # type: ignore[no-untyped-call]
        for labels, (*counts, total) in list(self._rows.items()):
            metric.add_metric(labels, list(zip(names, accumulate(counts), strict=True)), total)
            # The library leaves both out where a bucket is negative. Go's does not.
            if self._bounds[0] < 0:
                named = dict(zip(self._labels, labels, strict=True))
                metric.add_sample(f"{self._name}_count", named, sum(counts))
                metric.add_sample(f"{self._name}_sum", named, total)
        return [metric]


class Steps:
    """`<prefix>execution_latency_seconds`, by step."""

    def __init__(self, prefix: str, registry: CollectorRegistry) -> None:
        name, help = f"{prefix}execution_latency_seconds", "Time spent in each step."
        self._latencies = LightHistogram(name, help, ["step"], _STEP_BUCKETS, registry)

    def start(self) -> "Stopwatch":
        return Stopwatch(self._latencies)


class Stopwatch:
    """Times the steps of one pass or request."""

    def __init__(self, steps: LightHistogram) -> None:
        self._steps = steps
        self._started = self._lapped = time.perf_counter()

    def lap(self, step: str) -> None:
        now = time.perf_counter()
        self._steps.observe((step,), now - self._lapped)
        self._lapped = now

    def stop(self) -> float:
        seconds = time.perf_counter() - self._started
        self._steps.observe(("total",), seconds)
        return seconds
