"""What a node's answer to a resize means, and how to tell the user of it."""

import re
from dataclasses import dataclass

from vpa.model.comparison import lowered_memory_limits, requests_of
from vpa.model.pod import Pod, PodSpec, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import RESOURCES, readable
from vpa.model.times import HOUR, MINUTE
from vpa.model.unconfirmed import Unconfirmed

NO_ROOM = (ResizeState.DEFERRED, ResizeState.INFEASIBLE)

_PATIENCE_SECONDS = {ResizeState.DEFERRED: 5 * MINUTE, ResizeState.IN_PROGRESS: HOUR}
_EXPLANATIONS = {
    ResizeState.DEFERRED: "its node has no room for the new size at the moment",
    ResizeState.IN_PROGRESS: "its node has not finished the resize",
    ResizeState.INFEASIBLE: "its node can never hold the new size",
    ResizeState.ERROR: "its node reports an error in the resize",
    ResizeState.UNKNOWN: "its node holds up the resize for a reason of its own",
}
# So that the way out still fits into a condition's message.
_LONGEST_QUOTE = 400


@dataclass(frozen=True, slots=True)
class Omission:
    """The parts of the advice that a resize leaves out, so that the rest gets through."""

    # The resources whose requests do not rise.
    increases: frozenset[str] = frozenset()
    # The containers whose memory limits do not fall.
    lower_limits: frozenset[str] = frozenset()

    def __or__(self, other: "Omission") -> "Omission":
        return Omission(self.increases | other.increases, self.lower_limits | other.lower_limits)


def refused_part(pod: Pod) -> Omission:
    """A node takes a resize whole or not at all. This is the part of it that is to blame."""
    if pod.resize is ResizeState.ERROR:
        return Omission(lower_limits=lowered_memory_limits(pod.spec, pod.actual))
    if pod.resize in NO_ROOM:
        named = frozenset(re.findall(r"\w+", pod.resize_message)).intersection(RESOURCES)
        return Omission(increases=named or frozenset(RESOURCES))
    return Omission()


def needs_less_room(after: PodSpec, pod: Pod) -> bool:
    """Whether this asks for less of what the node has no room for."""
    refused, asked = refused_part(pod).increases, requests_of(pod.spec)
    return any(key[1] in refused and each < asked[key] for key, each in requests_of(after).items())


def is_running(state: ResizeState | None, waited_seconds: float) -> bool:
    return state in _PATIENCE_SECONDS and waited_seconds <= _PATIENCE_SECONDS[state]


def state_obstacle(pod: Pod, state: ResizeState, waited_seconds: float) -> Hold:
    """`ResizePending` while the node may still get there; `ResizeInfeasible` once it will not."""
    if state is ResizeState.ERROR and refused_part(pod).lower_limits:
        return memory_in_use(pod)
    reason = (
        Reason.RESIZE_PENDING if is_running(state, waited_seconds) else Reason.RESIZE_INFEASIBLE
    )
    said = _quoted(pod) if state is pod.resize else ""
    return Hold(reason, f"pod {pod.name} is not resized: {_EXPLANATIONS[state]}{said}")


def memory_in_use(pod: Pod) -> Hold:
    return Hold(
        Reason.MEMORY_IN_USE,
        f"running pods keep their memory limit, since the node of {pod.name} refused a lower one"
        f"{_quoted(pod)}; page cache counts as usage there, and new pods get the lower limit",
    )


def not_enforced(pod: Pod, unconfirmed: Unconfirmed) -> Hold:
    limits = ", ".join(
        f"{container} {name} {readable(name, limit)}"
        for container, had in unconfirmed.items()
        for name, limit in had.limits.items()
    )
    return Hold(
        Reason.RESIZE_INEFFECTIVE,
        f"pod {pod.name} was resized while a container was stopped, which leaves its old limit in "
        f"force ({limits}); that takes another resize while it runs, or deleting the pod",
    )


def _quoted(pod: Pod) -> str:
    return (
        f" (the kubelet says: {pod.resize_message[:_LONGEST_QUOTE]})" if pod.resize_message else ""
    )
