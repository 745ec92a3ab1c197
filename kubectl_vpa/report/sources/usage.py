"""From histograms, samples and live readings to the usage that a report shows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kubectl_vpa.report.targets import Source, TargetWorkload, Usage
from recommender.history.history import History, Snapshot
from recommender.history.samples import MISSING, Reading
from recommender.history.table import Floats
from recommender.strategies.classic import confidence
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import DAY

_HIGH = 0.95
# Of the heaviest bucket. A lighter one could not be seen, but would stretch the chart's axis.
_FAINTEST = 0.002


def add_history(
    targets: Iterable[TargetWorkload], history: History, source: Source, *, now: float
) -> None:
    """Each figure is only a bucket until a measurement takes its place."""
    owners = [
        (target, container, row)
        for target in targets
        for container, row in history.rows.get(target.history_key, {}).items()
    ]
    rows = np.array([row for _, _, row in owners], np.int64)
    for (target, name, row), days in zip(owners, confidence(history, rows, DAY), strict=True):
        target.history_seconds[name] = float(days) * DAY
        target.history_begins = min(target.history_begins, history.facts["first_at"].item(row))
        target.kills[name] = history.floors(row, now=now)
    for resource, histograms, scale in ((CPU, history.cpu, 1000), (MEMORY, history.memory, 1)):
        edges = [0.0, *(histograms.ends * scale).tolist()]
        ends, known = histograms.percentiles(rows, [_HIGH])
        buckets = np.searchsorted(histograms.ends, ends[:, 0]).tolist()
        for index in np.flatnonzero(known):
            target, container, row = owners[index]
            weights = histograms.take(row).weights
            seen = np.flatnonzero(weights > weights.max() * _FAINTEST).tolist()
            high, top = buckets[index], int(np.flatnonzero(weights)[-1])
            target.usage[container, resource] = Usage(
                source,
                edges[high + 1],
                [(edges[each], edges[each + 1], float(weights[each])) for each in seen],
                peak=edges[top + 1],
                high_above=edges[high],
                peak_above=edges[top],
            )


def with_saved_peaks(usage: Usage, saved: Snapshot) -> Usage:
    """Snug's checkpoints have exact figures for memory. Its buckets also count OOM bumps."""
    if saved.highest:
        peak = max(size for _, size in saved.highest)
        usage = replace(usage, peak=peak, peak_above=None)
        if peak < usage.high:
            return replace(usage, high=peak, high_above=None)
    sizes = [*(size for _, size in saved.highest), *(p.used_bytes for p in saved.peaks.values())]
    return _resolved(usage, sizes)


def with_samples(
    usage: Usage, times: Floats, amounts: Floats, *, half_life: float, interval: float = 0
) -> Usage:
    """Weighted as a histogram is. With an `interval`, only the peak of each counts."""
    usage, known = replace(usage, series=(times, amounts)), ~np.isnan(amounts)
    if not known.any():
        return usage
    ages, values = times[-1] - times[known], amounts[known]
    if interval:
        back, firsts = np.unique(-(ages // interval), return_index=True)
        ages, values = -back * interval, np.maximum.reduceat(values, firsts)
    order = np.argsort(values)
    weights = np.cumsum(np.exp2((ages.min() - ages[order]) / half_life))
    high = float(values[order[np.searchsorted(weights, weights[-1] * _HIGH)]])
    return replace(usage, high=high, peak=float(values.max()), high_above=None, peak_above=None)


def add_readings(targets: Iterable[TargetWorkload], readings: Iterable[Reading]) -> None:
    """They stand in for a history or its bucket, and no peak is below them."""
    by_container = {reading.key: reading for reading in readings}
    for target in targets:
        for container in target.containers:
            keys = ((pod.namespace, pod.name, container) for pod in target.live_pods)
            theirs = [by_container[key] for key in keys if key in by_container]
            for resource, amounts in (
                (CPU, [each.cpu_millis for each in theirs]),
                (MEMORY, [each.memory_bytes for each in theirs]),
            ):
                if not (known := [amount for amount in amounts if amount != MISSING]):
                    continue
                if usage := target.usage.get((container, resource)):
                    usage = _resolved(usage, known)
                else:
                    bars = [(each, each, known.count(each)) for each in sorted(set(known))]
                    usage = Usage(Source.METRICS, max(known), bars)
                most = max(known)
                target.usage[container, resource] = replace(usage.with_peak(most), live=most)


def _resolved(usage: Usage, measured: Sequence[float]) -> Usage:
    """With the highest measurement that lies in its bucket, if one does."""
    if usage.high_above is None:
        return usage
    inside = [each for each in measured if usage.high_above <= each < usage.high]
    return replace(usage, high=max(inside), high_above=None) if inside else usage
