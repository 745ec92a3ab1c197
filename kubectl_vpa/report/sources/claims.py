"""Containers' `resources.claims`, which the programs' caches leave out."""

from typing import NamedTuple

from msgspec import Raw, field, json

from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.report.targets import TargetWorkload
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.common import Meta, Wire


class _Resources(Wire):
    claims: list[dict[str, str]] | None = None


class _Container(Wire):
    name: str
    resources: _Resources = field(default_factory=_Resources)


class _Spec(Wire):
    job_template: "_Object | None" = None
    template: "_Object | None" = None
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None


class _Object(Wire):
    """A workload, a template or a pod."""

    metadata: Meta = field(default_factory=Meta)
    spec: _Spec = field(default_factory=_Spec)


class _Claiming(NamedTuple):
    namespace: str
    name: str
    claims: dict[str, list[dict[str, str]]]


async def add_claims(targets: list[TargetWorkload], cluster: Cluster) -> None:
    """From each template or, where there is none to read, from a running pod."""
    holders = [(target, holder) for target in targets if (holder := _holder(target))]
    wanted = {kind for _, (kind, _) in holders}
    caches = {
        kind.name: cluster.watch(kind, _decode)
        for kind in (*kinds.WORKLOADS, kinds.POD)
        if kind.name in wanted
    }
    await fill(cluster)
    for target, (kind, name) in holders:
        if found := caches[kind].get(target.ref.namespace, name):
            target.claims = found.claims


def _holder(target: TargetWorkload) -> tuple[str, str] | None:
    if target.workload and target.workload.template:
        return target.ref.kind, target.ref.name
    return next(((kinds.POD.name, pod.name) for pod in target.live_pods), None)


def _decode(raw: Raw) -> _Claiming | None:
    if b'"claims"' not in bytes(raw):
        return None
    wire = json.decode(raw, type=_Object)
    spec = wire.spec
    while inner := spec.job_template or spec.template:
        spec = inner.spec
    containers = (*(spec.init_containers or ()), *(spec.containers or ()))
    claims = {each.name: each.resources.claims for each in containers if each.resources.claims}
    return _Claiming(wire.metadata.namespace, wire.metadata.name, claims)
