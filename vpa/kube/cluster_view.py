"""The caches that sizing and its guards read. A guard that is off costs no watch."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from vpa.kube import kinds
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.reflector import Cache
from vpa.kube.wire.horizontal import decode_horizontal
from vpa.kube.wire.limit_range import decode_limit_range
from vpa.kube.wire.node import decode_node
from vpa.kube.wire.node_pool import decode_node_pool
from vpa.kube.wire.quota import decode_quota
from vpa.kube.wire.state import decode_size_hold
from vpa.kube.wire.workload import decode_workload
from vpa.model import capacity
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards import size_hold
from vpa.model.guards.ledger import Ledger
from vpa.model.horizontal import HorizontalAutoscaler
from vpa.model.limit_range import LimitRange, merge_limit_ranges
from vpa.model.node import Node, Placement, Size
from vpa.model.node_pool import NodePool
from vpa.model.quota import Quota
from vpa.model.reference import Ref
from vpa.model.state import SizeHold, StateRecord
from vpa.model.workload import Workload

_REMEMBERED = 4096
NODE_GUARDS_OF_THE_UPDATER = frozenset({"last-pod", "room", "drain"})
_NO_RANGES = LimitRange()


class CachedClusterView:
    def __init__(
        self,
        cluster: Cluster,
        disabled: Collection[str],
        largest: Size | None,
        *,
        states: Cache[StateRecord] | None = None,
    ) -> None:
        """`states` is for a program that watches the records anyway."""
        self.directory = cluster
        self.largest_node = largest
        self._limit_ranges = cluster.watch(
            kinds.LIMIT_RANGE, decode_limit_range, index=lambda each: each.namespace
        )
        self._quotas = self._horizontal = None
        self._nodes: Cache[Node] | None = None
        self._pools: Cache[NodePool] | None = None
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
        if states is None and size_hold.NAME not in disabled:
            states = cluster.watch(
                kinds.STATE,
                decode_size_hold,
                needed_for=f"part of guard {size_hold.NAME}",
                when=kinds.STATE.group,
            )
        self._states = states
        self._ledgers: dict[str, Ledger] = {}
        if self._quotas is not None:
            self._quotas.listen(self._on_quota)
            self._limit_ranges.listen(self._on_limit_range)
            cluster.autoscalers.listen(self._on_autoscaler)
            if self._horizontal is not None:
                self._horizontal.listen(self._on_horizontal)
            for workloads in cluster.workloads.values():
                workloads.listen(self._on_workload)
        self._rooms: dict[tuple[Placement, Ref | None], list[Size]] = {}
        self._daemon_sets = cluster.workloads["DaemonSet"]
        if not set(disabled) >= {"node-size", *NODE_GUARDS_OF_THE_UPDATER}:
            self._watch_nodes(cluster)

    def limit_range(self, namespace: str) -> LimitRange:
        found = self._limit_ranges.where(namespace)
        return merge_limit_ranges(found) if found else _NO_RANGES

    def quotas(self, namespace: str) -> list[Quota]:
        return [] if self._quotas is None else self._quotas.where(namespace)

    def ledger(self, namespace: str) -> Ledger:
        return self._ledgers[namespace]

    def horizontal_autoscalers(self, target: Ref) -> list[HorizontalAutoscaler]:
        return [] if self._horizontal is None else self._horizontal.where(target)

    def recorded_size_hold(self, vpa: Autoscaler) -> SizeHold | None:
        record = self._states.get(vpa.namespace, vpa.name) if self._states else None
        return record.size_hold if record else None

    def nodes(self) -> Iterable[Node]:
        return self._nodes or ()

    def node(self, name: str) -> Node | None:
        return None if self._nodes is None else self._nodes.get("", name)

    def addable_rooms(self, placement: Placement) -> Sequence[Size]:
        pools = (
            capacity.pool_rooms(self._pools, self._daemon_sets, placement) if self._pools else []
        )
        return [*pools, self.largest_node] if self.largest_node else pools

    def rooms(self, placement: Placement, owner: Ref) -> Sequence[Size]:
        daemon = owner.kind == "DaemonSet"
        key = placement, owner if daemon else None
        if key not in self._rooms:
            if len(self._rooms) >= _REMEMBERED:
                self._rooms.clear()
            found = capacity.rooms(self.nodes(), self._daemon_sets, placement, owner)
            # A DaemonSet's pod is for one node, and no autoscaler adds another for it.
            self._rooms[key] = found if daemon else [*found, *self.addable_rooms(placement)]
        return self._rooms[key]

    def _open_ledger(self, namespace: str) -> None:
        ranges = self.limit_range(namespace)
        ledger = self._ledgers[namespace] = Ledger(
            self.directory, ranges, self.horizontal_autoscalers
        )
        for workloads in self.directory.workloads.values():
            for workload in workloads.where(namespace):
                ledger.follow(None, workload)

    def _on_quota(self, old: Quota | None, new: Quota | None) -> None:
        if new and new.namespace not in self._ledgers:
            self._open_ledger(new.namespace)
        elif old and not self.quotas(old.namespace):
            del self._ledgers[old.namespace]

    def _on_limit_range(self, old: LimitRange | None, new: LimitRange | None) -> None:
        if (changed := new or old) and changed.namespace in self._ledgers:
            self._open_ledger(changed.namespace)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        if (changed := new or old) and (ledger := self._ledgers.get(changed.namespace)):
            ledger.follow(old, new)

    def _on_autoscaler(self, old: Autoscaler | None, new: Autoscaler | None) -> None:
        self._reassess({vpa.target for vpa in (old, new) if vpa})

    def _on_horizontal(
        self, old: HorizontalAutoscaler | None, new: HorizontalAutoscaler | None
    ) -> None:
        self._reassess({hpa.target for hpa in (old, new) if hpa})

    def _reassess(self, targets: Iterable[Ref | None]) -> None:
        for target in targets:
            if target and (ledger := self._ledgers.get(target.namespace)):
                ledger.reassess(target)

    def _watch_nodes(self, cluster: Cluster) -> None:
        needed_for = "the guards that look at nodes"
        self._nodes = cluster.watch(kinds.NODE, decode_node, scoped=False, needed_for=needed_for)
        if cluster.scope != Scope():
            # DaemonSets take room on a node from whichever namespace they are in.
            self._daemon_sets = cluster.watch(
                self._daemon_sets.kind,
                partial(decode_workload, "DaemonSet"),
                scoped=False,
                needed_for="counting DaemonSets against nodes",
            )
        self._pools = cluster.watch(
            kinds.NODE_POOL,
            decode_node_pool,
            scoped=False,
            needed_for="counting Karpenter's NodePools as capacity",
            when=kinds.NODE_POOL.group,
        )
        self._pools.listen(self._on_capacity_change)
        self._nodes.listen(self._on_capacity_change)
        self._daemon_sets.listen(self._on_capacity_change)

    def _on_capacity_change(self, *_: object) -> None:
        self._rooms.clear()
