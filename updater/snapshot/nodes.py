"""What the nodes have free at the start of a pass, going by the pods that we can see."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property

from vpa.model.footprint import size_of
from vpa.model.guards import ClusterView
from vpa.model.node import Node, Placement, Size
from vpa.model.pod import Pod, PodSpec

_NOTHING = Size()


class Nodes:
    """The sums are made only if somebody asks, and one search serves all replicas."""

    def __init__(self, view: ClusterView, pods: Iterable[Pod]) -> None:
        self.by_name = {node.name: node for node in view.nodes()}
        self.addable_rooms = cache(view.addable_rooms)
        self._pods = list(pods)
        self._roomy: dict[tuple[Placement, Size], list[Node]] = {}

    def fits(self, pod: Pod, after: PodSpec, claimed: Mapping[str, Size] = {}) -> bool:
        """Whether a node has room for the pod's replacement. True also where none is known."""
        return not self.by_name or self.node_for(pod, after, claimed) is not None

    def node_for(self, pod: Pod, after: PodSpec, claimed: Mapping[str, Size]) -> Node | None:
        need, own = size_of(after), self.by_name.get(pod.node)
        if own:
            more = need - size_of(pod.actual) + claimed.get(own.name, _NOTHING)
            if self._has_room(own, pod.placement, more):
                return own
            if pod.owner and pod.owner.kind == "DaemonSet":
                return None
        if (key := (pod.placement, need)) not in self._roomy:
            self._roomy[key] = [n for n in self.by_name.values() if self._has_room(n, *key)]
        for node in self._roomy[key]:
            if self._has_room(node, pod.placement, need + claimed.get(node.name, _NOTHING)):
                return node
        return None

    def _has_room(self, node: Node, placement: Placement, need: Size) -> bool:
        free = node.allocatable - self._used[node.name]
        return node.takes_pods and free.holds(need) and placement.admits(node)

    @cached_property
    def _used(self) -> defaultdict[str, Size]:
        used: defaultdict[str, Size] = defaultdict(Size)
        sizes: dict[int, Size] = {}  # Replicas share their spec.
        for pod in self._pods:
            if id(pod.actual) not in sizes:
                sizes[id(pod.actual)] = size_of(pod.actual)
            used[pod.node] += sizes[id(pod.actual)]
        return used
