"""The caches that sizing and its guards read. A guard that is off costs no watch."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from vpa.kube import kinds
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.ledgers import Ledgers
from vpa.kube.overrides import Overrides
from vpa.kube.policies import Policies
from vpa.kube.reflector import Cache
from vpa.kube.resize_discovery import ResizeDiscovery
from vpa.kube.wire.horizontal import decode_horizontal
from vpa.kube.wire.limit_range import decode_limit_range
from vpa.kube.wire.node import decode_node
from vpa.kube.wire.node_pool import decode_node_pool
from vpa.kube.wire.quota import decode_quota
from vpa.kube.wire.state import decode_for_sizing
from vpa.kube.wire.volume import decode_volume
from vpa.kube.wire.workload import decode_workload
from vpa.model.autoscaler import Autoscaler
from vpa.model.capacity import Capacity
from vpa.model.guards.ledger import Ledger
from vpa.model.horizontal import HorizontalAutoscaler
from vpa.model.limit_range import LimitRange, merge_limit_ranges
from vpa.model.node import Node, Placement, Size
from vpa.model.node_class import by_vpa
from vpa.model.override import Override
from vpa.model.quota import Quota
from vpa.model.reference import Ref
from vpa.model.resizability import ResizeSupport
from vpa.model.state import ClassAdvice, StateRecord
from vpa.model.volume import Volume

# While one is on, both the updater and the webhook watch nodes, and so agree on a pod's class.
NODE_GUARDS = frozenset({"node-size", "last-pod", "room", "drain"})
_NO_RANGES = LimitRange()
_NO_RECORD = StateRecord("", "")


class CachedClusterView:
    """The `ClusterView` that the watches keep. Only the guard `quota` needs the `policies`."""

    def __init__(
        self,
        cluster: Cluster,
        disabled: Collection[str],
        largest: Size | None,
        policies: Policies | None = None,
        *,
        states: Cache[StateRecord] | None = None,
    ) -> None:
        """`states` is for a program that watches the records anyway."""
        self.directory = cluster
        self.resize_discovery = ResizeDiscovery(cluster.client, cluster.clock)
        self.overrides = Overrides(cluster)
        self._limit_ranges = cluster.watch(
            kinds.LIMIT_RANGE, decode_limit_range, index=lambda each: each.namespace
        )
        self._quotas = self._horizontal = None
        self._nodes: Cache[Node] | None = None
        self._volumes: Cache[Volume] | None = None
        if "quota" not in disabled:
            self._quotas = cluster.watch(
                kinds.QUOTA,
                decode_quota,
                index=lambda each: each.namespace,
                needed_for="guard quota",
            )
        if "hpa" not in disabled:
            self._horizontal = cluster.watch(
                kinds.HPA, decode_horizontal, index=lambda each: each.target, needed_for="guard hpa"
            )
        if states is None:
            states = cluster.watch(
                kinds.STATE,
                decode_for_sizing,
                needed_for="giving new pods what the other programs have learned",
                when=kinds.STATE.group,
            )
        self.states = states
        if self._quotas is not None:
            if policies is None:
                raise TypeError("the guard quota needs the policies")
            self._ledgers = Ledgers(
                cluster, policies, self._quotas, self._limit_ranges, self._horizontal
            )
        self._capacity = Capacity(largest)
        if not NODE_GUARDS.issubset(disabled):
            self._watch_nodes(cluster)

    @property
    def resize_support(self) -> ResizeSupport:
        return self.resize_discovery.support

    def limit_range(self, namespace: str) -> LimitRange:
        found = self._limit_ranges.where(namespace)
        return merge_limit_ranges(found) if found else _NO_RANGES

    def quotas(self, namespace: str) -> list[Quota]:
        return [] if self._quotas is None else self._quotas.where(namespace)

    def ledger(self, namespace: str) -> Ledger:
        return self._ledgers.of(namespace)

    def horizontal_autoscalers(self, target: Ref) -> list[HorizontalAutoscaler]:
        return [] if self._horizontal is None else self._horizontal.where(target)

    def record(self, vpa: Autoscaler) -> StateRecord:
        record = self.states.get(vpa.namespace, vpa.name)
        return record or _NO_RECORD

    def node_classes(self, vpa: Autoscaler) -> list[ClassAdvice]:
        return by_vpa(self.states).get((vpa.namespace, vpa.name), [])

    def override(self, vpa: Autoscaler) -> Override | None:
        return self.overrides.deciding(vpa.namespace, vpa.target)

    def nodes(self) -> Iterable[Node]:
        return self._nodes or ()

    def node(self, name: str) -> Node | None:
        return None if self._nodes is None else self._nodes.get("", name)

    @property
    def knows_volumes(self) -> bool:
        return self._volumes is not None and self._volumes.available

    def with_volumes(
        self, placement: Placement, namespace: str, claims: Sequence[str]
    ) -> Placement:
        for claim in claims:
            for volume in self._volumes.where((namespace, claim)) if self._volumes else ():
                placement = placement.with_volume(volume.terms) if volume.terms else placement
        return placement

    def is_shared(self, namespace: str, claim: str, *, read_only: bool) -> bool:
        """Whether its volume is known to allow pods on several nodes at once."""
        volumes = self._volumes.where((namespace, claim)) if self._volumes else ()
        return any(each.shared_by_readers if read_only else each.shared for each in volumes)

    def tied_nodes(self, placement: Placement) -> Sequence[Node] | None:
        return self._capacity.tied_nodes(placement)

    def addable_rooms(self, placement: Placement) -> Sequence[Size]:
        return self._capacity.addable_rooms(placement)

    def rooms(self, placement: Placement, owner: Ref) -> Sequence[Size]:
        return self._capacity.rooms(placement, owner)

    def _watch_nodes(self, cluster: Cluster) -> None:
        needed_for = "the guards that look at nodes"
        self._nodes = cluster.watch(kinds.NODE, decode_node, scoped=False, needed_for=needed_for)
        self._volumes = cluster.watch(
            kinds.VOLUME,
            decode_volume,
            scoped=False,
            index=lambda each: each.claim,
            needed_for="telling which nodes a pod's volumes leave it",
        )
        daemon_sets = cluster.workloads["DaemonSet"]
        if cluster.scope != Scope():
            # DaemonSets take room on a node from whichever namespace they are in.
            daemon_sets = cluster.watch(
                daemon_sets.kind,
                partial(decode_workload, "DaemonSet"),
                scoped=False,
                needed_for="counting DaemonSets against nodes",
            )
        pools = cluster.watch(
            kinds.NODE_POOL,
            decode_node_pool,
            scoped=False,
            needed_for="counting Karpenter's NodePools as capacity",
            when=kinds.NODE_POOL.group,
        )
        pools.listen(self._capacity.follow_pool)
        self._nodes.listen(self._capacity.follow_node)
        daemon_sets.listen(self._capacity.follow_daemon_set)
        for each in daemon_sets:  # The command line has read them by now.
            self._capacity.follow_daemon_set(None, each)
