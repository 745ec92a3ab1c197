"""Give more memory to a container that is being OOM-killed, and never less.

Upstream's rules look at the pod as a whole and at kills in the first minutes only. They miss a
small container beside a large one, and one that dies after a quarter of an hour.
"""

from collections.abc import Iterator

from updater.priority import Cause, observed
from updater.scene import Move, Scene
from vpa.model.footprint import amount_in
from vpa.model.pod import Container, Pod, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY
from vpa.model.sizing import Sizing
from vpa.model.times import DAY

_RECENT_SECONDS = DAY


def hurry(pod: Pod, sizing: Sizing, scene: Scene) -> Cause | None:
    for container in _killed(pod, scene.fleet.now):
        counted = observed(pod)
        if (counted is None or container.name in counted) and _gain(container, sizing.after) > 0:
            return Cause.STARVED
    return None


def hold(move: Move, scene: Scene) -> Hold | None:
    for container in _killed(move.pod, scene.fleet.now):
        if _gain(container, move.after) < 0:
            message = f"container {container.name} was OOM-killed within the last day"
            return Hold(Reason.RECENT_OOM, f"{message}, and would get less memory")
    return None


def _killed(pod: Pod, now: float) -> Iterator[Container]:
    for status in pod.statuses:
        if status.kill and now - status.kill.finished_at < _RECENT_SECONDS:
            yield from (each for each in pod.actual.lasting if each.name == status.name)


def _gain(container: Container, after: PodSpec) -> int:
    """In bytes, of what decides when it is killed: its limit, or without one its request."""
    old, new = container.resources, (after.container(container.name) or container).resources
    if MEMORY not in old.limits:
        return amount_in(new.requests, MEMORY) - amount_in(old.requests, MEMORY)
    if MEMORY not in new.limits:
        return amount_in(old.limits, MEMORY)
    return amount_in(new.limits, MEMORY) - amount_in(old.limits, MEMORY)
