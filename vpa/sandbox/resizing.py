"""How a simulated kubelet answers a resize, faults included. `tests/node/` holds it to 1.34's."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from vpa.model.quantity import parse_quantity
from vpa.model.resources import MEMORY, RESOURCES, amount_of
from vpa.sandbox import kubelet
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.pod_script import PodScript, Resize

_PENDING = "PodResizePending"
_IN_PROGRESS = "PodResizeInProgress"
_CONDITIONS = {
    Resize.DEFERRED: (_PENDING, "Deferred", "Node didn't have enough resource"),
    Resize.INFEASIBLE: (_PENDING, "Infeasible", "Node didn't have enough capacity"),
    Resize.IN_PROGRESS: (_IN_PROGRESS, "", ""),
    Resize.ERROR: (_IN_PROGRESS, "Error", "the runtime failed to update the container"),
}


class Room(NamedTuple):
    """What a node has, and what of that is taken."""

    allocatable: Mapping[str, str]
    # How much of a resource the node's other pods have been given.
    booked: Callable[[str], int]


class Outcome(NamedTuple):
    """What a kubelet has made of a resize."""

    answer: Resize
    # The resources for which the pod's cgroup was set. Only a running container's resize does that.
    enforced: set[str]
    # The stopped containers that have a new size, whose back-off ends for it.
    woken: list[Manifest]


def amount(container: Manifest, side: str, resource: str) -> int:
    """Of a container's spec or status; 0 where there is none."""
    text = kubelet.resources_of(container).get(side, {}).get(resource, "0")
    return amount_of(resource, parse_quantity(text))


def total(containers: Iterable[Manifest], side: str, resource: str) -> int:
    return sum(amount(each, side, resource) for each in containers)


def answer_resize(pod: Manifest, script: PodScript, room: Room, *, now: float) -> Outcome:
    """Deal with any difference between the spec's resources and those in the status."""
    changed = [
        (spec, status)
        for spec, status in kubelet.long_running(pod)
        if kubelet.resources_of(spec) != kubelet.resources_of(status)
    ]
    answer, message = Resize.DONE, ""
    if changed:
        answer, message = (
            _lack_of_room(pod, room) or _limit_below_usage(changed, script) or (script.resize, "")
        )
    condition, reason, usual = _CONDITIONS.get(answer, ("", "", ""))
    outdated = {_PENDING, _IN_PROGRESS} - {condition}
    conditions = pod["status"]["conditions"]
    conditions[:] = [each for each in conditions if each["type"] not in outdated]
    if condition:
        said = kubelet.set_condition(pod, condition, True, now, reason, message or usual)
        said["observedGeneration"] = pod["metadata"]["generation"]

    outcome = Outcome(answer, set(), [])
    for spec, status in changed if condition != _PENDING else ():
        kubelet.allocate(spec, status)
        if answer is not Resize.DONE:
            continue
        if "running" not in status["state"]:
            outcome.woken.append(status)
        else:
            outcome.enforced.update(name for name in RESOURCES if _differs(spec, status, name))
            if any(_restarts_for(spec, r) and _differs(spec, status, r) for r in RESOURCES):
                kubelet.terminate(status, "Completed", now)
                kubelet.restart(pod, status, now)
        status["resources"] = kubelet.resources_of(spec)
    return outcome


def _lack_of_room(pod: Manifest, room: Room) -> tuple[Resize, str] | None:
    specs, statuses = zip(*kubelet.long_running(pod), strict=True)
    sizes = [
        (
            name,
            total(specs, "requests", name),
            amount_of(name, parse_quantity(room.allocatable[name])),
        )
        for name in reversed(RESOURCES)
    ]
    for name, asked, capacity in sizes:
        if asked > capacity:
            detail = f"{name}, requested: {asked}, capacity: {capacity}"
            return Resize.INFEASIBLE, f"{_CONDITIONS[Resize.INFEASIBLE][2]}: {detail}"
    for name, asked, capacity in sizes:
        if asked > total(statuses, "requests", name) and asked + room.booked(name) > capacity:
            detail = f"{name}, requested: {asked}, used: {room.booked(name)}, capacity: {capacity}"
            return Resize.DEFERRED, f"{_CONDITIONS[Resize.DEFERRED][2]}: {detail}"
    return None


def _limit_below_usage(
    changed: list[tuple[Manifest, Manifest]], script: PodScript
) -> tuple[Resize, str] | None:
    """Page cache counts, although the kernel would reclaim it."""
    usage = script.holds_bytes + script.caches_bytes
    for spec, status in changed:
        new, old = (amount(each, "limits", MEMORY) for each in (spec, status))
        live = "running" in status["state"] and not _restarts_for(spec, MEMORY)
        # Of a program that needs more than it has, nothing says how much it holds so far.
        if live and script.holds_bytes < old and new < min(old, usage):
            detail = f"{spec['name']} would have {new} bytes, below current usage ({usage})"
            return Resize.ERROR, f"cannot decrease memory limits: {detail}"
    return None


def _differs(spec: Manifest, status: Manifest, resource: str) -> bool:
    sides = "requests", "limits"
    return any(amount(spec, side, resource) != amount(status, side, resource) for side in sides)


def _restarts_for(spec: Manifest, resource: str) -> bool:
    policy = {"resourceName": resource, "restartPolicy": "RestartContainer"}
    return policy in spec.get("resizePolicy", [])
