"""Advice from Prometheus alone, by the recommender's own loading and arithmetic."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs
from prometheus_client import CollectorRegistry
from rich.progress import Progress

from kubectl_vpa.output import terminal
from kubectl_vpa.report.targets import Source, TargetWorkload
from kubectl_vpa.report.usage import add_history
from recommender.flags import Flags
from recommender.history.history import History
from recommender.history.table import Floats
from recommender.recommend import recommendations as advice
from recommender.sources.prometheus.attribution import LiveObjects, attribute
from recommender.sources.prometheus.builder import (
    BackfillBuilder,
    BackfillRequest,
    Points,
    missing_history,
)
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Discovery
from recommender.sources.prometheus.grid import Grid, grid_over
from recommender.sources.prometheus.inventory import read_inventory
from recommender.sources.prometheus.reader import Reader
from recommender.sources.source import SourceError
from vpa.kube.cluster import Cluster
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MEMORY, MOST_AMOUNT
from vpa.model.settings import override
from vpa.model.status import (
    LOW_CONFIDENCE,
    Condition,
    Status,
    condition,
    history_note,
    read_instant,
)
from vpa.model.times import format_instant
from vpa.runtime.errors import FatalError

# By workload, container and resource.
_Series = dict[tuple[Ref, str, str], tuple[Floats, Floats]]


class _DrawnPast(BackfillBuilder):
    """Also keeps the busiest pod's points, which histograms forget and charts need."""

    def __init__(
        self, scratch: History, grid: Grid, requests_of: Mapping[str, list[BackfillRequest]]
    ) -> None:
        super().__init__(scratch, grid, requests_of)
        self._times = np.arange(grid.first, grid.end + 1, grid.step, dtype=float)
        self.series: _Series = {}

    def add_cpu(self, found: Iterable[Points]) -> None:
        super().add_cpu(found := list(found))
        self._draw(CPU, found, scale=1000)

    def add_memory(self, found: Iterable[Points]) -> None:
        super().add_memory(found := list(found))
        self._draw(MEMORY, found, scale=1)

    def _draw(self, resource: str, found: list[Points], *, scale: int) -> None:
        for (pod, container), times, values in found:
            places = np.searchsorted(self._times, times).clip(max=len(self._times) - 1)
            amounts = np.minimum(values, MOST_AMOUNT / scale) * scale
            for request in self._requests_of.get(pod, ()):
                key = request.workload, container, resource
                if key not in self.series:
                    self.series[key] = self._times, np.full(len(self._times), np.nan)
                np.fmax.at(self.series[key][1], places, amounts)


async def add_advice(
    targets: list[TargetWorkload],
    everyone: list[TargetWorkload],
    cluster: Cluster,
    flags: Flags,
    *,
    now: float,
) -> None:
    """`everyone` includes the workloads that were not asked for, whose pods must stay theirs."""
    history = flags.empty_history()
    try:
        series = await _load(history, targets, everyone, cluster, flags, now=int(now))
    except SourceError as error:
        raise FatalError(str(error)) from None
    add_history(targets, history, Source.PROMETHEUS)
    asked = []
    for target in targets:
        for key, usage in target.usage.items():
            target.usage[key] = replace(usage, series=series.get((target.ref, *key)))
        # A VPA's policy counts, but not its status, which would fill in where history is missing.
        target.vpa = structs.replace(target.vpa, status=Status())
        rows = history.rows.get(target.ref, {})
        names = target.containers if target.live_pods else _recent(target, history)
        ours = [name for name in names if name in rows and not target.vpa.policy_for(name).off]
        # `adaptive` says what is needed this minute, which is no basis for a month's figures.
        settings = override(target.settings, (("strategy", "classic"),))
        theirs = {name: rows[name] for name in ours}
        asked.append(advice.RecommendationRequest(target.vpa, theirs, settings=settings))
    answers = advice.recommend(asked, history, flags.strategies(), flags.post_processing(), now=now)
    for target, answer in zip(targets, answers, strict=True):
        status = Status(answer, _conditions(target, now=now))
        target.vpa = structs.replace(target.vpa, status=status)


def _conditions(target: TargetWorkload, *, now: float) -> tuple[Condition, ...]:
    """Where `min-history-before-decrease` looks. Rows judge confidence by each container."""
    seconds = max(target.history_seconds.values(), default=0)
    return (condition(LOW_CONFIDENCE, False, message=history_note(format_instant(now - seconds))),)


def _recent(target: TargetWorkload, history: History) -> list[str]:
    """With no pod to show which sidecars are injected, the last run in Prometheus does."""
    rows = history.rows.get(target.ref, {})
    ends = {name: history.facts["last_at"][row] for name, row in rows.items()}
    last = [name for name, end in ends.items() if end == max(ends.values())]
    return list(dict.fromkeys([*target.containers, *last]))


async def _load(
    history: History,
    targets: list[TargetWorkload],
    everyone: list[TargetWorkload],
    cluster: Cluster,
    flags: Flags,
    *,
    now: int,
) -> _Series:
    connection = Connection(flags.access(), CollectorRegistry())
    schema = await Discovery(flags, connection).schema(now=now)
    grid = grid_over(now - flags.history_length, now, flags.history_resolution)
    requests = {
        each.ref: _request(each, history, now - flags.history_length, now) for each in targets
    }
    by_namespace: dict[str, list[Ref]] = {}
    for target in targets:
        by_namespace.setdefault(target.ref.namespace, []).append(target.ref)
    series: _Series = {}
    console = terminal.console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for namespace in progress.track(by_namespace, description="Reading Prometheus"):
            present = _present(namespace, everyone, cluster)
            inventory = await read_inventory(
                connection, schema, flags, namespace, grid, present.pods
            )
            requests_of: dict[str, list[BackfillRequest]] = {}
            for ref, pods in attribute(inventory, present, by_namespace[namespace]).items():
                for pod in pods:
                    requests_of.setdefault(pod, []).append(requests[ref])
            if not requests_of:
                continue
            reader = Reader(connection, schema, namespace, grid)
            past = _DrawnPast(flags.empty_history(), grid, requests_of)
            await reader.read(requests_of, await reader.kills(), past)
            for gain in past.results():
                history.merge(history.row(gain.workload, gain.container), gain.snapshot)
            series |= past.series
    return series


def _request(target: TargetWorkload, history: History, start: float, end: float) -> BackfillRequest:
    """All of its containers, but nothing that `vpa reset` was told to forget."""
    start = min(max(start, read_instant(target.vpa.reset) or 0), end - 1)
    return BackfillRequest(target.ref, {}, missing_history(history, None, {}, start, end))


def _present(namespace: str, everyone: list[TargetWorkload], cluster: Cluster) -> LiveObjects:
    theirs = [each for each in everyone if each.ref.namespace == namespace]
    workloads = [each for cache in cluster.workloads.values() for each in cache.where(namespace)]
    workloads += [each.workload for each in theirs if each.workload and not each.ref.built_in]
    return LiveObjects(workloads, {pod.name: [each.ref] for each in theirs for pod in each.pods})
