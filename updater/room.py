"""What nodes and quotas have free in this pass, going by the pods that we can see."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from vpa.model.footprint import Side, footprint, size_of
from vpa.model.guards import ClusterView
from vpa.model.node import Node, Size
from vpa.model.pod import Pod, PodSpec

_QuotaKey = tuple[str, str, str, Side]


class Room:
    """The sums are made only if somebody asks."""

    def __init__(self, view: ClusterView, pods: Iterable[Pod]) -> None:
        self._view = view
        self._pods = pods
        self._claimed: Counter[_QuotaKey] = Counter()
        # Where a pod has been updated in this pass.
        self.busy_namespaces: set[str] = set()
        # Whether Cluster Autoscaler may add a node like those that there are.
        self.groups_can_grow = False

    def fits_now(self, pod: Pod, after: PodSpec) -> bool:
        """True also where no nodes are known."""
        return not self._nodes or self._node_for(pod, after) is not None

    def node_can_be_added(self, pod: Pod, after: PodSpec) -> bool:
        if pod.owner is None or pod.owner.kind == "DaemonSet":
            return False
        addable = self._view.addable_rooms(pod.placement)
        return self.groups_can_grow or any(room.holds(size_of(after)) for room in addable)

    def short_quota(self, pod: Pod, after: PodSpec) -> str:
        """The name of a quota that has no room for the change at the moment, if there is one."""
        short = (
            key for key, growth, free in self._quota_needs(pod, after) if growth > max(0, free)
        )
        return next((name for _, name, _, _ in short), "")

    def claim(self, pod: Pod, after: PodSpec) -> None:
        """So that the next pod does not count on the same room. What is freed counts once it is."""
        self.busy_namespaces.add(pod.namespace)
        for key, growth, _ in self._quota_needs(pod, after):
            self._claimed[key] += max(0, growth)
        if not size_of(pod.actual).holds(size_of(after)) and (node := self._node_for(pod, after)):
            self._used[node.name] += size_of(after) - self._freed(pod, node)

    def _node_for(self, pod: Pod, after: PodSpec) -> Node | None:
        need, own = size_of(after), self._nodes.get(pod.node)
        for node in (own, *self._nodes.values()) if own else self._nodes.values():
            free = node.allocatable - self._used[node.name] + self._freed(pod, node)
            if node.takes_pods and free.holds(need) and pod.placement.admits(node):
                return node
        return None

    def _freed(self, pod: Pod, node: Node) -> Size:
        return size_of(pod.actual) if node.name == pod.node else Size()

    def _quota_needs(self, pod: Pod, after: PodSpec) -> Iterator[tuple[_QuotaKey, int, int]]:
        for quota in self._view.quotas(pod.namespace):
            for (resource, side), each in quota.allowances.items() if quota.covers(after) else ():
                key = pod.namespace, quota.name, resource, side
                charged = max(footprint(spec, resource, side) for spec in pod.charged)
                growth = footprint(after, resource, side) - charged
                yield key, growth, each.hard - each.used - self._claimed[key]

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self._view.nodes()}

    @cached_property
    def _used(self) -> defaultdict[str, Size]:
        used: defaultdict[str, Size] = defaultdict(Size)
        sizes: dict[int, Size] = {}  # Replicas share their spec.
        for pod in self._pods:
            if id(pod.actual) not in sizes:
                sizes[id(pod.actual)] = size_of(pod.actual)
            used[pod.node] += sizes[id(pod.actual)]
        return used
