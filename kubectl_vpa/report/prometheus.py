"""Advice from Prometheus alone, by the recommender's own loading and arithmetic."""

from dataclasses import replace

import numpy as np
from msgspec import structs
from rich.progress import Progress

from kubectl_vpa.output import terminal
from kubectl_vpa.report.targets import Source, TargetWorkload
from kubectl_vpa.report.usage import add_history
from recommender.flags import Flags
from recommender.history.history import History
from recommender.recommend.minimums import first_stated, lowest_requests, requests_in
from recommender.recommend.recommendations import RecommendationRequest, recommend, resizes_in_place
from recommender.sources.prometheus.builder import BackfillRequest, whole_history
from recommender.sources.prometheus.busiest import BusiestReplicas
from recommender.sources.prometheus.grid import Grid, grid_over
from recommender.sources.prometheus.loader import HistoryLoader, live_objects
from recommender.sources.source import SourceError
from vpa.kube.cluster import Cluster
from vpa.model.resources import CPU, MOST_AMOUNT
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


async def add_advice(
    targets: list[TargetWorkload],
    everyone: list[TargetWorkload],
    cluster: Cluster,
    flags: Flags,
    *,
    now: float,
    lasting: bool = False,
) -> list[str]:
    """Gives notes on what the history lacks.

    `everyone` includes the workloads that were not asked for, whose pods must stay theirs.
    `lasting` advice is for a size that stays, and so does not follow the time of day.
    """
    history, end = flags.empty_history(), int(now)
    grid = grid_over(end - flags.history_length, end, flags.history_resolution)
    try:
        busiest, notes = await _load(history, targets, everyone, cluster, flags, grid)
    except SourceError as error:
        raise FatalError(str(error)) from None
    add_history(targets, history, Source.PROMETHEUS)
    times, requests = grid.times, []
    for target in targets:
        for (name, resource), usage in target.usage.items():
            cores, used_bytes = busiest.series[target.ref, name]
            amounts = np.minimum(cores * 1000 if resource == CPU else used_bytes, MOST_AMOUNT)
            target.usage[name, resource] = replace(usage, series=(times, amounts))
        # A VPA's policy counts, but not its status, which would fill in where history is missing.
        target.vpa = vpa = structs.replace(target.vpa, status=Status())
        known = history.rows.get(target.ref, {})
        names = target.containers if target.live_pods else _recent(target, history)
        rows = {n: known[n] for n in names if n in known and not vpa.policy_for(n).off}
        in_place = not lasting and resizes_in_place(vpa, target.pods, rows)
        template = target.workload.template if target.workload else None
        enough = {
            name: first_stated(requests_in(template, name), lowest_requests(target.live_pods, name))
            for name in rows
        }
        requests.append(
            RecommendationRequest(
                vpa, rows, settings=target.settings, in_place=in_place, enough=enough
            )
        )
    answers = recommend(requests, history, flags.strategies(), flags.post_processing(), now=now)
    for target, answer in zip(targets, answers, strict=True):
        status = Status(answer, _conditions(target, now=now))
        target.vpa = structs.replace(target.vpa, status=status)
    return notes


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
    grid: Grid,
) -> tuple[BusiestReplicas, list[str]]:
    loader, busiest = await HistoryLoader.connect(flags, now=grid.end), BusiestReplicas(grid)
    requests: dict[str, list[BackfillRequest]] = {}
    for target in targets:
        # Nothing that `vpa reset` was told to forget.
        start = max(grid.end - flags.history_length, read_instant(target.vpa.reset) or 0)
        need = whole_history(history, target.settings, min(start, grid.end - 1), grid.end)
        requests.setdefault(target.ref.namespace, []).append(BackfillRequest(target.ref, {}, need))
    gaps: dict[str, set[str]] = {}
    console = terminal.console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for namespace in progress.track(requests, description="Reading Prometheus"):
            theirs = [each for each in everyone if each.ref.namespace == namespace]
            pods = {pod.name: [each.ref] for each in theirs for pod in each.pods}
            live = live_objects(cluster, namespace, (each.ref for each in theirs), pods)
            state = await loader.state_metrics(namespace, now=grid.end)
            for target in (each for each in targets if each.ref.namespace == namespace):
                lacking = state.gaps.about(target.workload.template if target.workload else None)
                gaps.setdefault(lacking, set()).add(namespace)
            loading = loader.load(state, requests[namespace], live, grid, history, busiest)
            async for _, results in loading:
                for result in results:
                    history.merge(history.row(result.workload, result.container), result.snapshot)
    notes = []
    for lacking in filter(None, gaps):
        first, *rest = sorted(gaps[lacking])
        where = f"{first} and {len(rest)} more" if rest else first
        notes.append(f"Prometheus has usage in namespace {where}, but {lacking}")
    return busiest, notes
