"""Reading the cluster for a report."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from kubectl_vpa.cluster.connection import ClusterOptions, fill
from kubectl_vpa.output.terminal import span
from kubectl_vpa.report.node_classes import by_node_class
from kubectl_vpa.report.targets import Source, TargetWorkload, find_targets
from kubectl_vpa.report.totals import Heading
from kubectl_vpa.report.usage import add_history, add_readings
from recommender.checkpoints import codec
from recommender.checkpoints.store import Store
from recommender.flags import Flags
from recommender.sources.metrics_server import MetricsServer
from recommender.sources.source import SourceError
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.policies import Policies
from vpa.kube.wire.pod import decode_pod
from vpa.model.pod import Pod
from vpa.model.policy import InvalidSettings
from vpa.model.resources import RESOURCES
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.runtime.errors import FatalError

_METRICS_SECONDS = 10.0
_NO_CRD = "this cluster has no VerticalPodAutoscalers installed"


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
    """
    pods = cluster.watch(kinds.POD, decode_pod) if pods is None else pods
    policies = Policies(cluster, DEFAULT_SETTINGS)
    forbidden = await fill(cluster, optional=[kinds.VPA])
    if not (flags or cluster.autoscalers.available):
        cause = f"you may not list {kinds.VPA} here" if kinds.VPA in forbidden else _NO_CRD
        raise FatalError(f"{cause}; --prometheus-address gives a report without them")
    now, namespace = cluster.clock.now(), cluster.scope.namespace
    workloads = [each for cache in cluster.workloads.values() for each in cache]
    everyone = find_targets(cluster, cluster.autoscalers, workloads, pods)
    selected = [each for each in everyone if each.matches(access.selector)]
    targets = [each for each in selected if flags or each.vpa.name]
    for target in targets:
        try:
            target.settings = policies.settings_of(target.vpa)
        except InvalidSettings as error:
            target.settings = error.fallback
            target.vpa = structs.replace(target.vpa, problem=target.vpa.problem or str(error))
    notes: list[str] = []
    if not targets:
        notes.append(_why_empty(access, namespace, without_vpa=len(selected)))
    elif flags:
        # Only now: its HTTP libraries take longer to load than a small report takes.
        from kubectl_vpa.report.prometheus import add_advice

        flags = replace(flags, vpa_object_namespace=namespace)
        notes += await add_advice(targets, everyone, cluster, flags, now=now, lasting=lasting)
        if unknown := sum(not each.usage for each in targets):
            notes.append(
                f"Prometheus has no usage from the last {span(flags.history_length)} "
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
    address = flags.prometheus_address.shown if flags else ""
    return Heading(now, namespace, str(access.selector), address, notes), targets


def _why_empty(access: ClusterOptions, namespace: str, *, without_vpa: int) -> str:
    where = f"namespace {namespace}" if namespace else "any namespace"
    if without_vpa:
        return f"no workload in {where} has a VPA; create some, or give --prometheus-address"
    if access.selector.requirements:
        return f"no workload in {where} matches -l; it looks at workloads' and pods' labels"
    return f"there are no workloads in {where}; try {'-n or -A' if namespace else '--context'}"


async def _add_usage(targets: list[TargetWorkload], cluster: Cluster, *, now: float) -> list[str]:
    """Advice needs neither source, so one that fails is a note and not an error."""
    causes = []
    try:
        await _add_checkpoints(targets, cluster, now=now)
    except ApiError as error:
        causes.append(f"cannot read checkpoints ({error})")
    if not any(map(_lacks_usage, targets)):
        return []
    try:
        source = MetricsServer(cluster.client, cluster.scope.namespace)
        add_readings(targets, await source.read(timeout=_METRICS_SECONDS))
    except SourceError as error:
        causes.append(str(error))
        return [f"usage is missing where there is no checkpoint: {'; '.join(causes)}"]
    return [f"usage is that of this moment: {cause}" for cause in causes]


async def _add_checkpoints(targets: list[TargetWorkload], cluster: Cluster, *, now: float) -> None:
    history = Flags().empty_history()
    refs = {(each.vpa.namespace, each.vpa.name): each.history_key for each in targets}
    async for checkpoint in Store(cluster).read():
        spec = checkpoint.spec
        if ref := refs.get((checkpoint.metadata.namespace, spec.vpa_object_name)):
            try:
                snapshot = codec.decode(checkpoint, history, now=now).snapshot
            except ValueError:
                continue  # Live usage stands in for it.
            history.merge(history.row(ref, spec.container_name), snapshot)
    add_history(targets, history, Source.CHECKPOINT)


def _lacks_usage(target: TargetWorkload) -> bool:
    wanted = {(name, resource) for name in target.containers for resource in RESOURCES}
    return bool(target.live_pods and wanted - target.usage.keys())
