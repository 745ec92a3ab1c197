"""What the updater remembers of a VPA between passes: what it did, and how that turned out.

Waiting is counted in passes, so that it keeps step with `--updater-interval`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from updater.in_place import asks_less, requests_of
from updater.resizes import Resizes
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards.size_hold import hold_at
from vpa.model.pod import OBSERVED_ANNOTATION, UPDATES_ANNOTATION, Pod, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.model.reference import Ref
from vpa.model.resources import CPU
from vpa.model.status import APPLIED, SIZE_HELD, Condition
from vpa.model.workload import Workload

# Long enough for a cluster autoscaler to add a node.
PATIENCE_PASSES = 10
# After this, something that is still not Ready is stuck, and no longer holds up other workloads.
IN_FLIGHT_PASSES = 30
FIRST_BACK_OFF_PASSES = 120
_LONGEST_BACK_OFF_PASSES = 1440
_FAILURES = (Reason.NO_EFFECT, Reason.REFUSED, Reason.UNSCHEDULABLE)
_WAY_OUT = "backing off; editing the VPA's spec ends that"

# Whether a new pod is far from what the webhook should have made of it.
Unsized = Callable[[Pod], bool]


@dataclass(slots=True)
class Trial:
    """A pod that has gone, until its replacement has shown how the new size works out."""

    # Empty if we did not evict it.
    uid: str
    owner: Ref | None
    before: PodSpec
    after: PodSpec
    was_ready: bool = False
    # Its size had put it out of service.
    was_down: bool = False
    webhook_start: str = ""
    replacement: str = ""
    age: int = 0
    # Passes without a replacement once one was due, or with one that is unschedulable.
    waited: int = 0


@dataclass(slots=True)
class BackOff:
    hold: Hold
    passes_left: int
    # For the webhook, if it was the size that failed.
    size_hold: Condition | None = None
    # If the webhook never saw the pod, which start of it was the latest at the eviction.
    webhook_start: str | None = None


@dataclass(slots=True)
class Rollout:
    generation: int
    trials: list[Trial] = field(default_factory=list)
    resizes: Resizes = field(default_factory=Resizes)
    # A replacement has come back sized, or Ready too, and pods have been on their way ever since.
    gets_through: bool = False
    proven: bool = False
    back_off: BackOff | None = None
    failures: int = 0
    # Passes for which it has wanted to grow.
    waited: int = 0
    # The pod that most recently became Ready, even if it is gone by now.
    last_good: Pod | None = None
    # The UIDs of the pods that are not anyone's replacement.
    known: set[str] = field(default_factory=set)
    webhook_start: str = ""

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
        return trials + self.resizes.restarting(younger_than=IN_FLIGHT_PASSES)

    def notice_webhook(self, start: str) -> None:
        """A webhook that has started since it missed a pod was most likely down at the time."""
        self.webhook_start = start
        if self.back_off and self.back_off.webhook_start not in (None, start):
            self.back_off = None

    def start_trial(self, pod: Pod, after: PodSpec, pods: list[Pod], *, down: bool) -> None:
        self.known |= {each.uid for each in pods}
        trial = Trial(pod.uid, pod.owner, pod.actual, after, pod.ready, down, self.webhook_start)
        for earlier in [each for each in self.trials if each.replacement == pod.uid]:
            trial.before = earlier.before  # This pod's own size has never been shown to work.
            self.trials.remove(earlier)
        self.trials.append(trial)
        self.resizes.under_way.pop(pod.uid, None)

    def review(
        self,
        vpa: Autoscaler,
        pods: list[Pod],
        workload: Callable[[Ref], Workload | None],
        unsized: Unsized,
    ) -> None:
        if not self.trials:
            self.proven = self.gets_through = False
        edited, self.generation = vpa.generation != self.generation, vpa.generation
        if edited:
            self.back_off = None
            self.resizes.forget_refusals()
        if self.trials or self.back_off:
            new = [pod for pod in pods if pod.uid not in self.known and not pod.deleting]
            self._count_down(new, unsized)
            self.trials = [t for t in self.trials if self._is_open(t, pods, new, workload, unsized)]
        self._adopt(pods)
        self.known = {pod.uid for pod in pods} if self.trials or self.back_off else set()

    def refuse(self, failure: str, attempted: PodSpec) -> None:
        """A controller cannot create a pod that we did not evict. Its size may be the cause."""
        good = self.last_good
        if good and not self.back_off and asks_less(good.actual, attempted):
            self._fail(Reason.REFUSED, f"a pod was not created ({failure})", good.actual, attempted)

    def _adopt(self, pods: list[Pod]) -> None:
        """Follow pods that got a new size without our asking, or before this process began."""
        first_look = self.last_good is None
        ready = (pod for pod in pods if pod.ready and not pod.deleting)
        self.last_good = max(ready, key=_goodness, default=self.last_good)
        if self.last_good is None or self.back_off:
            return
        good, followed = self.last_good.actual, {each.replacement for each in self.trials}
        for pod in pods:
            if pod.ready or pod.deleting or UPDATES_ANNOTATION not in pod.annotations:
                continue
            suspect = pod.unschedulable and asks_less(good, pod.spec)
            untried = first_look and requests_of(good) != requests_of(pod.spec)
            if (suspect or untried) and pod.uid not in followed:
                self.trials.append(Trial("", pod.owner, good, pod.spec, replacement=pod.uid))

    def _count_down(self, new: list[Pod], unsized: Unsized) -> None:
        if back_off := self.back_off:
            back_off.passes_left -= 1
            sized = (UPDATES_ANNOTATION in pod.annotations and not unsized(pod) for pod in new)
            mended = back_off.hold.reason is Reason.NO_EFFECT and self.known and any(sized)
            if mended or back_off.passes_left <= 0:
                self.back_off = None

    def _is_open(
        self,
        trial: Trial,
        pods: list[Pod],
        new: list[Pod],
        workload: Callable[[Ref], Workload | None],
        unsized: Unsized,
    ) -> bool:
        trial.age += 1
        if not trial.replacement and new:
            arrived = new.pop()
            trial.replacement, trial.waited = arrived.uid, 0
            if _missed(trial, arrived, unsized):
                message = f"pod {arrived.name} came back without the advised size"
                self._fail(Reason.NO_EFFECT, f"{message}, so the webhook skips it or is overruled")
                unseen = OBSERVED_ANNOTATION not in arrived.annotations
                # Only once, or a webhook that dies on this very pod would take down one each start.
                if unseen and self.failures == 1 and self.back_off and not self.back_off.size_hold:
                    self.back_off.webhook_start = trial.webhook_start
                return False
            self.gets_through = True
        if trial.replacement:
            return self._follow(trial, next((p for p in pods if p.uid == trial.replacement), None))
        return self._await(trial, workload(trial.owner) if trial.owner else None, pods)

    def _follow(self, trial: Trial, pod: Pod | None) -> bool:
        if pod is None or pod.deleting or pod.finished:
            return False
        if pod.ready:
            if trial.uid and not self.back_off:
                self.proven, self.failures = True, 0
            return False
        trial.waited += pod.unschedulable
        if trial.waited >= PATIENCE_PASSES and asks_less(trial.before, pod.spec):
            message = f"pod {pod.name} found no node with room for its new size"
            self._fail(Reason.UNSCHEDULABLE, message, trial.before, pod.spec)
            return False
        # A pod that was down may stay so for reasons of its own, and must not block the others.
        return not trial.was_down or pod.pending

    def _await(self, trial: Trial, owner: Workload | None, pods: list[Pod]) -> bool:
        gone = all(pod.uid != trial.uid for pod in pods)
        others = [p for p in pods if p.owner == trial.owner and not (p.deleting or p.finished)]
        # A StatefulSet creates its next pod only once those before it are Ready.
        trial.waited += gone and all(pod.ready for pod in others)
        if gone and (len(others) >= owner.desired if owner else trial.waited >= PATIENCE_PASSES):
            return False  # It was scaled down or deleted, and nothing will come.
        failure = owner.failure if owner and trial.age > 1 else ""
        if failure or (trial.waited >= PATIENCE_PASSES and asks_less(trial.before, trial.after)):
            message = f"the replacement was not created ({failure or 'see its controller'})"
            self._fail(Reason.REFUSED, message, trial.before, trial.after)
            return False
        return True

    def _fail(self, reason: Reason, message: str, *sizes: PodSpec) -> None:
        """`sizes` are the last good one and the one that failed, if the size was at fault."""
        self.proven = self.gets_through = False
        hold = Hold(reason, f"{message}; {_WAY_OUT}")
        size_hold = hold_at(sizes[0], sizes[1], reason) if sizes else None
        if self.back_off:
            self.back_off.hold, self.back_off.webhook_start = hold, None
            self.back_off.size_hold = self.back_off.size_hold or size_hold
            return
        passes = min(FIRST_BACK_OFF_PASSES * 2**self.failures, _LONGEST_BACK_OFF_PASSES)
        self.failures += 1
        self.back_off = BackOff(hold, passes, size_hold)


def _goodness(pod: Pod) -> tuple[bool, float]:
    """A pod in a crash loop is the latest to become Ready, over and over."""
    return not any(each.kill for each in pod.statuses), pod.ready_since or 0


def _missed(trial: Trial, pod: Pod, unsized: Unsized) -> bool:
    # The prediction knows nothing of a boost, which also shows that the webhook was there.
    boosted = {(container, CPU) for container in pod.boosted}
    has, expected = requests_of(pod.spec), requests_of(trial.after)
    if all(amount == expected.get(key) for key, amount in has.items() if key not in boosted):
        return False
    had = requests_of(trial.before)
    nearer = any(
        abs(amount - expected.get(key, 0)) < abs(had.get(key, 0) - expected.get(key, 0))
        for key, amount in has.items()
    )
    return not (nearer or boosted) or unsized(pod)
