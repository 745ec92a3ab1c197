"""How large a pod the cluster's nodes can hold.

A room is what a node has left for a pod when it is empty but for DaemonSets. No question and no
change costs a look at every node, except the first question about a placement that is tied to none.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from vpa.model.footprint import size_of
from vpa.model.node import FARGATE_ROOM, HOSTNAME_LABEL, Node, Placement, Size
from vpa.model.node_pool import NodePool
from vpa.model.reference import Ref
from vpa.model.workload import Workload

_REMEMBERED = 4096


@dataclass(slots=True)
class _Tally:
    """How many of the nodes that admit a placement have each room."""

    placement: Placement
    # The DaemonSet that the pod belongs to, which takes no room from its own pod.
    daemon_set: Ref | None
    schedulable: Counter[Size] = field(default_factory=Counter)
    cordoned: Counter[Size] = field(default_factory=Counter)


class Capacity:
    """Follows nodes, NodePools and DaemonSets; each change has None for an absent side."""

    def __init__(self, largest_node: Size | None) -> None:
        self._largest_node = largest_node
        self._nodes: dict[str, Node] = {}
        self._by_hostname: dict[str, list[Node]] = {}
        self._pools: dict[str, NodePool] = {}
        self._daemons: dict[Ref, tuple[Placement, Size]] = {}
        # By name, what is left after all DaemonSets. They are filled on demand.
        self._node_rooms: dict[str, Size] = {}
        self._pool_rooms: dict[str, Size] = {}
        self._tallies: dict[tuple[Placement, Ref | None], _Tally] = {}
        # By DaemonSet, if any, the answers since the latest change. Equal ones are one object.
        self._answers: defaultdict[Ref | None, dict[Placement, tuple[Size, ...]]]
        self._answers = defaultdict(dict)
        self._distinct: dict[tuple[Size, ...], tuple[Size, ...]] = {}

    def rooms(self, placement: Placement, owner: Ref) -> Sequence[Size]:
        """Of the nodes that admit the pod, less those outdone, and of those that can be added."""
        daemon_set = owner if owner.kind == "DaemonSet" else None
        if (known := self._answers[daemon_set].get(placement)) is not None:
            return known
        if len(self._answers[daemon_set]) >= len(self._nodes) + _REMEMBERED:
            self._forget_answers()
        tally = self._tallies.get((placement, daemon_set)) or self._new_tally(placement, daemon_set)
        # With all of them cordoned, their successors will most likely look the same.
        rooms = tuple(_not_outdone(tally.schedulable or tally.cordoned))
        # A DaemonSet's pod is for one node, and no autoscaler adds another for it.
        if daemon_set is None:
            rooms += tuple(self.addable_rooms(placement))
        rooms = self._answers[daemon_set][placement] = self._distinct.setdefault(rooms, rooms)
        return rooms

    def addable_rooms(self, placement: Placement) -> list[Size]:
        """Of the largest node that each pool may still add."""
        if placement.on_fargate:
            return [FARGATE_ROOM]
        if placement.names_its_nodes:
            return []
        rooms = [self._pool_room(pool) for pool in self._pools.values() if pool.admits(placement)]
        return [*rooms, self._largest_node] if self._largest_node else rooms

    def tied_nodes(self, placement: Placement) -> list[Node] | None:
        """The only nodes that may admit the pod, or None if it is not tied to particular ones."""
        if (names := placement.node_names()) is not None:
            return [self._nodes[name] for name in sorted(names) if name in self._nodes]
        if (hosts := placement.hostnames()) is not None:
            return [node for host in sorted(hosts) for node in self._by_hostname.get(host, ())]
        return None

    def follow_node(self, old: Node | None, new: Node | None) -> None:
        self._forget_answers()
        if old:
            for tally in self._tallies.values():
                self._count(tally, old, -1)
            del self._nodes[old.name]
            self._node_rooms.pop(old.name, None)
            if (host := old.labels.get(HOSTNAME_LABEL)) is not None:
                self._by_hostname[host].remove(old)
                if not self._by_hostname[host]:
                    del self._by_hostname[host]
        if new:
            self._nodes[new.name] = new
            if (host := new.labels.get(HOSTNAME_LABEL)) is not None:
                self._by_hostname.setdefault(host, []).append(new)
            for tally in self._tallies.values():
                self._count(tally, new, 1)

    def follow_pool(self, old: NodePool | None, new: NodePool | None) -> None:
        if old:
            del self._pools[old.name]
            self._pool_rooms.pop(old.name, None)
        if new:
            self._pools[new.name] = new
        self._forget_answers()

    def follow_daemon_set(self, old: Workload | None, new: Workload | None) -> None:
        before, after = self._daemons.pop(old.ref, None) if old else None, None
        if new and new.template:
            after = self._daemons[new.ref] = new.placement, size_of(new.template)
        # Its status changes with each pod and each node, which leaves all rooms as they are.
        if before != after:
            self._node_rooms.clear()
            self._pool_rooms.clear()
            self._tallies.clear()
            self._forget_answers()

    def _forget_answers(self) -> None:
        self._answers.clear()
        self._distinct.clear()

    def _new_tally(self, placement: Placement, daemon_set: Ref | None) -> _Tally:
        tally, tied = _Tally(placement, daemon_set), self.tied_nodes(placement)
        for node in self._nodes.values() if tied is None else tied:
            self._count(tally, node, 1)
        # There are as many tied placements as pods, and each is cheaper to count than to follow.
        if tied is None:
            if len(self._tallies) >= _REMEMBERED:
                # Passes ask in a cycle, so the oldest would always be the one that is needed next.
                del self._tallies[random.choice(list(self._tallies))]
            self._tallies[placement, daemon_set] = tally
        return tally

    def _count(self, tally: _Tally, node: Node, sign: int) -> None:
        if not tally.placement.admits(node):
            return
        room = self._node_room(node)
        if tally.daemon_set in self._daemons:
            where, own = self._daemons[tally.daemon_set]
            room += own if where.admits(node) else Size()
        counts = tally.schedulable if node.takes_pods else tally.cordoned
        counts[room] += sign
        if not counts[room]:
            del counts[room]

    def _node_room(self, node: Node) -> Size:
        if node.name not in self._node_rooms:
            taken = (size for where, size in self._daemons.values() if where.admits(node))
            self._node_rooms[node.name] = node.allocatable - sum(taken, Size())
        return self._node_rooms[node.name]

    def _pool_room(self, pool: NodePool) -> Size:
        if pool.name not in self._pool_rooms:
            taken = (size for where, size in self._daemons.values() if pool.admits(where))
            self._pool_rooms[pool.name] = pool.room - sum(taken, Size())
        return self._pool_rooms[pool.name]


def _not_outdone(sizes: Iterable[Size]) -> list[Size]:
    """Those that no other holds."""
    kept: list[Size] = []
    for size in sorted(sizes, key=lambda each: (each.cpu_millis, each.memory_bytes), reverse=True):
        if not kept or size.memory_bytes > kept[-1].memory_bytes:
            kept.append(size)
    return kept
