"""The resizes of one VPA's pods, from our request until the node has done them."""

import math
from collections.abc import Mapping
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from updater.progress.answers import NO_ROOM, Omission, memory_in_use, refused_part
from updater.snapshot.cluster import ClusterSnapshot
from vpa.model.comparison import asks_less, lowered_memory_limits, same_size
from vpa.model.pod import Pod, PodSpec, ResizeState
from vpa.model.reasons import Hold
from vpa.model.times import HOUR

# The cause of a refusal may be mended, as a missing permission is, without any sign of it.
_REFUSAL_PASSES = 30
# A page cache seldom shrinks, and each try leaves a pod a pass with a limit that it cannot take.
_LIMIT_REFUSAL_PASSES = 120


class PendingResize(Struct, frozen=True):
    seen_at: float
    # None if someone else asked for it.
    after: PodSpec | None = None
    restarts: bool = False
    # Empty if it only takes back an earlier one.
    summary: str = ""
    omission: Omission = Omission()
    lowers_limit: bool = False
    unboosts: bool = False
    # The spec that it was sent against, until the cache shows another.
    replaces: PodSpec | None = None
    age: int = 0
    # The node has done it, but the container that it restarted is not Ready yet.
    done: bool = False


class Refusal(Struct, frozen=True):
    """A size that the API server or a node would not take."""

    after: PodSpec
    hold: Hold
    age: int = 0


class Split(Struct, frozen=True):
    """An increase has been taken out of a resize, to be asked for again by itself."""

    no_room_since: float
    age: int = 0


class Resizes(Struct, frozen=True):
    # These three are by pod UID. It is the API server that has `refused`.
    under_way: Mapping[str, PendingResize] = {}
    refused: Mapping[str, Refusal] = {}
    splits: Mapping[str, Split] = {}
    # By container: a node has refused a lower memory limit, as those of other replicas would.
    limits_refused: Mapping[str, Refusal] = {}
    # A node has taken one, and resizes have been under way ever since.
    limit_taken: bool = False
    # Until then, the UIDs of the pods that have lately been sent one, and have no answer.
    trying_limit: frozenset[str] = frozenset()
    # Ours that the latest review found carried out, each with its summary.
    finished: tuple[tuple[Pod, str], ...] = ()

    def started(self, pod: Pod, resize: PendingResize) -> "Resizes":
        # Or advice that keeps moving would put off the end of the wait for room for ever.
        if pod.resize is ResizeState.DEFERRED:
            resize = replace(resize, seen_at=resize.seen_at - self.waited(pod, resize.seen_at))
        splits = self.splits
        if pod.resize in NO_ROOM and resize.omission.increases:
            splits = {**splits, pod.uid: Split(resize.seen_at)}
        trying = self.trying_limit - {pod.uid}
        if resize.lowers_limit and not self.limit_taken:
            trying |= {pod.uid}
        under_way = {**self.under_way, pod.uid: resize}
        return replace(self, under_way=under_way, splits=splits, trying_limit=trying)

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
        kept = lowered_memory_limits(after, pod.actual) if self.limits_refused else ()
        return next((r.hold for name, r in self.limits_refused.items() if name in kept), None)

    def reviewed(self, pods: list[Pod], cluster: ClusterSnapshot) -> "Resizes":
        limits_refused = _aged(self.limits_refused, _LIMIT_REFUSAL_PASSES)
        splits = _aged(self.splits, cluster.flags.patience_passes)
        limit_taken, finished, still = self.limit_taken and bool(self.under_way), [], {}
        for pod in pods:
            was = self.under_way.get(pod.uid)
            if pod.resize and (was is None or was.done):
                was = PendingResize(cluster.monotonic)
            if was is None or not (pod.resize or was.after):
                continue
            resize = _followed(was, pod)
            if pod.uid in splits:
                splits[pod.uid] = replace(splits[pod.uid], age=0)
            for container in refused_part(pod).lower_limits:
                limits_refused[container] = Refusal(pod.spec, memory_in_use(pod))
            if resize.done and not was.done:
                if not resize.omission.increases:
                    splits.pop(pod.uid, None)
                if resize.summary:
                    finished.append((pod, resize.summary))
                    limit_taken |= resize.lowers_limit
            # With no answer for so long, someone has undone it.
            awaited = pod.resize or cluster.monotonic - resize.seen_at <= 2 * HOUR
            if (resize.restarts and not pod.ready) if resize.done else awaited:
                still[pod.uid] = resize
        refused = _aged(self.refused, _REFUSAL_PASSES)
        trying = frozenset(
            uid
            for uid, each in (() if limit_taken else still.items())
            if each.lowers_limit and not each.done and each.age < cluster.flags.patience_passes
        )
        new = Resizes(still, refused, splits, limits_refused, limit_taken, trying, tuple(finished))
        return NO_RESIZES if new == NO_RESIZES else new


# What nearly every workload has, and so held once.
NO_RESIZES = Resizes()


def _followed(resize: PendingResize, pod: Pod) -> PendingResize:
    replaces = resize.replaces if resize.replaces and same_size(pod.spec, resize.replaces) else None
    # Also if someone has asked for another size since, and the node has done that.
    done = resize.done or (not (pod.resize or replaces) and same_size(pod.actual, pod.spec))
    return replace(resize, age=resize.age + 1, replaces=replaces, done=done)


Aging = TypeVar("Aging", Refusal, Split)


def _aged(records: Mapping[str, Aging], passes: int) -> dict[str, Aging]:
    return {key: replace(r, age=r.age + 1) for key, r in records.items() if r.age + 1 < passes}
