"""Which release each workload is part of, by its own metadata. Helm's Secrets are never read."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw

from kubectl_vpa.cluster.connection import ClusterOptions, refusal
from kubectl_vpa.report.files.helm.paths import ANNOTATION
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.reflector import pages
from vpa.kube.wire.common import Meta, Wire
from vpa.kube.wire.workload import decode_workload
from vpa.model.pod import PodSpec, Role
from vpa.model.reference import Ref
from vpa.model.resources import Resources

# Both parts become a file's name, and an annotation may hold any text.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}")


class Release(NamedTuple):
    """A Helm release, or an application that Argo CD renders from a chart."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Member(NamedTuple):
    """A workload of a release."""

    release: Release
    # Those that Snug can size, with advice or without, and the resources that each has a limit for.
    containers: Mapping[str, Collection[str]]
    annotation: str = ""
    # For each, the init containers whose resources are the same or none, as if from the same path.
    alike: Mapping[str, Collection[str]] = {}


class Releases(NamedTuple):
    """What could be seen of the releases."""

    members: Mapping[Ref, Member]
    # Where workloads were looked for; empty for everywhere.
    namespace: str = ""
    # False if some kind of workload may not be listed.
    complete: bool = True


class _Object(Wire):
    metadata: Meta


async def read_releases(access: ClusterOptions) -> Releases:
    """Whatever `-l` says, since a release's other workloads decide whether a path is certain."""
    members: dict[Ref, Member] = {}
    complete = True
    async with access.open() as cluster:
        namespace = cluster.scope.namespace
        for kind in (each for each in kinds.WORKLOADS if each.name != "Job"):
            try:
                async for page in pages(cluster.client, kind.path(namespace)):
                    for raw in page.items or ():
                        members |= _member(kind.name, raw)
            except ApiError as error:
                if not error.denied:
                    raise refusal(cluster, kind, error) from None
                complete = False
    return Releases(members, namespace, complete)


def release_of(meta: Meta) -> Release | None:
    labels, annotations = meta.labels or {}, meta.annotations or {}
    charted = "helm.sh/chart" in labels or "chart" in labels
    instance = labels.get("app.kubernetes.io/instance", "") if charted else ""
    release = Release(
        annotations.get("meta.helm.sh/release-namespace", meta.namespace),
        annotations.get("meta.helm.sh/release-name", instance),
    )
    return release if all(map(_NAME.fullmatch, release)) else None


def _member(kind: str, raw: Raw) -> dict[Ref, Member]:
    meta = msgspec.json.decode(raw, type=_Object).metadata
    # A Deployment copies its annotations to its ReplicaSets.
    if meta.controller or not (release := release_of(meta)):
        return {}
    workload = decode_workload(kind, raw)
    template = workload.template or PodSpec()
    inits = [each for each in template.containers if each.role is Role.INIT]
    limits = {each.name: each.resources.limits for each in template.lasting}
    alike = {
        each.name: [init.name for init in inits if init.resources in (each.resources, Resources())]
        for each in template.lasting
    }
    annotation = (meta.annotations or {}).get(ANNOTATION, "")
    return {workload.ref: Member(release, limits, annotation, alike)}
