"""What all workloads share in one pass."""

from dataclasses import dataclass
from typing import NamedTuple

from updater.flags import Flags
from updater.snapshot.nodes import Nodes
from vpa.model.guards import ClusterView


class WebhookHealth(NamedTuple):
    # Why its Lease is not fresh; why it would not size a pod although the Lease is.
    lease_problem: str = ""
    problem: str = ""
    # When a replica last started, if that is known.
    started: str = ""


@dataclass(frozen=True, slots=True)
class ClusterSnapshot:
    flags: Flags
    now: float
    monotonic: float
    # The live caches, from which each workload's snapshot takes what it needs.
    view: ClusterView
    nodes: Nodes
    webhook: WebhookHealth
