"""How large a pod the cluster's nodes can hold."""

from collections.abc import Iterable

from vpa.model.footprint import size_of
from vpa.model.node import Node, Placement, Size
from vpa.model.node_pool import NodePool
from vpa.model.reference import Ref
from vpa.model.workload import Workload


def rooms(
    nodes: Iterable[Node], daemon_sets: Iterable[Workload], placement: Placement, owner: Ref
) -> list[Size]:
    """What each node that admits the pod has left after its DaemonSets, less those outdone."""
    daemons = [
        (each.placement, size_of(each.template))
        for each in daemon_sets
        if each.template and each.ref != owner
    ]
    admitting = [node for node in nodes if placement.admits(node)]
    sizes = {
        node.allocatable - sum((size for where, size in daemons if where.admits(node)), Size())
        # With all of them cordoned, their successors will most likely look the same.
        for node in [node for node in admitting if node.takes_pods] or admitting
    }
    return [
        size for size in sizes if not any(other != size and other.holds(size) for other in sizes)
    ]


def pool_rooms(
    pools: Iterable[NodePool], daemon_sets: Iterable[Workload], placement: Placement
) -> list[Size]:
    """The same for the largest node that each pool may still add."""
    daemons = [(each.placement, size_of(each.template)) for each in daemon_sets if each.template]
    return [
        pool.room - sum((size for where, size in daemons if pool.admits(where)), Size())
        for pool in pools
        if pool.admits(placement)
    ]
