"""What the rules and the guards look at, and what they choose."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from updater.budget import Group
from updater.flags import Flags
from updater.in_place import Resize
from updater.priority import Cause, Priority
from updater.rollout import Rollout
from updater.room import Room
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.footprint import as_created
from vpa.model.guards import ClusterView
from vpa.model.limit_range import LimitRange
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Hold
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES, readable
from vpa.model.settings import Settings
from vpa.model.sizing import Restriction, Sizing
from vpa.model.unconfirmed import Unconfirmed


@dataclass(frozen=True, slots=True)
class Candidate:
    pod: Pod
    # What it would get in place.
    sizing: Sizing
    priority: Priority
    cause: Cause
    # The containers whose startup boost is to go.
    unboosts: Sequence[str] = ()
    # What is to take the place of its pending resize, if that is all that it needs.
    revision: Resize | None = None

    @property
    def urgent(self) -> bool:
        return self.cause in (Cause.STARVED, Cause.NOT_ENFORCED, Cause.UNSCHEDULABLE)

    @property
    def in_place_only(self) -> bool:
        return self.cause is Cause.BOOST_OVER or self.revision is not None

    @property
    def undoes_our_own(self) -> bool:
        """It needs neither fresh advice nor a window for disruptions."""
        return self.cause in (Cause.BOOST_OVER, Cause.UNSCHEDULABLE, Cause.PARTLY_REFUSED)

    @property
    def down(self) -> bool:
        """Its size has put it out of service already, so replacing it costs nothing."""
        return self.urgent and not self.pod.ready

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest first: starved pods, then those that grow, then the largest change."""
        return not self.urgent, not self.priority.grows, -self.priority.diff


class Action(StrEnum):
    EVICT = "evict"
    RESIZE = "resize"


@dataclass(frozen=True, slots=True)
class Move:
    candidate: Candidate
    # The pod afterwards, or its replacement as the webhook will size it, and what limits that.
    after: PodSpec
    held: list[Restriction]
    # None for an eviction.
    resize: Resize | None = None

    @property
    def pod(self) -> Pod:
        return self.candidate.pod

    @property
    def action(self) -> Action:
        return Action.RESIZE if self.resize else Action.EVICT

    @property
    def disrupts(self) -> bool:
        return self.resize is None or self.resize.restarts

    @property
    def summary(self) -> str:
        changes = [
            f"{old.name} {name} {readable(name, had)} -> {readable(name, gets)}"
            for old in self.pod.actual.lasting
            if (new := self.after.container(old.name))
            for name in RESOURCES
            if (had := old.resources.requests.get(name))
            != (gets := new.resources.requests.get(name))
        ]
        listed = ", ".join(changes) or "same requests"
        return f"pod {self.pod.name} ({listed}) because {self.candidate.cause}"


@dataclass(slots=True)
class Fleet:
    """What all VPAs share in one pass."""

    flags: Flags
    now: float
    monotonic: float
    view: ClusterView
    room: Room
    # What is not done by then waits for the next pass, which sees the cluster as it is by then.
    deadline: float
    unconfirmed: Callable[[Pod], Unconfirmed]
    can_resize: bool = True
    # Why the webhook's Lease is not fresh; why it would not size a pod although the Lease is.
    lease_problem: str = ""
    webhook_problem: str = ""
    in_flight: int = 0
    most_in_flight: int = 0
    # Resizes under way that restart a container, by namespace.
    restarting: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class Scene:
    """One VPA in one pass."""

    vpa: Autoscaler
    settings: Settings
    fleet: Fleet
    rollout: Rollout
    # All of its pods that have not finished, also unscheduled and terminating ones.
    pods: list[Pod]
    groups: dict[Ref | None, Group]
    # How the webhook would size a pod's replacement.
    predict: Callable[[Pod], Sizing]
    candidates: list[Candidate] = field(default_factory=list)
    # What keeps pods from their target, whether or not they are to be updated.
    held: list[Restriction] = field(default_factory=list)
    # By UID, the pods that are neither candidates nor up to date.
    unsettled: dict[str, Hold] = field(default_factory=dict)

    @property
    def updating(self) -> bool:
        return self.vpa.mode is not Mode.OFF and not self.settings.paused

    @property
    def resizing(self) -> bool:
        """Whether its running pods are resized to their advice."""
        gated = self.vpa.mode is Mode.IN_PLACE and not self.fleet.flags.feature_gates.in_place
        return self.updating and self.vpa.mode.resizes and not gated

    @property
    def ranges(self) -> LimitRange:
        return self.fleet.view.limit_range(self.vpa.namespace)

    def template_of(self, pod: Pod) -> PodSpec | None:
        return template_of(pod, self.fleet.view)


def template_of(pod: Pod, view: ClusterView) -> PodSpec | None:
    """Its controller's, with the API server's defaults."""
    owner = view.directory.workload(pod.owner) if pod.owner else None
    if owner is None or owner.template is None:
        return None
    return as_created(owner.template, view.limit_range(pod.namespace))
