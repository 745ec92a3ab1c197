"""Writing and deleting the overrides that `vpa stop`, `vpa revert` and `vpa resume` are about."""

from collections.abc import Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from itertools import chain
from typing import NamedTuple

from msgspec import Raw

from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.cluster.names import autoscaler_named
from vpa.kube import kinds
from vpa.kube.client import ApiError, Patch
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import Kind
from vpa.kube.overrides import Overrides
from vpa.kube.wire.override import WireOverrideSpec, WireTarget, decode_override
from vpa.kube.wire.state import wire_size
from vpa.model.autoscaler import Autoscaler
from vpa.model.override import Order, Override, PodSize, override_name
from vpa.model.reference import Ref
from vpa.runtime.errors import FatalError, UsageError

# The exit code for an order that is stored, and not known to have been carried out.
PENDING = 3
POLL_SECONDS = 1.0
# By which one person's clock may be ahead of another's.
_SKEW_SECONDS = 60.0
_AS_OWNER = {"fieldManager": "vpa", "force": "true"}


class Subject(NamedTuple):
    """What an order is about: one workload, a namespace or, with neither, the whole cluster."""

    namespace: str
    target: Ref | None = None
    target_api_version: str = ""

    @property
    def kind(self) -> Kind:
        return kinds.OVERRIDE if self.namespace else kinds.CLUSTER_OVERRIDE

    def covers(self, other: Autoscaler | Override) -> bool:
        return self.namespace in ("", other.namespace) and self.target in (None, other.target)

    def __str__(self) -> str:
        if self.target:
            return str(self.target)
        return f"namespace {self.namespace}" if self.namespace else "the whole cluster"


class Orders:
    """Make it before the cluster's caches are filled."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.overrides = Overrides(cluster)

    async def read(self, workload: str | None) -> None:
        """A stop for many needs no more than the right to write it, and no time to read."""
        if workload and not self._cluster.scope.namespace:
            raise UsageError(f"name the namespace of {workload} with -n, in place of -A")
        if workload:
            await fill(self._cluster)
        else:
            await fill(self._cluster, optional=[kinds.VPA], skipped=kinds.WORKLOADS)

    def subject(self, workload: str | None) -> Subject:
        if workload is None:
            return Subject(self._cluster.scope.namespace)
        vpa = autoscaler_named(self._cluster, workload)
        if vpa.target is None:
            raise FatalError(f"{vpa} has no targetRef, and so no pods")
        return Subject(vpa.namespace, vpa.target, vpa.target_api_version)

    def __iter__(self) -> Iterator[Override]:
        return chain(self.overrides.cluster_wide, self.overrides.local)

    async def give(self, subject: Subject, order: Order, size: PodSize | None = None) -> Override:
        """In one write, which takes the place of an earlier order for the same subject."""
        now, target, name = self._cluster.clock.now(), subject.target, override_name(subject.target)
        # The latest order has the say, whichever clock was the faster.
        since = max(
            [now, *(each.since + 0.001 for each in self if each.since < now + _SKEW_SECONDS)]
        )
        spec = WireOverrideSpec(
            order,
            datetime.fromtimestamp(since, UTC),
            WireTarget(target.kind, target.name, subject.target_api_version) if target else None,
            wire_size(size) if size else None,
        )
        kind = subject.kind
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
        try:
            path = kind.path(subject.namespace, name)
            stored = await self._cluster.client.patch(
                path, body | {"spec": spec}, Patch.APPLY, _AS_OWNER
            )
        except ApiError as error:
            raise _refusal(subject, "create and patch", error) from None
        return decode_override(Raw(stored))

    async def withdraw(self, subject: Subject) -> bool:
        """False if there was no order for that very subject."""
        own = (
            e.name for e in self if (e.namespace, e.target) == (subject.namespace, subject.target)
        )
        deleted = False
        # One that was written by hand may have any name, and ours may have been out of sight.
        for name in sorted({override_name(subject.target), *own}):
            try:
                await self._cluster.client.delete(subject.kind.path(subject.namespace, name))
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise _refusal(subject, "delete", error) from None
            else:
                deleted = True
        return deleted


def _refusal(subject: Subject, verbs: str, error: ApiError) -> FatalError:
    kind = subject.kind
    if error.denied:
        where = f" in namespace {subject.namespace}" if subject.namespace else ""
        fix = "the role edit has that" if subject.namespace else "name a namespace of yours with -n"
        return FatalError(f"you may not {verbs} {kind}{where}; {fix}")
    if error.status == HTTPStatus.NOT_FOUND and subject.namespace not in error.message.split('"'):
        return FatalError(f"the cluster has no CRD {kind}; apply Snug's crds/")
    return FatalError(f"cannot write the order for {subject}: {error}")
