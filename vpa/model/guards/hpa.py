"""Leave alone a request that an HPA measures utilisation against.

Utilisation is usage over request. A lower request adds replicas, which lowers the usage of each,
which lowers the request again. Advice from the workload's total demand is free of that.
"""

from collections.abc import Iterator

from vpa.model.guards.request import SizingRequest
from vpa.model.pod import Container
from vpa.model.reasons import Reason
from vpa.model.resources import CPU, MEMORY, MIB
from vpa.model.sizing import Restriction

# Recommenders advise this much by default, whatever the usage.
_POD_MINIMUM_BYTES = 250 * MIB


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    for ref in request.chain:
        for hpa in request.view.horizontal_autoscalers(ref):
            for resource, only in hpa.by_utilization:
                sizes = resource == CPU and request.settings.hpa == "size"
                own = ref == request.vpa.target
                # One without a request is given its advice: the HPA does nothing until it has one.
                measured = {
                    each.name: resource == MEMORY and _meets_its_limit(each, request)
                    for each in request.spec.lasting
                    if only in ("", each.name)
                    and each.resources.requests.get(resource)
                    and not (sizes and own and _is_from_total_demand(each, request))
                }
                whose = f" of container {only}" if only else ""
                message = (
                    f"HorizontalPodAutoscaler {hpa.name} scales by the {resource} utilisation"
                    f"{whose}, so that request is left alone; {_remedy(resource, request, own=own)}"
                )
                for starved in sorted(set(measured.values())):
                    names = frozenset(name for name in measured if measured[name] == starved)
                    yield Restriction(
                        resource, Reason.HPA, message, may_rise=starved, may_fall=False, only=names
                    )


def _is_from_total_demand(container: Container, request: SizingRequest) -> bool:
    """By the very amount, since a record outlives the recommender that wrote it."""
    recorded = request.view.record(request.vpa).total_demand
    advice = request.vpa.status.advice.get(container.name)
    target = advice and advice.target.get(CPU)
    return bool(recorded and target and recorded.covers(container.name, target.millis))


def _remedy(resource: str, request: SizingRequest, *, own: bool) -> str:
    """`own` is whether the HPA and the VPA have the same target."""
    otherwise = f"use an AverageValue target, or take {resource} out of controlledResources"
    if request.settings.hpa != "size":
        return f"set hpa: size, {otherwise}" if resource == CPU else otherwise
    if resource != CPU:
        return f"the setting hpa: size is only for cpu, so {otherwise}"
    if not own:
        return "the setting hpa: size needs a VPA with the same target"
    recorded = request.view.record(request.vpa).total_demand
    if recorded and not recorded.targets:
        return f"the setting hpa: size has to wait, as {recorded.message}"
    return (
        "the setting hpa: size has to wait for the recommender to record advice from total "
        "demand; if that lasts, run `vpa doctor`"
    )


def _meets_its_limit(container: Container, request: SizingRequest) -> bool:
    """It may then grow, since more replicas cure no OOM kill."""
    advice = request.vpa.status.advice.get(container.name)
    limit = container.resources.limits.get(MEMORY)
    if not (limit and advice and (target := advice.target.get(MEMORY))):
        return False
    killed = container.name in request.killed
    # A kill counts as a peak at the limit, though it may be a pass until that is recorded.
    if peak := request.view.record(request.vpa).memory_peaks.get(container.name):
        return peak >= limit or (killed and limit < target)
    # Without peaks, all that tells of a new pod's predecessors is a target above the limit.
    return killed if request.exists else max(limit.whole, _POD_MINIMUM_BYTES) < target.whole
