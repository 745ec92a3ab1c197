"""How many nodes each pool needs, at today's requests and at the advised ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import structs

from kubectl_vpa.report.nodes.packing import Amounts, Indexes, Mask, Problem, pack
from kubectl_vpa.report.nodes.records import Constraint, PlacedPod, Pool, PoolNode
from vpa.model.footprint import footprint
from vpa.model.node import HOSTNAME_LABEL, Node, Placement, Size
from vpa.model.pod import PodSpec
from vpa.model.resources import CPU, MEMORY

# By a pod's namespace and name.
Advised = Mapping[tuple[str, str], PodSpec]

_PODS = "pods"
# The kubelet's default, for a node that has yet to report its own.
_MOST_PODS = 110


@dataclass(frozen=True, slots=True)
class Capacity:
    """A number of nodes, and their allocatable added up."""

    nodes: int = 0
    allocatable: Size = field(default_factory=Size)

    def __add__(self, other: "Capacity") -> "Capacity":
        return Capacity(self.nodes + other.nodes, self.allocatable + other.allocatable)


@dataclass(frozen=True, slots=True)
class PoolEstimate:
    """The nodes that a pool has, and those that it needs before and after the advice."""

    pods: int
    advised_pods: int
    now: Capacity
    repacked: Capacity
    advised: Capacity
    # Pods whose advice no node that they may use can hold.
    misfits: int

    @property
    def freed_by_repacking(self) -> int:
        return self.now.nodes - self.repacked.nodes

    @property
    def freed_by_advice(self) -> int:
        """Negative where the advice needs more nodes."""
        return self.repacked.nodes - self.advised.nodes

    @property
    def freed(self) -> int:
        return self.now.nodes - self.advised.nodes


@dataclass(frozen=True, slots=True)
class Estimate:
    """The nodes that the whole cluster needs, by pool."""

    pools: Mapping[Pool, PoolEstimate]
    # How many of the pods that were moved about use each, the commonest first.
    left_out: Mapping[Constraint, int]
    # Pods that are on no node, and so in no pool.
    unplaced: int

    @property
    def total(self) -> PoolEstimate:
        every = self.pools.values()
        return PoolEstimate(
            pods=sum(each.pods for each in every),
            advised_pods=sum(each.advised_pods for each in every),
            now=sum((each.now for each in every), Capacity()),
            repacked=sum((each.repacked for each in every), Capacity()),
            advised=sum((each.advised for each in every), Capacity()),
            misfits=sum(each.misfits for each in every),
        )


def estimate(hosts: Iterable[PoolNode], pods: Iterable[PlacedPod], advised: Advised) -> Estimate:
    """A pod stays in its pool, and one that is not in `advised` keeps its size."""
    hosts_in: defaultdict[Pool, list[PoolNode]] = defaultdict(list)
    pods_in: defaultdict[Pool | None, list[PlacedPod]] = defaultdict(list)
    pool_of = {}
    for host in sorted(hosts, key=lambda each: each.name):
        hosts_in[host.pool].append(host)
        pool_of[host.name] = host.pool
    staying = (each for each in pods if not (each.pod.finished or each.pod.deleting))
    for placed in sorted(staying, key=lambda each: (each.namespace, each.name)):
        pods_in[pool_of.get(placed.node)].append(placed)
    unplaced = pods_in.pop(None, [])
    movable = (each for every in pods_in.values() for each in every if _movable(each))
    used = Counter(constraint for each in movable for constraint in each.constraints)
    pools = {pool: _outcome(hosts_in[pool], pods_in[pool], advised) for pool in sorted(hosts_in)}
    return Estimate(pools, dict(used.most_common()), len(unplaced))


def _outcome(hosts: list[PoolNode], pods: list[PlacedPod], advised: Advised) -> PoolEstimate:
    numbers = {host.name: number for number, host in enumerate(hosts)}
    homes = np.array([numbers[each.node] for each in pods], dtype=np.intp)
    moves = np.array([_movable(each) for each in pods], dtype=bool)
    placements: dict[Placement, int] = {}
    rules = [placements.setdefault(t.pod.placement, len(placements)) for t in pods if _movable(t)]
    admits = _admits(list(placements), [host.node for host in hosts])
    copy_admits = _admits(list(placements), [_copy_of(host.node) for host in hosts])
    today = [each.pod.spec for each in pods]
    resources = _resources(hosts, today)
    allocatable = np.array([_allocatable(host, resources) for host in hosts], dtype=float)
    kept = _kept(hosts, pods)

    def problem(specs: list[PodSpec]) -> Problem:
        demands, rooms = _demands(specs, resources), allocatable.copy()
        np.subtract.at(rooms, homes[~moves], demands[~moves])
        rows = np.array(rules, dtype=np.intp)
        return Problem(rooms.clip(0), kept, demands[moves], homes[moves], rows, admits, copy_admits)

    def capacity(nodes: Iterable[int] | Indexes) -> Capacity:
        return sum((Capacity(1, hosts[each].node.allocatable) for each in nodes), Capacity())

    wanted = [advised.get((each.namespace, each.name), each.pod.spec) for each in pods]
    repacked = pack(problem(today), homes[moves])
    resized = repacked if wanted == today else pack(problem(wanted), repacked.places)
    return PoolEstimate(
        pods=len(pods),
        advised_pods=sum((each.namespace, each.name) in advised for each in pods),
        now=capacity(range(len(hosts))),
        repacked=capacity(repacked.nodes),
        advised=capacity(resized.nodes),
        misfits=resized.misfits,
    )


def _movable(placed: PlacedPod) -> bool:
    """The others come and go with their node."""
    return not (placed.daemon or placed.static)


def _kept(hosts: list[PoolNode], pods: list[PlacedPod]) -> Mask:
    """The control plane, and nodes with a static pod that is not simply part of every node."""
    nodes_with: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for each in pods:
        if each.static:
            nodes_with[each.namespace, each.name.removesuffix(f"-{each.node}")].add(each.node)
    special = set().union(*(n for n in nodes_with.values() if len(n) < max(2, len(hosts))))
    return np.array([host.control_plane or host.name in special for host in hosts])


def _resources(hosts: list[PoolNode], specs: list[PodSpec]) -> list[str]:
    """GPUs and the like count too, unless no node lists them and something else hands them out."""
    asked = {name for spec in specs for each in spec.containers for name in each.resources.requests}
    offered = {name for host in hosts for name in host.allocatable}
    return [_PODS, CPU, MEMORY, *sorted(asked & offered - {_PODS, CPU, MEMORY})]


def _allocatable(host: PoolNode, resources: list[str]) -> list[int]:
    return [host.allocatable.get(name, _MOST_PODS if name == _PODS else 0) for name in resources]


def _demands(specs: list[PodSpec], resources: list[str]) -> Amounts:
    # Replicas share one record.
    distinct = {id(spec): spec for spec in specs}
    rows = {
        key: [1 if name == _PODS else footprint(spec, name) for name in resources]
        for key, spec in distinct.items()
    }
    return np.array([rows[id(spec)] for spec in specs], dtype=float).reshape(-1, len(resources))


def _copy_of(node: Node) -> Node:
    return structs.replace(node, name="", labels={**node.labels, HOSTNAME_LABEL: ""})


def _admits(placements: Sequence[Placement], nodes: Sequence[Node]) -> Mask:
    """Nodes that look the same to a placement are asked once."""
    admits = np.zeros((len(placements), len(nodes)), dtype=bool)
    looks: dict[tuple[frozenset[str], bool], tuple[list[Node], list[int]]] = {}
    for row, placement in enumerate(placements):
        selectors = (placement.selector, *(term.labels for term in placement.terms))
        keys = frozenset(each.key for selector in selectors for each in selector.requirements)
        view = keys, any(term.fields.requirements for term in placement.terms)
        if view not in looks:
            looks[view] = _alike(nodes, *view)
        samples, sample_of = looks[view]
        admits[row] = np.array([placement.admits(node) for node in samples])[sample_of]
    return admits


def _alike(
    nodes: Sequence[Node], keys: frozenset[str], by_name: bool
) -> tuple[list[Node], list[int]]:
    """One node of each look, and for every node the place of its look among those."""
    looks = [(by_name and node.name, node.taints, *map(node.labels.get, keys)) for node in nodes]
    samples = dict(zip(looks, nodes, strict=True))
    places = {look: place for place, look in enumerate(samples)}
    return list(samples.values()), [places[look] for look in looks]
