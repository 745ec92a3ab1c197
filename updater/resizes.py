"""The resizes of one VPA's pods, from our request until the node has done them."""

import math
from dataclasses import dataclass, field

from updater.in_place import asks_less, requests_of
from vpa.model.pod import Pod, PodSpec, ResizeState
from vpa.model.reasons import Hold
from vpa.model.times import HOUR

# The cause of a refusal may be mended, as a missing permission is, without any sign of it.
_REFUSAL_PASSES = 30


@dataclass(slots=True)
class Resizing:
    seen_at: float
    # None if someone else asked for it.
    after: PodSpec | None = None
    restarts: bool = False
    summary: str = ""
    age: int = 0
    # The node has done it, but the container that it restarted is not Ready yet.
    done: bool = False


@dataclass(slots=True)
class Refusal:
    after: PodSpec
    hold: Hold
    age: int = 0


@dataclass(slots=True)
class Resizes:
    """By pod UID."""

    under_way: dict[str, Resizing] = field(default_factory=dict)
    refused: dict[str, Refusal] = field(default_factory=dict)

    def state(self, pod: Pod) -> ResizeState | None:
        """Between our request and the node's first answer, the pod itself shows nothing."""
        asked = pod.uid in self.under_way and not self.under_way[pod.uid].done
        return pod.resize or (ResizeState.IN_PROGRESS if asked else None)

    def waited(self, pod: Pod, monotonic: float) -> float:
        return monotonic - self.under_way[pod.uid].seen_at if pod.uid in self.under_way else 0

    def restarting(self, *, younger_than: float = math.inf) -> int:
        return sum(each.restarts and each.age < younger_than for each in self.under_way.values())

    def refusal(self, pod: Pod, after: PodSpec) -> Hold | None:
        """Why it is no use asking for this size."""
        refusal = self.refused.get(pod.uid)
        return refusal.hold if refusal and not asks_less(after, refusal.after) else None

    def review(self, pods: list[Pod], *, monotonic: float) -> list[tuple[Pod, str]]:
        """Gives the resizes of ours that the nodes have now carried out, each with its summary."""
        finished, still = [], {}
        for pod in pods:
            resizing = self.under_way.get(pod.uid)
            if pod.resize and (resizing is None or resizing.done):
                resizing = Resizing(monotonic)
            if resizing is None or not (pod.resize or resizing.after):
                continue
            resizing.age += 1
            if not (pod.resize or resizing.done) and resizing.after:
                resizing.done = requests_of(pod.actual) == requests_of(resizing.after)
                finished += [(pod, resizing.summary)] if resizing.done else []
            if resizing.done:
                is_open = resizing.restarts and not pod.ready
            else:  # With no answer for so long, someone has undone it.
                is_open = bool(pod.resize) or monotonic - resizing.seen_at <= 2 * HOUR
            if is_open:
                still[pod.uid] = resizing
        self.under_way = still
        for refusal in self.refused.values():
            refusal.age += 1
        self.refused = {uid: r for uid, r in self.refused.items() if r.age < _REFUSAL_PASSES}
        return finished
