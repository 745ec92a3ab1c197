"""Give more memory to a container that is being OOM-killed, and never less.

Upstream's rules look at the pod as a whole and at kills in the first minutes only. They miss a
small container beside a large one, and one that dies after a quarter of an hour.
"""

from collections.abc import Iterator

from updater.plan.actions import Action, Replace
from updater.plan.causes import Cause
from updater.plan.context import PlanContext
from updater.plan.timer import Timer
from updater.snapshot.priority import observed
from vpa.model.footprint import amount_in
from vpa.model.pod import Container, ContainerStatus, Pod, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY, Resources
from vpa.model.sizing import Sizing
from vpa.model.times import DAY
from vpa.model.unconfirmed import enforced

NAME = "oom-rescue"
_RECENT_SECONDS = DAY
# A cgroup's limit is a number of pages, so less than one changes nothing.
_PAGE_BYTES = 4096


def hurry(pod: Pod, sizing: Sizing, context: PlanContext) -> Cause | None:
    for container, status in _killed(pod, context.timer):
        if (counted := observed(pod)) is not None and container.name not in counted:
            continue
        # While it runs, it may yet be cured in place.
        had = enforced(container, context.unconfirmed(pod))
        if status.running_since is None and _gain(container.name, had, pod.actual) > 0:
            return Cause.NOT_ENFORCED
        if _gain(container.name, container.resources, sizing.after) > 0:
            return Cause.STARVED
    return None


def hold(action: Action, context: PlanContext) -> Hold | None:
    return next(filter(None, (_hold_for(pod, action, context) for pod in action.pods)), None)


def _hold_for(pod: Pod, action: Action, context: PlanContext) -> Hold | None:
    unconfirmed = context.unconfirmed(pod)
    gains = {
        container.name: _gain(container.name, enforced(container, unconfirmed), action.after)
        for container, _ in _killed(pod, context.timer)
    }
    starved = pod is action.pod and action.candidate.cause in (Cause.STARVED, Cause.NOT_ENFORCED)
    in_vain = (
        starved and isinstance(action, Replace) and not any(gain > 0 for gain in gains.values())
    )
    for name, gain in gains.items():
        if gain < 0 or in_vain:
            gets = "less memory" if gain else "no more memory in a new pod"
            message = f"container {name} was OOM-killed within the last day, and would get {gets}"
            cause = next((f", since {e.message}" for e in action.held if e.resource == MEMORY), "")
            return Hold(Reason.RECENT_OOM, message + cause)
    return None


def _killed(pod: Pod, timer: Timer) -> Iterator[tuple[Container, ContainerStatus]]:
    for status in pod.statuses:
        if status.kill and not timer.reached(status.kill.finished_at + _RECENT_SECONDS):
            yield from ((each, status) for each in pod.actual.lasting if each.name == status.name)


def _gain(container: str, old: Resources, after: PodSpec) -> int:
    """In pages, of what decides when it is killed: its limit, or without one its request."""
    new = found.resources if (found := after.container(container)) else old
    if MEMORY not in old.limits:
        gain = amount_in(new.requests, MEMORY) - amount_in(old.requests, MEMORY)
    elif MEMORY not in new.limits:
        gain = amount_in(old.limits, MEMORY)
    else:
        gain = amount_in(new.limits, MEMORY) - amount_in(old.limits, MEMORY)
    return int(gain / _PAGE_BYTES)
