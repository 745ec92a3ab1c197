"""What to write in a workload's template: one size for rows, patches and values alike."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from msgspec import structs

from kubectl_vpa.cluster.next_pod import pod_from, replacement_of
from kubectl_vpa.report.findings import minimums
from kubectl_vpa.report.targets import TargetWorkload
from vpa.model.footprint import amount_in, footprint, successor
from vpa.model.guards import ClusterView
from vpa.model.limit_range import LimitRange
from vpa.model.pod import Container, Pod, PodSpec
from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.resources import (
    MEMORY,
    MIB,
    RESOURCES,
    ResourceList,
    Resources,
    amount_of,
    quantity_of,
    readable,
    rounded_up,
)
from vpa.model.sizing import Restriction
from vpa.model.status import Recommendation

_Rounding = Callable[[float], int]
# For requests and limits. Down is only for where up would pass a ceiling that is no whole MiB.
_ROUNDINGS = (math.ceil, math.ceil), (math.ceil, math.floor), (math.floor, math.floor)


@dataclass(frozen=True, slots=True)
class Advised:
    """A lasting size of one pod."""

    # By container, only the resources that are advised. No limit beside a request means: have none.
    sizes: Mapping[str, Resources]
    held: list[Restriction]
    # By container and resource, why the advice itself was not taken.
    doubts: Mapping[tuple[str, str], str]

    def block(self, container: Container) -> dict[str, dict[str, str]]:
        """Its whole `resources:`, with whatever else it has."""
        if not (size := self.sizes.get(container.name)):
            return {}
        own = container.resources
        kept = own.only(sorted({*own.requests, *own.limits} - size.requests.keys()))
        whole = size.updated(kept)
        sides = {"requests": whole.requests, "limits": whole.limits}
        return {
            side: {name: str(values[name]) for name in sorted(values, key=_cpu_and_memory_first)}
            for side, values in sides.items()
            if values
        }


def _cpu_and_memory_first(resource: str) -> tuple[bool, str]:
    return resource not in RESOURCES, resource


def advised_size(target: TargetWorkload, *, now: float) -> Advised:
    sizer = target.sizer
    if not (sizer and target.vpa.status.advice) or target.vpa.problem:
        return Advised({}, [], {})
    if (pod := _new_pod(target, sizer.view)) is None:
        return Advised({}, [], {})
    advice, doubts = {}, {}
    for container in pod.spec.lasting:
        wanted: dict[str, Quantity] = {}
        for resource in RESOURCES:
            request, doubts[container.name, resource] = _wanted(target, container, resource)
            wanted |= {resource: request} if request else {}
        advice[container.name] = Recommendation(wanted)
    vpa = structs.replace(target.vpa, status=structs.replace(target.vpa.status, advice=advice))
    floors, peaks = list(_peak_floors(target, pod.spec, advice)), target.memory_peaks
    sizing = sizer.lasting(vpa, target.settings, pod, peaks, floors, now=now)
    after = _in_whole_mebibytes(pod.spec, sizing.after, sizer.view.limit_range(pod.namespace))
    sizes = {
        each.name: each.resources.only(controlled)
        for each in after.lasting
        if (controlled := [*filter(vpa.policy_for(each.name).controls, advice[each.name].target)])
    }
    for before in pod.spec.lasting:
        limit = sizes.get(before.name, Resources()).limits.get(MEMORY)
        lowered = limit and limit < before.resources.limits.get(MEMORY, limit)
        if lowered and not _peak(target, before.name, MEMORY):
            doubts[before.name, MEMORY] = "no history could be read to check the limit for peaks"
    return Advised(sizes, sizing.held, {key: text for key, text in doubts.items() if text})


def _new_pod(target: TargetWorkload, view: ClusterView) -> Pod | None:
    workload = target.workload
    newest = max(target.pods, key=lambda each: each.created_at, default=None)
    if workload is None or workload.template is None:
        return newest and replacement_of(newest, view)
    pod = pod_from(workload, workload.template, view)
    if running := max(target.live_pods, key=lambda each: each.created_at, default=None):
        # With the sidecars that are injected.
        spec = successor(running.spec, workload.template, view.limit_range(workload.namespace))
        spec = structs.replace(pod.spec, containers=spec.containers)
        pod = structs.replace(pod, spec=spec, actual=spec)
    if workload.ref.kind == "CronJob":
        # The webhook sizes each Job before Kueue books it, so no booking caps this template.
        return structs.replace(pod, owner=None)
    # Only a pod shows the template's labels, by which it may be Kueue's.
    return structs.replace(pod, labels=newest.labels) if newest else pod


def _wanted(
    target: TargetWorkload, container: Container, resource: str
) -> tuple[Quantity | None, str]:
    """The request to size it for; and why, if that is not the advice."""
    name = container.name
    advice = target.lasting_vpa.status.advice.get(name, Recommendation())
    if not (amount := amount_in(advice.target, resource)):
        hourly = resource in target.vpa.status.advice.get(name, Recommendation()).target
        why = "adaptive's advice is for this hour, and no checkpoint has one for the whole day"
        return None, f"{why}; --prometheus-address gives one" if hourly else ""
    request = container.resources.requests.get(resource)
    if not (request and minimums.is_minimum(target, advice, resource)):
        return rounded_up(resource, amount), ""
    if (needed := minimums.needed(target, name, resource)) is None:
        return request, "the advice is only the recommender's pod minimum, and no usage is known"
    if needed <= amount_of(resource, request) <= amount:
        return request, ""
    return rounded_up(resource, max(needed, min(amount_of(resource, request), amount))), ""


def _peak(target: TargetWorkload, container: str, resource: str) -> float:
    """0 if no history tells of one."""
    usage = target.usage.get((container, resource))
    peak = (usage and usage.peak) or 0
    if resource == MEMORY and target.sizer:
        return max(peak, amount_in(target.sizer.view.record(target.vpa).memory_peaks, container))
    return peak


def _peak_floors(
    target: TargetWorkload, spec: PodSpec, advice: Mapping[str, Recommendation]
) -> Iterator[Restriction]:
    """The guard `peak` is only for memory, can be turned off, and gives way to `maxAllowed`."""
    for container in spec.lasting:
        name = container.name
        for resource in advice[name].target.keys() & container.resources.limits.keys():
            if peak := _peak(target, name, resource):
                # A limit at the very peak slows CPU a little, but kills for memory.
                room = target.margin(resource) if resource == MEMORY else 0
                least = rounded_up(resource, peak * (1 + room))
                message = (
                    f"the {resource} limit of container {name} is not lowered below its peak, "
                    f"{readable(resource, rounded_up(resource, peak))}"
                )
                floor = {name: min(least, container.resources.limits[resource])}
                yield Restriction(
                    resource, Reason.PEAK, message, limit_at_least=floor, restores=True
                )


def _in_whole_mebibytes(before: PodSpec, after: PodSpec, ranges: LimitRange) -> PodSpec:
    """What the template already says stays as it is written."""

    def rounded(had: ResourceList, gets: ResourceList, rounding: _Rounding) -> ResourceList:
        if MEMORY not in gets or gets[MEMORY] == had.get(MEMORY):
            return gets
        return {**gets, MEMORY: quantity_of(MEMORY, rounding(gets[MEMORY].whole / MIB) * MIB)}

    for for_requests, for_limits in _ROUNDINGS:
        containers = []
        for old, new in zip(before.containers, after.containers, strict=True):
            had, gets = old.resources, new.resources
            requests = rounded(had.requests, gets.requests, for_requests)
            limits = rounded(had.limits, gets.limits, for_limits)
            if MEMORY in limits and gets.requests.get(MEMORY) == gets.limits[MEMORY]:
                requests = {**requests, MEMORY: limits[MEMORY]}  # Or it would change its class.
            containers.append(structs.replace(new, resources=Resources(requests, limits)))
        if _has_valid_memory(spec := structs.replace(after, containers=(*containers,)), ranges):
            return spec
    return after


def _has_valid_memory(spec: PodSpec, ranges: LimitRange) -> bool:
    most = spec.resources.limits.get(MEMORY)
    for each in spec.lasting:
        request, limit = each.resources.requests.get(MEMORY), each.resources.limits.get(MEMORY)
        if not (_ascend(request, limit, most) and ranges.container.allows(MEMORY, request, limit)):
            return False
    bare = structs.replace(spec, resources=Resources(), overhead={})
    request, limit = (
        quantity_of(MEMORY, footprint(bare, MEMORY, side)) or None
        for side in ("requests", "limits")
    )
    stated = spec.resources.requests.get(MEMORY)
    within = _ascend(request, stated, most)
    return within and ranges.pod.allows(MEMORY, stated or request, most or limit)


def _ascend(*quantities: Quantity | None) -> bool:
    stated = [each for each in quantities if each is not None]
    return stated == sorted(stated)
