"""VerticalPodAutoscalerStates, the records of what must outlive a process."""

import math
from collections.abc import Mapping

from msgspec import Struct

from vpa.model.horizontal import TotalDemandAdvice
from vpa.model.node import NodeClass
from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.resources import ResourceList, Resources
from vpa.model.status import Recommendation


class SizeHold(Struct, frozen=True, gc=False):
    """The most that new pods may request, after a larger size has failed."""

    reason: Reason
    # By container.
    at_most: Mapping[str, ResourceList]
    since: float
    # The `revision` of the template that it is for; 0 for any.
    revision: int = 0


class Floor(Struct, frozen=True, gc=False):
    """The least that pods get, by what the updater has seen of them."""

    # The guard that asks for it, and what the VPA's status says when it holds a request back.
    guard: str
    reason: Reason
    message: str
    # By container.
    at_least: Mapping[str, Resources]
    until: float = math.inf
    # A new pod may have less.
    in_place_only: bool = False
    # It is for new pods only, and one of them may have less.
    but_first: bool = False


class Bounds(Struct, frozen=True, gc=False):
    """What the updater has learned of a workload's sizes."""

    floors: tuple[Floor, ...] = ()
    # By container: the memory limit from which usage has only followed its limit upward.
    grown_from: Mapping[str, Quantity] = {}
    # The UIDs of the pods that a rollback leaves as they are. They are not recorded.
    spared: frozenset[str] = frozenset()


class RunningSize(Struct, frozen=True, gc=False):
    """What a workload's pods have, and what their templates state. Each is by container."""

    size: Mapping[str, Resources]
    # Several in mid-rollout.
    templates: tuple[Mapping[str, Resources], ...]
    # A revert gave it, which overrules a VPA that is switched off.
    reverted: bool = False


class ClassAdvice(Struct, frozen=True, gc=False):
    """What the record of a VPA's class of nodes has in place of a status."""

    vpa: str
    nodes: NodeClass
    # Empty while it has too little history.
    advice: Mapping[str, Recommendation]
    recommender: str = "default"
    history_begins: float | None = None


class RecommenderRecord(Struct, frozen=True, gc=False):
    """The recommender's part of a VerticalPodAutoscalerState."""

    namespace: str
    name: str
    bytes_by_container: Mapping[str, int]
    node_class: ClassAdvice | None = None
    total_demand: TotalDemandAdvice | None = None


class StateRecord(Struct, frozen=True, gc=False):
    """One VerticalPodAutoscalerState. It has the name of its VPA."""

    namespace: str
    name: str
    size_hold: SizeHold | None = None
    # `status.updater` as JSON with sorted keys. It is often compared, and seldom read.
    # A program that only sizes pods keeps at most a digest.
    updater: bytes = b""
    bounds: Bounds = Bounds()
    # By container, the most memory that any replica has used in the recommender's window.
    memory_peaks: Mapping[str, Quantity] = {}
    running: RunningSize | None = None
    node_class: ClassAdvice | None = None
    total_demand: TotalDemandAdvice | None = None
