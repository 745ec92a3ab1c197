"""Whether a replacement could be scheduled right now, going by the pods that we can see."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from vpa.model.footprint import size_of
from vpa.model.node import Node, Size
from vpa.model.pod import Pod, PodSpec


class Room:
    """For one pass. The sums are made only if somebody asks."""

    def __init__(self, nodes: Iterable[Node], pods: Iterable[Pod], addable: Size | None) -> None:
        self._nodes = nodes
        self._pods = pods
        self._addable = addable

    def fits(self, pod: Pod, replacement: PodSpec) -> bool:
        need, nodes = size_of(replacement), list(self._nodes)
        if not nodes or (self._addable and self._addable.holds(need)):
            return True
        for node in nodes:
            freed = size_of(pod.actual) if node.name == pod.node else Size()
            free = node.allocatable - self._used[node.name] + freed
            if node.takes_pods and free.holds(need) and pod.placement.admits(node):
                # Claimed, so that two last pods in one pass do not count on the same room.
                self._used[node.name] += need - freed
                return True
        return False

    @cached_property
    def _used(self) -> defaultdict[str, Size]:
        used: defaultdict[str, Size] = defaultdict(Size)
        for pod in self._pods:
            used[pod.node] += size_of(pod.actual)
        return used
