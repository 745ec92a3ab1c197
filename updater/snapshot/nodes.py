"""What the nodes have free at the start of a pass, going by the pods that we can see."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property

from vpa.model.footprint import size_of
from vpa.model.guards import ClusterView
from vpa.model.node import FARGATE_ROOM, Node, Placement, Size
from vpa.model.pod import Pod, PodSpec

_NOTHING = Size()


class Nodes:
    """The sums are made only if somebody asks, and one search serves all replicas."""

    def __init__(self, view: ClusterView, pods: Iterable[Pod]) -> None:
        self.by_name = {node.name: node for node in view.nodes()}
        self.addable_rooms = cache(view.addable_rooms)
        self._view, self._pods = view, list(pods)
        self._placements: dict[object, Placement] = {}
        self._roomy: dict[tuple[Placement, Size], list[Node]] = {}
        self._open: dict[Placement, list[str]] = {}
        self._used: dict[str, Size] = {}
        self._sizes: dict[int, Size] = {}  # Replicas share their spec.

    def placement_of(self, pod: Pod) -> Placement:
        """With its volumes. Pods that agree in that get the very same object."""
        if not pod.claims:
            return pod.placement
        if (
            known := self._placements.get(key := (pod.placement, pod.namespace, pod.claims))
        ) is None:
            narrowed = self._view.with_volumes(*key)
            known = self._placements[key] = self._placements.setdefault(narrowed, narrowed)
        return known

    def fits(self, pod: Pod, after: PodSpec, claimed: Mapping[str, Size] = {}) -> bool:
        """Whether a node has room for the pod's replacement. True also where none is known."""
        if pod.placement.on_fargate:
            return FARGATE_ROOM.holds(size_of(after))
        return not self.by_name or self.node_for(pod, after, claimed) is not None

    def node_for(self, pod: Pod, after: PodSpec, claimed: Mapping[str, Size]) -> Node | None:
        need, own = size_of(after), self.by_name.get(pod.node)
        placement = self.placement_of(pod)
        if own:
            more = need - size_of(pod.actual) + claimed.get(own.name, _NOTHING)
            if self._has_room(own, placement, more):
                return own
            if pod.owner and pod.owner.kind == "DaemonSet":
                return None
        if (key := (placement, need)) not in self._roomy:
            tied = self._view.tied_nodes(placement)
            nodes = self.by_name.values() if tied is None else tied
            self._roomy[key] = [node for node in nodes if self._has_room(node, *key)]
        for node in self._roomy[key]:
            if self._has_room(node, placement, need + claimed.get(node.name, _NOTHING)):
                return node
        return None

    def places(self, pod: Pod, after: PodSpec, claimed: Mapping[str, Size]) -> dict[str, int]:
        """How many replacements each node that may have one has room for."""
        placement = self.placement_of(pod)
        if placement not in self._open:
            tied = self._view.tied_nodes(placement)
            nodes = self.by_name.values() if tied is None else tied
            self._open[placement] = [n.name for n in nodes if n.takes_pods and placement.admits(n)]
        need = size_of(after)
        return {
            name: self.places_on(name, need, claimed.get(name, _NOTHING))
            for name in self._open[placement]
        }

    def places_on(self, node: str, need: Size, claimed: Size) -> int:
        free = self.by_name[node].allocatable - self._used_on(node) - claimed
        pairs = (free.cpu_millis, need.cpu_millis), (free.memory_bytes, need.memory_bytes)
        return max(0, min((has // each for has, each in pairs if each), default=sys.maxsize))

    def _has_room(self, node: Node, placement: Placement, need: Size) -> bool:
        free = node.allocatable - self._used_on(node.name)
        return node.takes_pods and free.holds(need) and placement.admits(node)

    def _used_on(self, node: str) -> Size:
        if node not in self._used:
            specs, sizes = self._specs_by_node[node], self._sizes
            sizes |= {id(spec): size_of(spec) for spec in specs if id(spec) not in sizes}
            self._used[node] = sum((sizes[id(spec)] for spec in specs), _NOTHING)
        return self._used[node]

    @cached_property
    def _specs_by_node(self) -> defaultdict[str, list[PodSpec]]:
        specs = defaultdict(list)
        for pod in self._pods:
            specs[pod.node].append(pod.actual)
        return specs
