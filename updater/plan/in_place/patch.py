"""What a resize would send, and what it would do to the pod."""

from collections.abc import Mapping

from msgspec import Struct, structs

from updater.progress.answers import Omission
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Autoscaler
from vpa.model.footprint import Qos, qos_of
from vpa.model.patches import Operation, resource_operations
from vpa.model.pod import Container, Pod, PodSpec
from vpa.model.quantity import Quantity
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY, RESOURCES
from vpa.model.sizing import Resized, Sizing

_NOTHING = Quantity(0)


class ResizePatch(Struct, frozen=True):
    """A JSON Patch for `pods/resize`, with its effect."""

    operations: list[Operation]
    after: PodSpec
    restarts: bool
    omission: Omission = Omission()
    # To be set on the pod with it.
    annotations: Mapping[str, str] = {}


def plan_resize(
    pod: Pod, sizing: Sizing, workload: WorkloadSnapshot, omission: Omission
) -> ResizePatch:
    """`sizing` is of the pod's actual resources. What it is silent on stays as it was asked for."""
    vpa, tied, containers = workload.vpa, _is_tied(pod, workload), {}
    for has, asked in zip(pod.actual.containers, pod.spec.containers, strict=True):
        if resized := _on_top_of(asked, has, sizing.containers.get(has.name)):
            containers[has.name] = _without(_calm(_live(resized, vpa)), omission, vpa, tied=tied)
    return resize_to(pod, containers, workload, omission)


def withdrawal(pod: Pod, workload: WorkloadSnapshot) -> ResizePatch:
    """Ask for what the pod has, of all that the VPA controls."""
    containers = {}
    for has, asked in zip(pod.actual.containers, pod.spec.containers, strict=True):
        if pending := _on_top_of(asked, has, None):
            ours = list(filter(workload.vpa.policy_for(has.name).controls, RESOURCES))
            for name in pending.requests.keys() & ours:
                pending.requests[name] = has.resources.requests.get(name, _NOTHING)
            pending.limits |= has.resources.only(pending.limits.keys() & ours).limits
            containers[has.name] = pending
    return resize_to(pod, containers, workload, Omission())


def resize_to(
    pod: Pod, wanted: dict[str, Resized], workload: WorkloadSnapshot, omission: Omission
) -> ResizePatch:
    operations: list[Operation] = []
    restarts, containers = False, {}
    for stated in pod.spec.containers:
        if resized := wanted.get(stated.name):
            if workload.cluster.view.resize_support.keeps_memory_limit(stated):
                resized = _with_memory_limit_of(stated, resized, tied=_is_tied(pod, workload))
            containers[stated.name] = resized
            operations += resource_operations(resized, stated.resources)
            old, new = resized.container.resources, resized.resources
            restarts |= any(old.amounts(name) != new.amounts(name) for name in stated.restarts_for)
    return ResizePatch(operations, Sizing(pod.actual, containers).after, restarts, omission)


def _is_tied(pod: Pod, workload: WorkloadSnapshot) -> bool:
    """With a memory limit that stays, a lower request would change the class or break a ratio."""
    ranges = workload.sizer.ranges
    ratios = ranges.container.max_ratio, ranges.pod.max_ratio
    return qos_of(pod.spec) is Qos.GUARANTEED or any(MEMORY in each for each in ratios)


def _with_memory_limit_of(kept: Container, resized: Resized, *, tied: bool) -> Resized:
    """Unless it gets a higher one."""
    memory = kept.resources.only([MEMORY])
    had = memory.limits.get(MEMORY, _NOTHING)
    if resized.limits.get(MEMORY, had) >= had:
        return resized
    requests = {**resized.requests, **(memory.requests if tied else {})}
    return structs.replace(resized, requests=requests, limits={**resized.limits, **memory.limits})


def _on_top_of(asked: Container, has: Container, advised: Resized | None) -> Resized | None:
    """Only CPU and memory can be resized."""
    pending = asked.resources.only(
        name for name in RESOURCES if asked.resources.amounts(name) != has.resources.amounts(name)
    )
    if advised is None and not (pending.requests or pending.limits):
        return None
    advised = advised or Resized(has)
    requests = {name: value for name, value in advised.requests.items() if name in RESOURCES}
    return structs.replace(
        advised,
        requests={**pending.requests, **requests},
        limits={**pending.limits, **advised.limits},
    )


def _live(resized: Resized, vpa: Autoscaler) -> Resized:
    """A running process cannot give memory back, so its limit is never lowered below what the
    recommender expects it to use, whatever capped the request."""
    requests, limits = dict(resized.requests), dict(resized.limits)
    old, advice = resized.container.resources, vpa.status.advice.get(resized.container.name)
    if MEMORY in limits and MEMORY in old.limits and advice and MEMORY in advice.target:
        guaranteed = requests.get(MEMORY) == limits[MEMORY]
        limits[MEMORY] = max(limits[MEMORY], min(old.limits[MEMORY], advice.target[MEMORY]))
        if guaranteed:
            requests[MEMORY] = limits[MEMORY]
    return structs.replace(resized, requests=requests, limits=limits)


def _calm(resized: Resized) -> Resized:
    """No container is restarted for a byte or a millicore, such as `step` leaves."""
    old, new = resized.container.resources, resized.resources
    same = old.only(
        name
        for name in resized.container.restarts_for
        if all(abs(a - b) <= 1 for a, b in zip(old.amounts(name), new.amounts(name), strict=True))
    )
    requests, limits = {**resized.requests, **same.requests}, {**resized.limits, **same.limits}
    return structs.replace(resized, requests=requests, limits=limits)


def _without(resized: Resized, omission: Omission, vpa: Autoscaler, *, tied: bool) -> Resized:
    """What the VPA does not control was asked for by someone else, and stays."""
    requests, limits = dict(resized.requests), dict(resized.limits)
    old, policy = resized.container.resources, vpa.policy_for(resized.container.name)
    for name in filter(policy.controls, omission.increases):
        if requests.get(name, _NOTHING) > (had := old.requests.get(name, _NOTHING)):
            requests[name] = had
            limits |= old.only([name]).limits
    resized = structs.replace(resized, requests=requests, limits=limits)
    if resized.container.name in omission.lower_limits and policy.controls(MEMORY):
        return _with_memory_limit_of(resized.container, resized, tied=tied)
    return resized


def qos_obstacle(pod: Pod, resize: ResizePatch) -> Hold | None:
    """The API server refuses a resize that changes the pod's class."""
    before, after = qos_of(pod.spec), qos_of(resize.after)
    if before is after:
        return None
    message = f"pod {pod.name} would go from {before} to {after}, which takes a new pod"
    return Hold(Reason.QOS_CHANGE, message)
