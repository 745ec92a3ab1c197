"""The resizes of one VPA's pods, from our request until the node has done them."""

import math
from dataclasses import dataclass, field
from typing import TypeVar

from updater.answers import NO_ROOM, memory_in_use, refused_part
from updater.in_place import Omission, Resize, asks_less, lowered_limits, same_size
from vpa.model.pod import Pod, PodSpec, ResizeState
from vpa.model.reasons import Hold
from vpa.model.times import HOUR

# The cause of a refusal may be mended, as a missing permission is, without any sign of it.
_REFUSAL_PASSES = 30
# A page cache seldom shrinks, and each try leaves a pod a pass with a limit that it cannot take.
_LIMIT_REFUSAL_PASSES = 120
# A node that has not answered by then must not hold up the other replicas.
ANSWER_PASSES = 10


@dataclass(slots=True)
class Resizing:
    seen_at: float
    # None if someone else asked for it.
    after: PodSpec | None = None
    restarts: bool = False
    # Empty if it only takes back an earlier one.
    summary: str = ""
    omission: Omission = field(default_factory=Omission)
    lowers_limit: bool = False
    unboosts: bool = False
    # The spec that it was sent against, until the cache shows another.
    replaces: PodSpec | None = None
    age: int = 0
    # The node has done it, but the container that it restarted is not Ready yet.
    done: bool = False


@dataclass(slots=True)
class Refusal:
    after: PodSpec
    hold: Hold
    age: int = 0


@dataclass(slots=True)
class Split:
    """An increase has been taken out of a resize, to be asked for again by itself."""

    no_room_since: float
    age: int = 0


