"""A pod that is due for an update, and what can be done to it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar

from msgspec.structs import replace

from updater.plan.causes import Cause
from updater.plan.in_place.patch import ResizePatch
from updater.progress.resizes import PendingResize
from updater.progress.state import PendingReplacement, PendingRollout, UpdateState
from updater.snapshot.priority import Priority
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.comparison import lowered_memory_limits, same_size
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Hold
from vpa.model.resources import RESOURCES, readable
from vpa.model.sizing import Restriction, Sizing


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
    revision: ResizePatch | None = None
    # Why only a new pod can get that size, although its mode resizes.
    obstacle: Hold | None = None

    @property
    def urgent(self) -> bool:
        harmed = self.cause in (Cause.HARMED, Cause.NOT_CURED)
        return harmed or self.cause in (Cause.STARVED, Cause.NOT_ENFORCED, Cause.UNSCHEDULABLE)

    @property
    def rolls_back(self) -> bool:
        return self.cause in (Cause.HARMED, Cause.NOT_CURED, Cause.FAILED_SIZE)

    @property
    def is_for_limits_too(self) -> bool:
        """Otherwise only a change of requests is worth a new pod."""
        return self.cause in (Cause.BELOW_FLOOR, Cause.REVERT)

    @property
    def in_place_only(self) -> bool:
        return self.cause is Cause.BOOST_OVER or self.revision is not None

    @property
    def undoes_our_own(self) -> bool:
        """It needs neither fresh advice nor a window for disruptions."""
        undoing = Cause.BOOST_OVER, Cause.UNSCHEDULABLE, Cause.PARTLY_REFUSED
        return self.rolls_back or self.cause in undoing

    @property
    def down(self) -> bool:
        """Its size has put it out of service already, so replacing it costs nothing."""
        return self.urgent and not self.pod.ready

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest first: starved pods, then those that grow, then the largest change."""
        return not self.urgent, not self.priority.grows, -self.priority.diff


@dataclass(frozen=True, slots=True)
class Action(ABC):
    verb: ClassVar[str]
    candidate: Candidate
    # The pod afterwards, or its replacement as the webhook will size it, and what limits that.
    after: PodSpec
    held: list[Restriction]

    @property
    def pod(self) -> Pod:
        return self.candidate.pod

    @property
    def pods(self) -> Sequence[Pod]:
        """All that it changes or replaces."""
        return (self.pod,)

    @property
    def displaced(self) -> Pod:
        """The pod whose room, on its node and in a quota, the new size can count on."""
        return self.pod

    @property
    def disrupts(self) -> bool:
        return True

    @abstractmethod
    def applied_to(self, state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
        """What is to be followed once this is done."""

    @property
    def summary(self) -> str:
        changes = [
            f"{old.name} {name}{side} {readable(name, had)} -> {readable(name, gets)}"
            for old in self.pod.actual.lasting
            if (new := self.after.container(old.name))
            for side, before, after in (
                ("", old.resources.requests, new.resources.requests),
                (" limit", old.resources.limits, new.resources.limits),
            )
            for name in RESOURCES
            if (had := before.get(name)) != (gets := after.get(name))
        ]
        listed = ", ".join(changes) or "same requests"
        return f"pod {self.pod.name} ({listed}) because {self.candidate.cause}"


@dataclass(frozen=True, slots=True)
class Replace(Action):
    """The size comes with a new pod, from the webhook."""


@dataclass(frozen=True, slots=True)
class Evict(Replace):
    verb = "evict"
    # Why not a rollout, although the settings ask for one.
    no_rollout: str = ""

    def explained(self, hold: Hold) -> Hold:
        if not self.no_rollout:
            return hold
        return Hold(hold.reason, f"{hold.message}; no rollout is tried since {self.no_rollout}")

    def applied_to(self, state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
        pod, cluster = self.pod, workload.cluster
        # If it is a replacement itself, its own size has never been shown to work.
        before = next((p.before for p in state.pending if p.replacement == pod.uid), pod.actual)
        facts = cluster.now, pod.ready, self.candidate.down, cluster.webhook.started
        awaited = PendingReplacement(pod.uid, pod.owner, before, self.after, *facts)
        resizing = {uid: each for uid, each in state.resizes.under_way.items() if uid != pod.uid}
        return replace(
            state,
            pending=(*(each for each in state.pending if each.replacement != pod.uid), awaited),
            known=state.known or frozenset(each.uid for each in workload.pods),
            resizes=replace(state.resizes, under_way=resizing),
        )


@dataclass(frozen=True, slots=True)
class Rollout(Replace):
    """Of the candidate's whole Deployment. Each old pod goes once a new one is available."""

    verb = "rollout"
    replicas: Sequence[Pod]
    # The API server has said that the patch is stored.
    answered: bool = False

    @property
    def pods(self) -> Sequence[Pod]:
        return self.replicas

    @property
    def displaced(self) -> Pod:
        """The old pod keeps its room meanwhile."""
        return replace(self.pod, node="", spec=PodSpec(), actual=PodSpec())

    def applied_to(self, state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
        pod, cluster, deployment = self.pod, workload.cluster, workload.deployment
        assert deployment
        facts = cluster.now, pod.ready, self.candidate.down, cluster.webhook.started
        awaited = PendingReplacement(pod.uid, pod.owner, pod.actual, self.after, *facts)
        # Finer than seconds, since the same value again would start nothing.
        stamp = datetime.fromtimestamp(cluster.now, UTC).isoformat(timespec="milliseconds")
        rollout = PendingRollout(stamp, deployment.restarted_at, deployment.generation, awaited)
        return replace(state, rollout=replace(rollout, confirmed=self.answered))


@dataclass(frozen=True, slots=True)
class Resize(Action):
    verb = "resize"
    patch: ResizePatch

    @property
    def disrupts(self) -> bool:
        return self.patch.restarts

    def applied_to(self, state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
        pod, after = self.pod, self.after
        awaited = PendingResize(
            workload.cluster.monotonic,
            after,
            self.disrupts,
            "" if pod.resize and same_size(after, pod.actual) else self.summary,
            self.patch.omission,
            lowers_limit=bool(lowered_memory_limits(after, pod.actual)) and not self.disrupts,
            unboosts=bool(self.candidate.unboosts) or state.resizes.removes_a_boost(pod),
            replaces=None if same_size(after, pod.spec) else pod.spec,
        )
        return replace(state, resizes=state.resizes.started(pod, awaited))
