"""What to write in a workload's template: one size for rows, patches and values alike."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from kubectl_vpa.cluster.next_pod import pod_from, replacement_of
from kubectl_vpa.report.findings import floors, minimums, risk
from kubectl_vpa.report.targets import Source, TargetWorkload
from vpa.model.footprint import amount_in, footprint, qos_of, successor
from vpa.model.guards import ClusterView
from vpa.model.limit_range import LimitRange
from vpa.model.pod import Container, Pod, PodSpec
from vpa.model.quantity import Quantity
from vpa.model.resources import (
    MEMORY,
    MIB,
    RESOURCES,
    ResourceList,
    Resources,
    amount_of,
    quantity_of,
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
    # The same, for the evidence against each that is at risk.
    risks: Mapping[tuple[str, str], list[str]] = field(default_factory=dict)
    # Empty if pods of this size have the template's QoS class.
    qos_change: str = ""
    claims: Mapping[str, list[dict[str, str]]] = field(default_factory=dict)

    def block(self, container: Container) -> dict[str, Any]:
        """Its whole `resources:`, with whatever else it has."""
        if not (size := self.sizes.get(container.name)):
            return {}
        own = container.resources
        kept = own.only(sorted({*own.requests, *own.limits} - size.requests.keys()))
        whole = size.updated(kept)
        sides = {"requests": whole.requests, "limits": whole.limits}
        block: dict[str, Any] = {
            side: {name: str(values[name]) for name in sorted(values, key=_cpu_and_memory_first)}
            for side, values in sides.items()
            if values
        }
        claims = self.claims.get(container.name)
        return block | ({"claims": claims} if claims else {})


def _cpu_and_memory_first(resource: str) -> tuple[bool, str]:
    return resource not in RESOURCES, resource


def advised_size(target: TargetWorkload, *, now: float) -> Advised:
    sizer = target.sizer
    if not (sizer and target.vpa.status.advice and target.follows_advice):
        return Advised({}, [], {})
    if (pod := _new_pod(target, sizer.view)) is None:
        return Advised({}, [], {})
    advice, doubts, risks = {}, {}, {}
    least: list[Restriction] = []
    for container in pod.spec.lasting:
        wanted: dict[str, Quantity] = {}
        for resource in RESOURCES:
            request, doubts[container.name, resource] = _wanted(target, container, resource)
            if not request:
                continue
            wanted[resource] = request
            if evidence := risk.evidence(target, container.name, resource, now=now):
                risks[container.name, resource] = evidence
                least.append(floors.at_risk(target, container, resource))
            least += floors.under_peak(target, container, resource, now=now)
        advice[container.name] = Recommendation(wanted)
    vpa = structs.replace(target.vpa, status=structs.replace(target.vpa.status, advice=advice))
    sizing = sizer.lasting(vpa, target.settings, pod, target.memory_peaks, least, now=now)
    after = _in_whole_mebibytes(pod.spec, sizing.after, sizer.view.limit_range(pod.namespace))
    sizes = {
        each.name: each.resources.only(controlled)
        for each in after.lasting
        if (controlled := [*filter(vpa.policy_for(each.name).controls, advice[each.name].target)])
    }
    for before in pod.spec.lasting:
        limit = sizes.get(before.name, Resources()).limits.get(MEMORY)
        lowered = limit and limit < before.resources.limits.get(MEMORY, limit)
        if lowered and not _has_memory_history(target, before.name):
            doubts[before.name, MEMORY] = "no history could be read to check the limit for peaks"
    was, becomes = qos_of(pod.spec), qos_of(after)
    change = f"The advised size changes the pods' QoS class from {was} to {becomes}"
    doubts = {key: text for key, text in doubts.items() if text}
    return Advised(
        sizes, sizing.held, doubts, risks, "" if was is becomes else change, target.claims
    )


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


def _has_memory_history(target: TargetWorkload, container: str) -> bool:
    if (usage := target.usage.get((container, MEMORY))) and usage.source is not Source.METRICS:
        return True
    return bool(target.sizer and container in target.sizer.view.record(target.vpa).memory_peaks)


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
