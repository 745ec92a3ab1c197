"""What a resize would send, and what it would do to the pod."""

from dataclasses import dataclass

from msgspec import structs

from vpa.model.autoscaler import Autoscaler
from vpa.model.footprint import qos_of
from vpa.model.patches import Operation, resource_operations
from vpa.model.pod import Pod, PodSpec, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY, RESOURCES
from vpa.model.sizing import Resized, Sizing
from vpa.model.times import HOUR, MINUTE

_PATIENCE_SECONDS = {ResizeState.DEFERRED: 5 * MINUTE, ResizeState.IN_PROGRESS: HOUR}
_EXPLANATIONS = {
    ResizeState.DEFERRED: "its node has no room for the new size at the moment",
    ResizeState.IN_PROGRESS: "its node has not finished the resize",
    ResizeState.INFEASIBLE: "its node can never hold the new size",
    ResizeState.ERROR: "its node reports an error in the resize",
    ResizeState.UNKNOWN: "its node holds up the resize for a reason of its own",
}


@dataclass(frozen=True, slots=True)
class Resize:
    operations: list[Operation]
    after: PodSpec
    restarts: bool


def plan_resize(pod: Pod, sizing: Sizing, vpa: Autoscaler) -> Resize:
    """`sizing` is of the pod's actual resources."""
    containers = {name: _live(resized, vpa) for name, resized in sizing.containers.items()}
    operations: list[Operation] = []
    restarts = False
    for stated in pod.spec.containers:
        if resized := containers.get(stated.name):
            operations += resource_operations(resized, stated.resources)
            old, new = resized.container.resources, resized.resources
            restarts |= any(
                (old.requests.get(name), old.limits.get(name))
                != (new.requests.get(name), new.limits.get(name))
                for name in stated.restarts_for
            )
    return Resize(operations, structs.replace(sizing, containers=containers).after, restarts)


def _live(resized: Resized, vpa: Autoscaler) -> Resized:
    """Only CPU and memory can be resized. A running process cannot give memory back, so its limit
    is never lowered below what the recommender expects it to use, whatever capped the request."""
    requests = {name: value for name, value in resized.requests.items() if name in RESOURCES}
    limits = dict(resized.limits)
    old, advice = resized.container.resources, vpa.status.advice.get(resized.container.name)
    if MEMORY in limits and MEMORY in old.limits and advice and MEMORY in advice.target:
        guaranteed = requests[MEMORY] == limits[MEMORY]
        limits[MEMORY] = max(limits[MEMORY], min(old.limits[MEMORY], advice.target[MEMORY]))
        if guaranteed:
            requests[MEMORY] = limits[MEMORY]
    return structs.replace(resized, requests=requests, limits=limits)


def qos_obstacle(pod: Pod, resize: Resize) -> Hold | None:
    """The API server refuses a resize that changes the pod's class."""
    before, after = qos_of(pod.spec), qos_of(resize.after)
    if before is after:
        return None
    message = f"pod {pod.name} would go from {before} to {after}, which takes a new pod"
    return Hold(Reason.QOS_CHANGE, message)


def state_obstacle(pod: Pod, state: ResizeState, waited_seconds: float) -> Hold:
    """`ResizePending` while the node may still get there; `ResizeInfeasible` once it will not."""
    reason = (
        Reason.RESIZE_PENDING if is_running(state, waited_seconds) else Reason.RESIZE_INFEASIBLE
    )
    return Hold(reason, f"pod {pod.name} is not resized: {_EXPLANATIONS[state]}")


def is_running(state: ResizeState | None, waited_seconds: float) -> bool:
    return state in _PATIENCE_SECONDS and waited_seconds <= _PATIENCE_SECONDS[state]


def requests_of(spec: PodSpec) -> dict[tuple[str, str], int]:
    """By container and resource, in billionths; 0 where there is none."""
    return {
        (container.name, name): request.nanos
        if (request := container.resources.requests.get(name))
        else 0
        for container in spec.lasting
        for name in RESOURCES
    }


def asks_less(new: PodSpec, old: PodSpec) -> bool:
    """Whether any request is lower."""
    before = requests_of(old)
    return any(amount < before.get(key, 0) for key, amount in requests_of(new).items())
