"""What the updater remembers of a VPA between passes. `record/` stores most of it."""

from collections.abc import Mapping

from msgspec import Struct, field

from updater.progress.growth import Growth
from updater.progress.journal.entry import Journal
from updater.progress.probation.state import Probation
from updater.progress.resizes import NO_RESIZES, Resizes
from updater.progress.savings import Savings
from vpa.model.pod import PodSpec
from vpa.model.reasons import Hold
from vpa.model.reference import Ref
from vpa.model.resources import ResourceList
from vpa.model.state import Bounds, RunningSize, SizeHold

# After this, something that is still not Ready is stuck, and no longer holds up other workloads.
IN_FLIGHT_PASSES = 30


class PendingReplacement(Struct, frozen=True):
    """A pod that has gone, until its replacement has shown how the new size works out."""

    # Empty if we did not evict it.
    uid: str
    owner: Ref | None
    before: PodSpec
    after: PodSpec
    since: float
    was_ready: bool = False
    # Its size had put it out of service.
    was_down: bool = False
    webhook_started: str = ""
    # The new pod's UID, once there is one.
    replacement: str = ""
    age: int = 0
    # Passes without a replacement once one was due, or with one that is unschedulable.
    waited: int = 0


class PendingRollout(Struct, frozen=True):
    """A Deployment's rollout that we have started, or were about to."""

    # Our annotation's value, and the one that it replaces, if any.
    restarted_at: str
    earlier: str
    # The Deployment's generation before the patch.
    generation: int
    # One old pod for all. Its `replacement` is the newest of the new pods.
    awaited: PendingReplacement
    # Why it is to be undone.
    failure: str = ""
    # The patch was answered, or its annotation has been seen.
    confirmed: bool = False
    # Why the latest undo did not get through. Not recorded, since each pass tries again.
    undo_error: str = ""


class Failure(Struct, frozen=True):
    """A replacement that went wrong, with what would show that its cause has ended."""

    hold: Hold
    # The size that was refused, or found no node.
    size: PodSpec | None = None
    # The controller that is short of a pod.
    short: Ref | None = None
    # The UID of the pod that found no node, and whether that was for lack of room.
    stuck: str = ""
    lacked_room: bool = False
    # If the webhook never saw the pod, its latest start before the eviction.
    webhook_started: str = ""


class BackOff(Struct, frozen=True):
    failure: Failure
    until: float
    # For the webhook, if it was the size that failed.
    size_hold: SizeHold | None = None


class LastGood(Struct, frozen=True):
    """The pod that most recently became Ready, even if it is gone by now."""

    owner: Ref | None
    size: PodSpec
    # Not recorded, or each new pod would cost a write.
    created_at: float | None = None


class Rounds(Struct, frozen=True):
    """How often the pods have been taken down for one advice. A round is once for each pod."""

    # The advice's targets, by container.
    targets: Mapping[str, ResourceList]
    last_at: float
    completed: int = 0
    pods_in_this: int = 0
    # The nearest to the targets that a pod was to get, as a sum of shares of them.
    nearest: float = 0


class UpdateState(Struct, frozen=True):
    # The VPA's target, UID and generation, and the template's revision, that all this is about.
    target: Ref | None = None
    uid: str = ""
    generation: int = 0
    revision: int = 0
    # The `since` of the revert that is in force, if there is one.
    reverted_at: int = 0
    # Pods that were created by then are of an earlier template.
    outdated_at: float | None = None
    pending: tuple[PendingReplacement, ...] = ()
    # The UIDs of the pods that are not anyone's replacement, while that matters.
    known: frozenset[str] = frozenset()
    # A replacement has come back sized, or Ready too, and pods have been on their way ever since.
    gets_through: bool = False
    proven: bool = False
    rollout: PendingRollout | None = None
    resizes: Resizes = NO_RESIZES
    back_off: BackOff | None = None
    # Back-offs since a replacement last became Ready.
    failures: int = 0
    last_good: LastGood | None = None
    running: RunningSize | None = None
    journal: Journal = ()
    savings: Savings | None = None
    rounds: Rounds | None = None
    probation: Probation = field(default_factory=Probation)
    # By container.
    growth: Mapping[str, Growth] = {}
    # What follows from those two for the pods' sizes.
    bounds: Bounds = field(default_factory=Bounds)

    @property
    def last_good_is_outdated(self) -> bool:
        created_at = self.last_good.created_at if self.last_good else None
        return self.outdated_at is not None and (created_at or 0) <= self.outdated_at

    @property
    def in_flight(self) -> int:
        awaited = (*self.pending, self.rollout.awaited) if self.rollout else self.pending
        pending = sum(each.was_ready and each.age < IN_FLIGHT_PASSES for each in awaited)
        return pending + self.resizes.restarting(younger_than=IN_FLIGHT_PASSES)

    @property
    def busy(self) -> bool:
        """Whether the next review could come to something else although nothing has changed."""
        waits = self.resizes.under_way or self.resizes.refused or self.resizes.limits_refused
        return bool(self.pending or self.rollout or self.back_off or waits or self.probation.busy)
