"""Where a new pod may run, by Kupid's scheduling policies."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from admission.scheduling_policy import FIELDS, Json, SchedulingPolicy, merged, operations, pinned
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import CLUSTER_SCHEDULING_POLICY, NAMESPACE, SCHEDULING_POLICY
from vpa.kube.reflector import Cache, pages
from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector
from vpa.kube.wire.placement import placement
from vpa.kube.wire.pod import WirePodSpec
from vpa.kube.wire.policy import Namespace, decode_namespace
from vpa.model.node import Placement
from vpa.model.patches import Operation
from vpa.model.selector import Selector
from vpa.model.selector_index import SelectorIndex

# With the look-up of a pod's owners, still inside the API server's wait.
_LOOK_UP_SECONDS = 1.0


class _Object(Wire):
    metadata: Meta
    spec: Json | None = None


_decode = msgspec.json.Decoder(_Object).decode


@dataclass(frozen=True, slots=True)
class Placed:
    """What the scheduling policies have made of a pod."""

    patch: list[Operation]
    placement: Placement
    warnings: list[str]


class Scheduling:
    """Merges the matching scheduling policies into new pods."""

    def __init__(
        self, cluster: Cluster, namespaces: Cache[Namespace], *, kube_system: bool
    ) -> None:
        self._cluster = cluster
        self._namespaces = namespaces
        self._kube_system = kube_system
        self._local = cluster.watch(
            SCHEDULING_POLICY,
            decode_scheduling_policy,
            index=lambda policy: policy.namespace,
            needed_for=SCHEDULING_POLICY.name,
            when=SCHEDULING_POLICY.group,
        )
        self._global = cluster.watch(
            CLUSTER_SCHEDULING_POLICY,
            decode_scheduling_policy,
            scoped=False,
            needed_for=CLUSTER_SCHEDULING_POLICY.name,
            when=SCHEDULING_POLICY.group,
        )
        self._global_index = SelectorIndex[SchedulingPolicy]()
        self._global.listen(self._on_global)

    async def place(self, namespace: str, raw: Raw) -> Placed | None:
        """None unless a policy matches. Raises ValueError if the pod cannot be read or merged."""
        if not (self._local or self._global) or namespace not in self._cluster.scope:
            return None
        if namespace == "kube-system" and not self._kube_system:
            return None
        pod = _decode(raw)
        own, index = pod.metadata.labels or {}, self._global_index
        around = await self._namespace(namespace) if index.undecided(own, None) else None
        labels = around.labels if around else None
        found = (*self._local.where(namespace), *index.items(index.matching(own, labels)))
        policies = [each for each in found if each.selects(own) and each.covers(namespace, labels)]
        if not policies:
            return None
        before = pod.spec or {}
        after = merged(before, policies)
        warnings = [
            f"the watch on {cache.kind} is broken, so this pod may be placed by an outdated policy"
            for cache in (self._local, self._global)
            if not cache.current
        ]
        return Placed(operations(before, after), _placement_of(after), warnings)

    def _on_global(self, old: SchedulingPolicy | None, new: SchedulingPolicy | None) -> None:
        # One that lacks a selector matches nothing.
        if old and old.pods and old.namespaces:
            self._global_index.remove(old.name)
        if new and new.pods and new.namespaces:
            self._global_index.add(new.name, new, (new.pods, new.namespaces))

    async def _namespace(self, name: str) -> Namespace | None:
        """A namespace's first pod may be here before the watch has told of the namespace."""
        if (known := self._namespaces.get("", name)) or not self._namespaces.available:
            return known
        # A list, because that is the permission which the watch already has.
        client, only = (
            self._cluster.client.unthrottled(),
            {"fieldSelector": f"metadata.name={name}"},
        )
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                page = await anext(pages(client, NAMESPACE.path(), only))
            return next(map(decode_namespace, page.items or ()), None)
        return None


def decode_scheduling_policy(raw: Raw | bytes) -> SchedulingPolicy:
    wire = _decode(raw)
    spec = wire.spec or {}
    policy = SchedulingPolicy(
        name=wire.metadata.name,
        namespace=wire.metadata.namespace,
        pods=_selector(spec.get("podSelector")),
        namespaces=_selector(spec.get("namespaceSelector")),
        spec={name: spec[name] for name in FIELDS if name in spec},
    )
    # A policy of the wrong shape fails here, once and alone, and not with every pod.
    _placement_of(merged({}, [policy]))
    return policy


def _selector(wire: object) -> Selector | None:
    return None if wire is None else selector(msgspec.convert(wire, LabelSelector))


def _placement_of(spec: Json) -> Placement:
    wire = msgspec.convert({name: spec[name] for name in FIELDS if spec.get(name)}, WirePodSpec)
    found = placement(wire)
    return pinned(found, wire.node_name) if wire.node_name else found
