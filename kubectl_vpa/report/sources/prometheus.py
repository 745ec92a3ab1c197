"""Advice from Prometheus alone, by the recommender's own loading and arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs
from rich.progress import Progress

from kubectl_vpa.output import terminal
from kubectl_vpa.report.sources.cpu_peaks import Peaks, read_cpu_peaks
from kubectl_vpa.report.sources.recommending import advice_from, follows_the_hour
from kubectl_vpa.report.sources.usage import add_history, with_samples
from kubectl_vpa.report.targets import Source, TargetWorkload
from kubectl_vpa.report.words import count
from recommender.flags import Flags
from recommender.history.history import History
from recommender.history.table import Floats
from recommender.sources.prometheus.builder import BackfillRequest, whole_history
from recommender.sources.prometheus.busiest import BusiestReplicas
from recommender.sources.prometheus.grid import Grid, grid_over
from recommender.sources.prometheus.loader import HistoryLoader, live_objects
from recommender.sources.prometheus.reader import Page
from recommender.sources.prometheus.states import with_states
from recommender.sources.source import SourceError
from vpa.kube.cluster import Cluster
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MOST_AMOUNT
from vpa.model.status import (
    LOW_CONFIDENCE,
    Condition,
    Status,
    condition,
    history_note,
    read_instant,
)
from vpa.model.times import HOUR, format_instant
from vpa.prometheus.promql import CPU_PERIODS, THROTTLED_PERIODS, equal, highest
from vpa.runtime.errors import FatalError


class _Busiest(BusiestReplicas):
    """With the CPU peaks, and whose each pod of the namespace that is being read was."""

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self.cpu_peaks = Peaks()
        self.workloads_of: dict[str, Sequence[Ref]] = {}

    def add(self, page: Page, workloads_of: Mapping[str, Sequence[Ref]]) -> None:
        super().add(page, workloads_of)
        self.workloads_of.update(workloads_of)


async def add_advice(
    targets: list[TargetWorkload], everyone: list[TargetWorkload], cluster: Cluster, *, now: float
) -> list[str]:
    """For the workloads of one recommender. Gives notes on what the history lacks.

    `everyone` includes the workloads that were not asked for, whose pods must stay theirs.
    """
    flags = replace(targets[0].tuning, vpa_object_namespace=cluster.scope.namespace)
    history, end = flags.empty_history(), int(now)
    grid = grid_over(end - flags.history_length, end, flags.history_resolution)
    try:
        busiest, notes = await _load(history, targets, everyone, cluster, flags, grid)
    except SourceError as error:
        raise FatalError(str(error)) from None
    add_history(targets, history, Source.PROMETHEUS, now=now)
    times = grid.times
    for target in targets:
        target.from_prometheus = True
        _measure(target, history, busiest, times, now=now)
        target.vpa = structs.replace(target.vpa, status=Status())
    hourly = list(filter(follows_the_hour, targets))
    for target, each in zip(
        hourly, advice_from(history, hourly, lasting=True, now=now), strict=True
    ):
        target.lasting_advice = each
    answers = advice_from(history, targets, lasting=False, now=now)
    for target, answer in zip(targets, answers, strict=True):
        status = Status(answer, _conditions(target, now=now))
        target.vpa = structs.replace(target.vpa, status=status)
    if sized := sum(each.settings.hpa == "size" and bool(each.hpa) for each in targets):
        notes.append(
            f"hpa: size is not worked out from Prometheus, so it is left out for "
            f"{count(sized, 'workload')}; the report from the VPAs' statuses has it"
        )
    return notes


def _measure(
    target: TargetWorkload, history: History, busiest: _Busiest, times: Floats, *, now: float
) -> None:
    cpu_life, memory_life = history.half_lives_for(target.advice_settings)
    for (name, resource), usage in target.usage.items():
        cores, used_bytes = np.minimum(busiest.series[target.ref, name], MOST_AMOUNT)
        if resource == CPU:
            # Rounded, since rates are a hair off.
            millis = np.minimum(np.round(cores * 1000, 3), MOST_AMOUNT)
            usage = with_samples(usage, times, millis, half_life=cpu_life)
            usage = usage.with_peak(busiest.cpu_peaks.get((target.ref, name), 0))
        else:
            interval = history.default_rules.interval_seconds
            usage = with_samples(usage, times, used_bytes, half_life=memory_life, interval=interval)
            # A kill proves a peak that no scrape may have seen.
            if proven := history.highest.bytes_of(history.row(target.ref, name), now=now):
                usage = replace(usage, peak=max(proven, usage.peak_at_least), peak_above=None)
        target.usage[name, resource] = usage


def _conditions(target: TargetWorkload, *, now: float) -> tuple[Condition, ...]:
    """Where `min-history-before-decrease` looks. Rows judge confidence by each container."""
    seconds = max(target.history_seconds.values(), default=0)
    return (condition(LOW_CONFIDENCE, False, message=history_note(format_instant(now - seconds))),)


async def _load(
    history: History,
    targets: list[TargetWorkload],
    everyone: list[TargetWorkload],
    cluster: Cluster,
    flags: Flags,
    grid: Grid,
) -> tuple[_Busiest, list[str]]:
    loader, busiest = await HistoryLoader.connect(flags, now=grid.end), _Busiest(grid)
    requests: dict[str, list[BackfillRequest]] = {}
    for target in targets:
        # Nothing that `vpa reset` was told to forget.
        start = max(grid.end - flags.history_length, read_instant(target.vpa.reset) or 0)
        need = whole_history(history, target.advice_settings, min(start, grid.end - 1), grid.end)
        requests.setdefault(target.ref.namespace, []).append(BackfillRequest(target.ref, {}, need))
    gaps: dict[str, set[str]] = {}
    notes: list[str] = []
    console = terminal.console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for namespace in progress.track(requests, description="Reading Prometheus"):
            theirs = [each for each in everyone if each.ref.namespace == namespace]
            pods = {pod.name: [each.ref] for each in theirs for pod in each.pods}
            live = live_objects(cluster, namespace, (each.ref for each in theirs), pods)
            state = await loader.state_metrics(namespace, now=grid.end)
            throttled = await _throttled(loader, namespace, now=grid.end)
            asked = [each for each in targets if each.ref.namespace == namespace]
            for target in asked:
                for name, share in (e for p in target.live_pods for e in throttled.get(p.name, ())):
                    target.throttled[name] = max(share, target.throttled.get(name, 0))
                lacking = state.gaps.about(target.workload.template if target.workload else None)
                gaps.setdefault(lacking, set()).add(namespace)
            batches = loader.read(state, requests[namespace], live, grid, history, busiest)
            async for _, results in with_states(batches, history):
                for result in results:
                    history.merge(history.row(result.workload, result.container), result.snapshot)
            try:
                busiest.cpu_peaks |= await read_cpu_peaks(loader, asked, busiest.workloads_of, grid)
            except SourceError as error:
                notes.append(f"CPU peaks in namespace {namespace} are only long means: {error}")
            busiest.workloads_of.clear()
    for lacking in filter(None, gaps):
        first, *rest = sorted(gaps[lacking])
        where = f"{first} and {len(rest)} more" if rest else first
        notes.append(f"Prometheus has usage in namespace {where}, but {lacking}")
    return busiest, notes


async def _throttled(
    loader: HistoryLoader, namespace: str, *, now: float
) -> dict[str, list[tuple[str, float]]]:
    """By pod, each container's share of the last hour's CPU periods."""
    schema = loader.schema
    own = schema.memory.where(equal(schema.namespace, namespace))
    throttled, periods = (
        highest((schema.pod, schema.container), f"rate({replace(own, metric=each).over(HOUR)})")
        for each in (THROTTLED_PERIODS, CPU_PERIODS)
    )
    shares: dict[str, list[tuple[str, float]]] = {}
    for each in await loader.connection.instant(f"{throttled} / ({periods} > 0)", now):
        pod, container = (each.labels.get(name, "") for name in (schema.pod, schema.container))
        shares.setdefault(pod, []).append((container, min(1, each.values.max(initial=0))))
    return shares
