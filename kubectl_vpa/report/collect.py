"""Reading the cluster for a report."""

import math
from collections.abc import Iterable
from dataclasses import replace

from kubectl_vpa.cluster.connection import ClusterOptions, fill
from kubectl_vpa.cluster.installation import find_installation
from kubectl_vpa.output.terminal import span
from kubectl_vpa.report import words
from kubectl_vpa.report.findings.rows import Prices, rows_of
from kubectl_vpa.report.findings.totals import Heading, Report, summarize
from kubectl_vpa.report.sources.checkpoints import add_checkpoints
from kubectl_vpa.report.sources.claims import add_claims
from kubectl_vpa.report.sources.installed import Installed
from kubectl_vpa.report.sources.node_classes import by_node_class
from kubectl_vpa.report.sources.usage import add_readings
from kubectl_vpa.report.targets import TargetWorkload, by_recommender, find_targets
from recommender.flags import Flags
from recommender.sources.metrics_server import MetricsServer
from recommender.sources.source import SourceError
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.pod import decode_pod
from vpa.model.pod import Pod
from vpa.model.resources import RESOURCES
from vpa.model.status import history_start
from vpa.runtime.errors import FatalError

METRICS_SECONDS = 10.0
_NO_CRD = "this cluster has no VerticalPodAutoscalers installed"


async def read_report(
    cluster: Cluster, access: ClusterOptions, flags: Flags | None, prices: Prices | None
) -> tuple[Report, list[TargetWorkload]]:
    heading, targets = await collect(cluster, access, flags)
    await add_claims(targets, cluster)
    rows = [row for each in targets for row in rows_of(each, prices, now=heading.at)]
    return summarize(heading, rows, prices), targets


async def collect(
    cluster: Cluster,
    access: ClusterOptions,
    flags: Flags | None,
    pods: Iterable[Pod] | None = None,
    *,
    lasting: bool = False,
) -> tuple[Heading, list[TargetWorkload]]:
    """With `flags` the advice is computed from Prometheus, and else it is read from statuses.

    `pods` is for a caller that has a cache of them. It is read once the caches are filled.
    With `lasting`, no VPA's advice follows the time of day.
    """
    pods = cluster.watch(kinds.POD, decode_pod) if pods is None else pods
    forbidden = await fill(cluster, optional=[kinds.VPA])
    if not (flags or cluster.autoscalers.available):
        cause = f"you may not list {kinds.VPA} here" if kinds.VPA in forbidden else _NO_CRD
        raise FatalError(f"{cause}; --prometheus-address gives a report without them")
    now, namespace = cluster.clock.now(), cluster.scope.namespace
    workloads = [each for cache in cluster.workloads.values() for each in cache]
    everyone = find_targets(cluster, cluster.autoscalers, workloads, pods)
    selected = [each for each in everyone if each.matches(access.selector)]
    address = flags.prometheus_address.shown if flags else ""
    name = access.cluster_name(cluster.client.server)
    heading = Heading(now, namespace, str(access.selector), address, cluster=name)
    if not (targets := [each for each in selected if flags or each.vpa.name]):
        why = _why_empty(access, namespace, without_vpa=len(selected))
        return replace(heading, notes=[why]), []

    installed = Installed(cluster, await find_installation(cluster.client), flags)
    await installed.serve(targets)
    notes: list[str] = []
    if flags:
        # Only now: its HTTP libraries take longer to load than a small report takes.
        from kubectl_vpa.report.sources.prometheus import add_advice

        for theirs in by_recommender(targets):
            notes += await add_advice(theirs, everyone, cluster, now=now)
        if unknown := sum(not each.usage for each in targets):
            length = span(max(each.tuning.history_length for each in targets))
            notes.append(
                f"Prometheus has no usage from the last {length} "
                f"for {unknown} of {len(targets)} workloads"
            )
    else:
        targets = await by_node_class(targets, cluster, notes)
        notes += await _add_usage(targets, cluster, now=now)
        if left_out := sum(bool(each.live_pods) for each in selected if not each.vpa.name):
            notes.append(
                f"running workloads left out for lack of a VPA: {left_out}; "
                "--prometheus-address covers them too"
            )
    for target in targets:
        target.vpa = target.lasting_vpa if lasting else target.vpa
        if target.sizer and not target.vpa.node_class:
            target.sizer.switch_on(target.ref, target.vpa, target.settings)
    since = min(map(_history_begins, targets))
    return replace(
        heading,
        notes=[*notes, *installed.programs.cautions],
        since=since if math.isfinite(since) else None,
        tuning=" ".join([words.tuning(targets), *installed.programs.sources]),
    ), targets


def _history_begins(target: TargetWorkload) -> float:
    if target.history_seconds or not target.vpa.status.advice:
        return target.history_begins
    return history_start(target.vpa.status) or math.inf


def _why_empty(access: ClusterOptions, namespace: str, *, without_vpa: int) -> str:
    where = f"namespace {namespace}" if namespace else "any namespace"
    if without_vpa:
        return f"no workload in {where} has a VPA; create some, or give --prometheus-address"
    if access.selector.requirements:
        return f"no workload in {where} matches -l; it looks at workloads' and pods' labels"
    return f"there are no workloads in {where}; try {'-n or -A' if namespace else '--context'}"


async def _add_usage(targets: list[TargetWorkload], cluster: Cluster, *, now: float) -> list[str]:
    """Advice needs neither source, so one that fails is a note and not an error."""
    causes = await add_checkpoints(targets, cluster, now=now)
    lacking = any(map(_lacks_usage, targets))
    try:
        source = MetricsServer(cluster.client, cluster.scope.namespace)
        add_readings(targets, await source.read(timeout=METRICS_SECONDS))
    except SourceError as error:
        why = "; ".join([*causes, str(error)])
        return [f"usage is missing where there is no checkpoint: {why}"] if lacking else []
    return [f"usage is that of this moment: {cause}" for cause in causes if lacking]


def _lacks_usage(target: TargetWorkload) -> bool:
    wanted = {(name, resource) for name in target.containers for resource in RESOURCES}
    return bool(target.live_pods and wanted - target.usage.keys())
