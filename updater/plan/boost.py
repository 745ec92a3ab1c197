"""Taking the CPU startup boost away again. The pod's annotations drive it, not the VPA."""

import math
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from updater.plan.actions import Candidate
from updater.plan.causes import Cause
from updater.plan.timer import Timer
from updater.snapshot.priority import Priority
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.guards import SizingRequest
from vpa.model.pod import BOOST_ANNOTATION_PREFIX, Container, Pod
from vpa.model.resources import CPU, MEMORY, ResourceList, Resources
from vpa.model.resources_json import load_resources
from vpa.model.sizing import Resized, Sizing


def expired_boosts(pod: Pod, boosted: Sequence[str], vpa: Autoscaler, timer: Timer) -> list[str]:
    def is_over(container: str, ready_since: float) -> bool:
        boosts = vpa.policy_for(container).boost, vpa.boost
        stated = (each.duration_seconds for each in boosts if each)
        duration = next((seconds for seconds in stated if seconds is not None), 0)
        return duration == 0 or timer.reached(ready_since + duration)

    if pod.ready_since is None:
        return []
    return [container for container in boosted if is_over(container, pod.ready_since)]


def _before_boost(pod: Pod, request: SizingRequest, expired: list[str]) -> SizingRequest:
    """The pod as if the expired containers had never been boosted, to be sized afresh."""

    def restored(container: Container) -> Container:
        if container.name not in expired:
            return container
        saved = load_resources(pod.annotations[BOOST_ANNOTATION_PREFIX + container.name])
        now = container.resources
        resources = Resources(
            _with_cpu(now.requests, saved.requests), _with_cpu(now.limits, saved.limits)
        )
        return structs.replace(container, resources=resources)

    spec = structs.replace(pod.actual, containers=tuple(map(restored, pod.actual.containers)))
    return replace(request, spec=spec, boosted=[n for n in request.boosted if n not in expired])


def removal(pod: Pod, expired: list[str], workload: WorkloadSnapshot) -> Candidate | None:
    """None if some container has no CPU request to go back to."""
    sizer, vpa, containers = workload.sizer, workload.vpa, {}
    afresh = sizer.size(_before_boost(pod, sizer.request(pod, pod.actual, in_place=True), expired))
    for running, wanted in zip(pod.actual.containers, afresh.after.containers, strict=True):
        advised = afresh.containers.get(running.name) or Resized(running)
        if running.name in expired:
            if CPU not in wanted.resources.requests:
                return None
        elif running.name in pod.boosted or vpa.mode is Mode.INITIAL:
            continue
        # Restarting for memory's sake would start the container again without its boost.
        memory = MEMORY in advised.requests and MEMORY not in running.restarts_for
        names = [CPU, MEMORY] if memory else [CPU]
        if running.name in expired or advised.requests:
            sides = wanted.resources.requests, wanted.resources.limits
            requests, limits = ({n: side[n] for n in names if n in side} for side in sides)
            containers[running.name] = Resized(running, requests, limits)
    sizing, first = Sizing(pod.actual, containers), Priority(grows=True, diff=math.inf)
    return Candidate(pod, sizing, first, Cause.BOOST_OVER, expired) if pod.live else None


def _with_cpu(resources: ResourceList, source: ResourceList) -> ResourceList:
    others = {name: quantity for name, quantity in resources.items() if name != CPU}
    return others | ({CPU: source[CPU]} if CPU in source else {})
