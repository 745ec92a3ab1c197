"""Nodes, and which of them a pod may run on."""

from collections.abc import Iterable, Mapping
from enum import Enum

from msgspec import Struct, structs

from vpa.model.selector import Selector

NAME_FIELD = "metadata.name"
HOSTNAME_LABEL = "kubernetes.io/hostname"
# Drivers of local volumes tell nodes apart by labels of their own, which end like these.
_DRIVERS_NODE_LABELS = ("/hostname", "/node", "/nodename", "/nodeid")


class Taint(Struct, frozen=True, gc=False):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Struct, frozen=True, gc=False):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or self.value == taint.value


class Size(Struct, frozen=True, gc=False):
    """An amount of CPU and memory."""

    cpu_millis: int = 0
    memory_bytes: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.cpu_millis + other.cpu_millis, self.memory_bytes + other.memory_bytes)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.cpu_millis - other.cpu_millis, self.memory_bytes - other.memory_bytes)

    def holds(self, other: "Size") -> bool:
        return other.cpu_millis <= self.cpu_millis and other.memory_bytes <= self.memory_bytes


# Fargate's largest node, less the 256 MB that it keeps for the kubelet.
FARGATE_ROOM = Size(16_000, 120 * 10**9 - 256 * 10**6)


class Fate(Enum):
    """What a node autoscaler has in mind for a node."""

    STAYS = "stays"
    UNNEEDED = "unneeded"
    DRAINING = "draining"


class Node(Struct, frozen=True, gc=False):
    name: str
    memory_pressure: bool = False
    labels: Mapping[str, str] = {}
    # Only those that keep pods away for good.
    taints: tuple[Taint, ...] = ()
    # False while it is cordoned, unwell or being drained.
    takes_pods: bool = True
    fate: Fate = Fate.STAYS
    allocatable: Size = Size()
    namespace: str = ""
    # It is not Ready, or is short of something.
    in_trouble: bool = False


class NodeClass(Struct, frozen=True, order=True, gc=False):
    """The nodes that have one value of a label."""

    label: str
    value: str

    def __str__(self) -> str:
        return f"{self.label}={self.value}"


class NodeTerm(Struct, frozen=True, gc=False):
    """One of a node affinity's `nodeSelectorTerms`."""

    labels: Selector = Selector()
    fields: Selector = Selector()

    def matches(self, node: Node) -> bool:
        stated = self.labels.requirements or self.fields.requirements
        return (
            bool(stated)
            and self.labels.matches(node.labels)
            and self.fields.matches({NAME_FIELD: node.name})
        )

    def __and__(self, other: "NodeTerm") -> "NodeTerm":
        return NodeTerm(
            Selector(self.labels.requirements + other.labels.requirements),
            Selector(self.fields.requirements + other.fields.requirements),
        )


class Placement(Struct, frozen=True, cache_hash=True, weakref=True):
    """What a pod demands of a node. Its affinity to other pods is not considered."""

    selector: Selector = Selector()
    # Required node affinity: any one term will do.
    terms: tuple[NodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    # It takes no node that exists, and gets one of its own, made to measure.
    on_fargate: bool = False
    has_local_volume: bool = False

    def also_in(self, terms: tuple[NodeTerm, ...]) -> "Placement":
        """For a pod that must meet one of these too."""
        both = (own & other for own in self.terms or (NodeTerm(),) for other in terms)
        return structs.replace(self, terms=tuple(both))

    def with_volume(self, terms: tuple[NodeTerm, ...]) -> "Placement":
        """These are the volume's node affinity."""
        local = self.has_local_volume or all(
            any(
                each.operator == "In" and each.key.endswith(_DRIVERS_NODE_LABELS)
                for each in term.labels.requirements
            )
            for term in terms
        )
        return structs.replace(self.also_in(terms), has_local_volume=local)

    @property
    def names_its_nodes(self) -> bool:
        """If so, no node that an autoscaler adds is of use to it."""
        return self.has_local_volume or bool(self.node_names() or self.hostnames())

    def admits(self, node: Node) -> bool:
        return (
            not self.on_fargate
            and self.selector.matches(node.labels)
            and (not self.terms or any(term.matches(node) for term in self.terms))
            and self.tolerates(node.taints)
        )

    def tolerates(self, taints: Iterable[Taint]) -> bool:
        return all(any(each.tolerates(taint) for each in self.tolerations) for taint in taints)

    def node_names(self) -> set[str] | None:
        """No other node admits the pod, as with a DaemonSet's. None if it names no nodes."""
        return _allowed_by_any([term.fields for term in self.terms], NAME_FIELD)

    def hostnames(self) -> set[str] | None:
        """The same by `HOSTNAME_LABEL`, which need not be the node's name."""
        selected = _allowed_by_any([self.selector], HOSTNAME_LABEL)
        return selected or _allowed_by_any([term.labels for term in self.terms], HOSTNAME_LABEL)


def _allowed_by_any(selectors: list[Selector], key: str) -> set[str] | None:
    allowed: set[str] = set()
    for selector in selectors:
        if (values := selector.allowed_values(key)) is None:
            return None
        allowed.update(values)
    return allowed if selectors else None
