"""What a guard can see."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from vpa.model.autoscaler import Autoscaler, Boost
from vpa.model.guards.ledger import Ledger
from vpa.model.horizontal import HorizontalAutoscaler
from vpa.model.limit_range import LimitRange
from vpa.model.node import Node, Placement, Size
from vpa.model.originals import Originals
from vpa.model.override import Override
from vpa.model.ownership import Directory
from vpa.model.pin import Pin
from vpa.model.pod import Container, PodSpec
from vpa.model.quantity import Quantity
from vpa.model.quota import Quota
from vpa.model.reference import Ref
from vpa.model.resizability import Booking, ResizeSupport
from vpa.model.settings import Settings
from vpa.model.sizing import Bound, Restriction, Sizing, size_pod
from vpa.model.state import Bounds, ClassAdvice, StateRecord


class ClusterView(Protocol):
    """The objects around a pod that bear on its size."""

    @property
    def directory(self) -> Directory: ...

    @property
    def resize_support(self) -> ResizeSupport: ...

    def limit_range(self, namespace: str) -> LimitRange: ...

    def quotas(self, namespace: str) -> list[Quota]: ...

    def ledger(self, namespace: str) -> Ledger:
        """Only of a namespace that has quotas."""

    def horizontal_autoscalers(self, target: Ref) -> list[HorizontalAutoscaler]: ...

    def record(self, vpa: Autoscaler) -> StateRecord:
        """An empty one if it has none."""

    def node_classes(self, vpa: Autoscaler) -> list[ClassAdvice]:
        """This looks at every record."""

    def override(self, vpa: Autoscaler) -> Override | None: ...

    def nodes(self) -> Iterable[Node]: ...

    def node(self, name: str) -> Node | None: ...

    @property
    def knows_volumes(self) -> bool: ...

    def with_volumes(
        self, placement: Placement, namespace: str, claims: Sequence[str]
    ) -> Placement:
        """Narrowed to the nodes that can reach the volumes of these claims."""

    def tied_nodes(self, placement: Placement) -> Sequence[Node] | None:
        """The only nodes that may admit such a pod; None if it is not tied to particular ones."""

    def addable_rooms(self, placement: Placement) -> Sequence[Size]:
        """The same as `rooms`, of nodes that an autoscaler could add."""

    def rooms(self, placement: Placement, owner: Ref) -> Sequence[Size]:
        """What the nodes that such a pod may run on have for it when empty but for DaemonSets."""


@dataclass(frozen=True, slots=True)
class SizingRequest:
    """A pod to be sized, with all that the size depends on."""

    vpa: Autoscaler
    settings: Settings
    spec: PodSpec
    placement: Placement
    # The pod's owners, nearest first.
    chain: list[Ref]
    view: ClusterView
    now: float
    # True for a running pod that keeps its place, false for a pod that has yet to be created.
    in_place: bool = False
    # Containers whose CPU is boosted, and stays.
    boosted: Sequence[str] = ()
    booking: Booking | None = None
    # Of a running pod: what its limits are worked out from, and what a quota counts it as.
    originals: Originals | None = None
    charged: Sequence[PodSpec] = ()
    # Of a pod that exists, whether or not it keeps its place. Its bounds may not be recorded yet.
    template: PodSpec | None = None
    unrecorded_bounds: Bounds | None = None
    # Its containers whose last run ended in an OOM kill.
    killed: Sequence[str] = ()
    # No other new pod has been let below a floor that is for all but the first.
    first: bool = True
    # It is well, and stays below the floor of a rollback that has yet to blame the size.
    spared: bool = False
    # The VPA and the settings are then those of `in_effect`.
    pin: Pin | None = None

    @property
    def exists(self) -> bool:
        return self.unrecorded_bounds is not None

    @property
    def bounds(self) -> Bounds:
        return self.unrecorded_bounds or self.view.record(self.vpa).bounds

    def own_limit(self, container: Container, resource: str) -> Quantity | None:
        """The limit that it has, or its template's if that is higher."""
        stated = self.template and self.template.container(container.name)
        limits = (each.resources.limits.get(resource) for each in (container, stated) if each)
        return max(filter(None, limits), default=None)

    @property
    def ranges(self) -> LimitRange:
        return self.view.limit_range(self.vpa.namespace)

    def size(
        self,
        restrictions: Sequence[Restriction],
        bound: Bound = "target",
        *,
        boosts: Mapping[str, Boost] | None = None,
        max_boost: Quantity | None = None,
    ) -> Sizing:
        """What this reads of a new pod must be among the webhook's `GuardedPod.inputs`."""
        return size_pod(
            self.spec,
            self.vpa,
            self.ranges,
            bound=bound,
            settings=self.settings,
            restrictions=restrictions,
            boosts=boosts,
            max_boost=max_boost,
            keep_cpu_of=self.boosted,
            originals=self.pin.size if self.pin else self.originals,
            pinned=self.pin is not None and not self.in_place,
        )
