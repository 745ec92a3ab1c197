"""What the updater remembers of a VPA between passes: what it did, and how that turned out.

Waiting is counted in passes, so that it keeps step with `--updater-interval`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from updater.in_place import asks_less, requests_of
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards.size_hold import hold_at
from vpa.model.pod import UPDATES_ANNOTATION, Pod, PodSpec, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.reference import Ref
from vpa.model.status import APPLIED, SIZE_HELD, Condition
from vpa.model.times import HOUR
from vpa.model.workload import Workload

# Long enough for a cluster autoscaler to add a node.
PATIENCE_PASSES = 10
# After this, something that is still not Ready is stuck, and no longer holds up other workloads.
IN_FLIGHT_PASSES = 30
FIRST_BACK_OFF_PASSES = 120
_LONGEST_BACK_OFF_PASSES = 1440
_FAILURES = (Reason.NO_EFFECT, Reason.REFUSED, Reason.UNSCHEDULABLE)
_WAY_OUT = "backing off; editing the VPA's spec ends that"


@dataclass(slots=True)
class Trial:
    """A pod that has gone, until its replacement has shown how the new size works out."""

    uid: str
    owner: Ref | None
    before: PodSpec
    after: PodSpec
    was_ready: bool
    replacement: str = ""
    age: int = 0
    # Passes without a replacement once the pod was gone, or with one that is unschedulable.
    waited: int = 0


@dataclass(slots=True)
class Resizing:
    seen_at: float
    # None if someone else asked for it.
    after: PodSpec | None = None
    restarts: bool = False
    summary: str = ""
    age: int = 0


@dataclass(slots=True)
class BackOff:
    hold: Hold
    passes_left: int
    # For the webhook, if it was the size that failed.
    size_hold: Condition | None = None


@dataclass(slots=True)
class Rollout:
    generation: int
    trials: list[Trial] = field(default_factory=list)
    # A replacement has come back well since there was last nothing to do.
    proven: bool = False
    back_off: BackOff | None = None
    failures: int = 0
    # Passes for which it has wanted to grow.
    waited: int = 0
    # All by pod UID.
    known: set[str] = field(default_factory=set)
    resizing: dict[str, Resizing] = field(default_factory=dict)
    refused: dict[str, tuple[PodSpec, Hold]] = field(default_factory=dict)

    @classmethod
    def resume(cls, vpa: Autoscaler) -> "Rollout":
        """A restart is no reason to try a failed size again."""
        rollout = cls(vpa.generation)
        said = vpa.status.condition(APPLIED)
        if said and said.reason in _FAILURES and said.message.endswith(_WAY_OUT):
            hold = Hold(Reason(said.reason), said.message.partition("; ")[2])
            rollout.back_off = BackOff(hold, FIRST_BACK_OFF_PASSES, vpa.status.condition(SIZE_HELD))
        return rollout

    @property
    def in_flight(self) -> int:
        trials = sum(each.was_ready and each.age < IN_FLIGHT_PASSES for each in self.trials)
        return trials + self.restarting

    @property
    def restarting(self) -> int:
        return sum(each.restarts and each.age < IN_FLIGHT_PASSES for each in self.resizing.values())

    def resize_state(self, pod: Pod) -> ResizeState | None:
        """Between our request and the node's first answer, the pod itself shows nothing."""
        return pod.resize or (ResizeState.IN_PROGRESS if pod.uid in self.resizing else None)

    def start_trial(self, pod: Pod, after: PodSpec, pods: list[Pod]) -> None:
        self.known |= {each.uid for each in pods}
        self.trials = [each for each in self.trials if each.replacement != pod.uid]
        self.trials.append(Trial(pod.uid, pod.owner, pod.actual, after, pod.ready))
        self.resizing.pop(pod.uid, None)

    def review_resizes(self, pods: list[Pod], *, monotonic: float) -> list[tuple[Pod, str]]:
        """Gives the resizes of ours that the nodes have now carried out, each with its summary."""
        done, still = [], {}
        for pod in pods:
            resizing = self.resizing.get(pod.uid) or (Resizing(monotonic) if pod.resize else None)
            if resizing is None:
                continue
            resizing.age += 1
            if pod.resize:
                still[pod.uid] = resizing
            elif resizing.after is None:
                continue
            elif requests_of(pod.actual) == requests_of(resizing.after) and (
                pod.ready or not resizing.restarts or resizing.age >= IN_FLIGHT_PASSES
            ):
                done.append((pod, resizing.summary))
            elif monotonic - resizing.seen_at <= 2 * HOUR:  # Else someone has undone it.
                still[pod.uid] = resizing
        self.resizing = still
        if self.refused:
            self.refused = {p.uid: self.refused[p.uid] for p in pods if p.uid in self.refused}
        return done

    def review_trials(
        self,
        vpa: Autoscaler,
        pods: list[Pod],
        workload: Callable[[Ref], Workload | None],
        unsized: Callable[[Pod], bool],
    ) -> None:
        """`unsized` says whether a new pod is far from what the webhook should have made of it."""
        new = [pod for pod in pods if pod.uid not in self.known and not pod.deleting]
        self._count_down(vpa, new, unsized)
        self.known = {pod.uid for pod in pods} if self.trials or self.back_off else set()
        by_uid = {pod.uid: pod for pod in pods}
        still = []
        for trial in self.trials:
            trial.age += 1
            if not trial.replacement and new:
                trial.replacement = (arrived := new.pop()).uid
                trial.waited = 0
                if _missed(trial, arrived, unsized):
                    message = f"pod {arrived.name} came back without the advised size, so the"
                    self._fail(Reason.NO_EFFECT, f"{message} webhook skips it or is overruled")
                    continue
            if trial.replacement:
                is_open = self._follow(trial, by_uid.get(trial.replacement))
            else:
                owner = workload(trial.owner) if trial.owner else None
                is_open = self._await(trial, owner, pods, gone=trial.uid not in by_uid)
            if is_open:
                still.append(trial)
        self.trials = still

    def adopt(self, pod: Pod, good: PodSpec, pods: list[Pod]) -> None:
        """Follow a pod that the webhook made larger when it was created for some other reason."""
        followed = any(each.replacement == pod.uid for each in self.trials)
        if not (followed or self.back_off) and asks_less(good, pod.spec):
            self.known |= {each.uid for each in pods}
            self.trials.append(Trial("", pod.owner, good, pod.spec, False, replacement=pod.uid))

    def _count_down(self, vpa: Autoscaler, new: list[Pod], unsized: Callable[[Pod], bool]) -> None:
        edited, self.generation = vpa.generation != self.generation, vpa.generation
        if back_off := self.back_off:
            back_off.passes_left -= 1
            mended = (
                back_off.hold.reason is Reason.NO_EFFECT
                and bool(self.known)
                and any(UPDATES_ANNOTATION in pod.annotations and not unsized(pod) for pod in new)
            )
            if edited or mended or back_off.passes_left <= 0:
                self.back_off = None

    def _follow(self, trial: Trial, pod: Pod | None) -> bool:
        if pod is None or pod.deleting or pod.finished:
            return False
        # One that replaces a broken pod need not be Ready to show that the size gets through.
        if pod.ready or (not trial.was_ready and not pod.pending):
            if trial.uid and not self.back_off:
                self.proven, self.failures = True, 0
            return False
        trial.waited += pod.unschedulable
        if trial.waited >= PATIENCE_PASSES and asks_less(trial.before, pod.spec):
            message = f"pod {pod.name} found no node with room for its new size"
            self._fail(Reason.UNSCHEDULABLE, message, good=trial.before)
            return False
        return True

    def _await(self, trial: Trial, owner: Workload | None, pods: list[Pod], *, gone: bool) -> bool:
        others = [p for p in pods if p.owner == trial.owner and not (p.deleting or p.finished)]
        trial.waited += gone
        if gone and (len(others) >= owner.desired if owner else trial.waited >= PATIENCE_PASSES):
            return False  # It was scaled down or deleted, and nothing will come.
        failure = owner.failure if owner and trial.age > 1 else ""
        if failure or (trial.waited >= PATIENCE_PASSES and asks_less(trial.before, trial.after)):
            message = f"the replacement was not created ({failure or 'see its controller'})"
            self._fail(Reason.REFUSED, message, good=trial.before)
            return False
        return True

    def _fail(self, reason: Reason, message: str, good: PodSpec | None = None) -> None:
        self.proven = False
        if self.back_off and (self.back_off.size_hold or not good):
            self.back_off.hold = Hold(reason, f"{message}; {_WAY_OUT}")
            return
        passes = min(FIRST_BACK_OFF_PASSES * 2**self.failures, _LONGEST_BACK_OFF_PASSES)
        self.failures += 1
        size_hold = hold_at(good, reason) if good else None
        self.back_off = BackOff(Hold(reason, f"{message}; {_WAY_OUT}"), passes, size_hold)


def _missed(trial: Trial, pod: Pod, unsized: Callable[[Pod], bool]) -> bool:
    has = requests_of(pod.spec)
    if has == requests_of(trial.after):
        return False
    # A boost can happen to land on the old value, and says that the webhook was there.
    return (has == requests_of(trial.before) and not pod.boosted) or unsized(pod)
