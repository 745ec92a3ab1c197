"""What the advised size never falls below, whatever the advice."""

from collections.abc import Iterator

from kubectl_vpa.report.findings import risk
from kubectl_vpa.report.targets import TargetWorkload
from vpa.model.footprint import amount_in
from vpa.model.pod import RESIZED_ANNOTATION, Container
from vpa.model.reasons import Reason
from vpa.model.resources import MEMORY, readable, rounded_up
from vpa.model.sizing import Restriction


def peak_of(target: TargetWorkload, name: str, resource: str, *, now: float) -> tuple[float, float]:
    """The least and the most that its peak may be, which differ for a bucket. 0 if unknown."""
    usage = target.usage.get((name, resource))
    exact = 0
    if resource == MEMORY and target.sizer:
        recorded = amount_in(target.sizer.view.record(target.vpa).memory_peaks, name)
        exact = max([recorded, *_limits_at_kills(target, name, now=now)])
    least, most = (usage.peak_at_least, usage.peak or 0) if usage else (0, 0)
    return max(least, exact), max(most, exact)


def _limits_at_kills(target: TargetWorkload, name: str, *, now: float) -> Iterator[int]:
    """Of the kills in pods' statuses. A history has its own among its peaks."""
    for pod in target.pods:
        status, container = pod.status_of(name), pod.actual.container(name)
        if not (container and status and status.kill):
            continue
        # A resized pod may have been killed at another limit, which a history knows better.
        known = risk.counted_until(target, name) if RESIZED_ANNOTATION in pod.annotations else 0
        if status.kill.finished_at > max(known, now - risk.RECENT_SECONDS):
            yield amount_in(container.resources.limits, MEMORY)


def under_peak(
    target: TargetWorkload, container: Container, resource: str, *, now: float
) -> Iterator[Restriction]:
    """The guard `peak` is only for memory, can be turned off, and gives way to `maxAllowed`."""
    name, own = container.name, container.resources.limits.get(resource)
    certain, peak = peak_of(target, name, resource, now=now)
    if not (own and peak):
        return
    # A limit at the very peak slows CPU a little, but kills for memory.
    least = rounded_up(
        resource, peak * (1 + (target.margin(resource) if resource == MEMORY else 0))
    )
    if certain <= amount_in(container.resources.limits, resource):
        least = min(least, own)
    message = (
        f"the {resource} limit of container {name} is not lowered below its peak, "
        f"{readable(resource, rounded_up(resource, peak))}"
    )
    yield Restriction(resource, Reason.PEAK, message, limit_at_least={name: least}, restores=True)


def at_risk(target: TargetWorkload, container: Container, resource: str) -> Restriction:
    """Neither below its template nor below a running pod, whose startup boost does not count."""
    name = container.name
    running = (pod.actual.container(name) for pod in target.live_pods if name not in pod.boosted)
    sizes = [each.resources for each in (container, *running) if each]
    requests, limits = (
        {name: max(stated)} if (stated := [s[resource] for s in side if resource in s]) else {}
        for side in ([each.requests for each in sizes], [each.limits for each in sizes])
    )
    message = f"the {resource} of container {name} is not lowered while it is at risk"
    return Restriction(
        resource, Reason.PEAK, message, at_least=requests, limit_at_least=limits, restores=True
    )
