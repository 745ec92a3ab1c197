"""From histograms and live readings to the usage that a report shows."""

from collections.abc import Iterable

import numpy as np

from kubectl_vpa.report.targets import Source, TargetWorkload, Usage
from recommender.history.history import History
from recommender.history.tracker import MISSING, Reading
from recommender.strategies.classic import confidence
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import DAY

_HIGH = 0.95
# Of the heaviest bucket. A lighter one could not be seen, but would stretch the chart's axis.
_FAINTEST = 0.002


def add_history(targets: Iterable[TargetWorkload], history: History, source: Source) -> None:
    owners = [
        (target, container, row)
        for target in targets
        for container, row in history.rows.get(target.history_key, {}).items()
    ]
    rows = np.array([row for _, _, row in owners], np.int64)
    for (target, container, _), days in zip(owners, confidence(history, rows, DAY), strict=True):
        target.history_seconds[container] = float(days) * DAY
    for resource, histograms, scale in ((CPU, history.cpu, 1000), (MEMORY, history.memory, 1)):
        edges = [0.0, *(histograms.ends * scale).tolist()]
        highs, known = histograms.percentiles(rows, [_HIGH])
        for index in np.flatnonzero(known):
            target, container, row = owners[index]
            weights = histograms.take(row).weights
            seen = np.flatnonzero(weights > weights.max() * _FAINTEST).tolist()
            bars = [(edges[each], edges[each + 1], float(weights[each])) for each in seen]
            target.usage[container, resource] = Usage(source, float(highs[index, 0]) * scale, bars)


def add_readings(targets: Iterable[TargetWorkload], readings: Iterable[Reading]) -> None:
    """For whatever has no history."""
    by_container = {reading.key: reading for reading in readings}
    for target in targets:
        for container in target.containers:
            keys = ((pod.namespace, pod.name, container) for pod in target.live_pods)
            theirs = [by_container[key] for key in keys if key in by_container]
            for resource, amounts in (
                (CPU, [each.cpu_millis for each in theirs]),
                (MEMORY, [each.memory_bytes for each in theirs]),
            ):
                if known := [amount for amount in amounts if amount != MISSING]:
                    bars = [(each, each, known.count(each)) for each in sorted(set(known))]
                    usage = Usage(Source.METRICS, max(known), bars)
                    target.usage.setdefault((container, resource), usage)