@dataclass(slots=True)
class Resizes:
    # These three are by pod UID. It is the API server that has `refused`.
    under_way: dict[str, Resizing] = field(default_factory=dict)
    refused: dict[str, Refusal] = field(default_factory=dict)
    splits: dict[str, Split] = field(default_factory=dict)
    # By container: a node has refused a lower memory limit, as those of other replicas would.
    limits_refused: dict[str, Refusal] = field(default_factory=dict)
    # A node has taken one, and resizes have been under way ever since.
    limit_taken: bool = False

    def start(
        self, pod: Pod, resize: Resize, summary: str, *, unboosts: bool, monotonic: float
    ) -> None:
        # Or advice that keeps moving would put off the end of the wait for room for ever.
        waited = self.waited(pod, monotonic) if pod.resize is ResizeState.DEFERRED else 0
        if pod.resize in NO_ROOM and resize.omission.increases:
            self.splits[pod.uid] = Split(monotonic - waited)
        self.under_way[pod.uid] = Resizing(
            monotonic - waited,
            resize.after,
            resize.restarts,
            "" if pod.resize and same_size(resize.after, pod.actual) else summary,
            resize.omission,
            lowers_limit=bool(lowered_limits(resize.after, pod.actual)) and not resize.restarts,
            unboosts=unboosts or self.removes_a_boost(pod),
            replaces=None if same_size(resize.after, pod.spec) else pod.spec,
        )

    def state(self, pod: Pod) -> ResizeState | None:
        """Between our request and the node's first answer, the pod itself shows nothing of it."""
        resizing = self.under_way.get(pod.uid)
        if resizing is None or resizing.done:
            return pod.resize
        return (None if resizing.replaces else pod.resize) or ResizeState.IN_PROGRESS

    def asked(self, pod: Pod) -> PodSpec:
        """Its spec, even if the cache does not show our latest request yet."""
        resizing = self.under_way.get(pod.uid)
        return resizing.after if resizing and resizing.after and resizing.replaces else pod.spec

    def is_ours(self, pod: Pod) -> bool:
        return pod.uid in self.under_way and self.under_way[pod.uid].after is not None

    def removes_a_boost(self, pod: Pod) -> bool:
        resizing = self.under_way.get(pod.uid)
        return resizing is not None and resizing.unboosts and not resizing.done

    def waited(self, pod: Pod, monotonic: float) -> float:
        if pod.resize is ResizeState.DEFERRED and pod.uid in self.splits:
            return monotonic - self.splits[pod.uid].no_room_since
        return monotonic - self.under_way[pod.uid].seen_at if pod.uid in self.under_way else 0

    def restarting(self, *, younger_than: float = math.inf) -> int:
        return sum(each.restarts and each.age < younger_than for each in self.under_way.values())

    def refusal(self, pod: Pod, after: PodSpec) -> Hold | None:
        """Why it is no use asking for this size."""
        refusal = self.refused.get(pod.uid)
        return refusal.hold if refusal and not asks_less(after, refusal.after) else None

    def omission(self, pod: Pod) -> Omission:
        """An increase that was taken out of a resize is asked for again once the rest is done."""
        resizing = self.under_way.get(pod.uid)
        waits = resizing and not resizing.done and resizing.age < _REFUSAL_PASSES
        increases = resizing.omission.increases if resizing and waits else frozenset()
        return Omission(increases, frozenset(self.limits_refused))

    def limit_refusal(self, pod: Pod, after: PodSpec) -> Hold | None:
        """Why the pod keeps a memory limit that is above this size's."""
        kept = lowered_limits(after, pod.actual) if self.limits_refused else ()
        return next((r.hold for name, r in self.limits_refused.items() if name in kept), None)

    def awaits_first_answer(self, pod: Pod) -> bool:
        """Whether another pod is to show if a lower memory limit can be had."""
        return not self.limit_taken and any(
            uid != pod.uid and each.lowers_limit and not each.done and each.age < ANSWER_PASSES
            for uid, each in self.under_way.items()
        )

    def forget_refusals(self) -> None:
        self.refused.clear()
        self.limits_refused.clear()

    def review(self, pods: list[Pod], *, monotonic: float) -> list[tuple[Pod, str]]:
        """Gives the resizes of ours that the nodes have now carried out, each with its summary."""
        self.refused = _aged(self.refused, _REFUSAL_PASSES)
        self.limits_refused = _aged(self.limits_refused, _LIMIT_REFUSAL_PASSES)
        self.splits = _aged(self.splits, ANSWER_PASSES)
        self.limit_taken &= bool(self.under_way)
        finished, still = [], {}
        for pod in pods:
            resizing = self.under_way.get(pod.uid)
            if pod.resize and (resizing is None or resizing.done):
                resizing = Resizing(monotonic)
            if resizing is None or not (pod.resize or resizing.after):
                continue
            resizing.age += 1
            if split := self.splits.get(pod.uid):
                split.age = 0
            if resizing.replaces and not same_size(pod.spec, resizing.replaces):
                resizing.replaces = None
            for container in refused_part(pod).lower_limits:
                self.limits_refused[container] = Refusal(pod.spec, memory_in_use(pod))
            if not (pod.resize or resizing.done or resizing.replaces) and resizing.after:
                # Also if someone has asked for another size since, and the node has done that.
                resizing.done = same_size(pod.actual, pod.spec)
                if resizing.done and not resizing.omission.increases:
                    self.splits.pop(pod.uid, None)
                if resizing.done and resizing.summary:
                    finished.append((pod, resizing.summary))
                    self.limit_taken |= resizing.lowers_limit
            if resizing.done:
                is_open = resizing.restarts and not pod.ready
            else:  # With no answer for so long, someone has undone it.
                is_open = bool(pod.resize) or monotonic - resizing.seen_at <= 2 * HOUR
            if is_open:
                still[pod.uid] = resizing
        self.under_way = still
        return finished


Aging = TypeVar("Aging", Refusal, Split)


def _aged(records: dict[str, Aging], passes: int) -> dict[str, Aging]:
    for record in records.values():
        record.age += 1
    return {key: each for key, each in records.items() if each.age < passes}
