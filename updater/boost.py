"""Taking the CPU startup boost away again. The pod's annotations drive it, not the VPA."""

from dataclasses import replace

from msgspec import structs

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.guards import SizingRequest
from vpa.model.pod import BOOST_ANNOTATION_PREFIX, Container, Pod
from vpa.model.resources import CPU, MEMORY, ResourceList, Resources
from vpa.model.saved import load_resources
from vpa.model.sizing import Resized, Sizing


def expired_boosts(pod: Pod, vpa: Autoscaler, *, now: float) -> list[str]:
    def is_over(container: str, ready_for: float) -> bool:
        boosts = vpa.policy_for(container).boost, vpa.boost
        stated = (each.duration_seconds for each in boosts if each)
        duration = next((seconds for seconds in stated if seconds is not None), 0)
        return duration == 0 or ready_for > duration

    if pod.ready_since is None:
        return []
    return [container for container in pod.boosted if is_over(container, now - pod.ready_since)]


def before_boost(pod: Pod, request: SizingRequest, expired: list[str]) -> SizingRequest:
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
    return replace(request, spec=spec, boosted=[n for n in pod.boosted if n not in expired])


def removal(pod: Pod, afresh: Sizing, vpa: Autoscaler, expired: list[str]) -> Sizing | None:
    """The change to the running pod; None if some container has no CPU request to go back to."""
    containers = {}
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
    return Sizing(pod.actual, containers)


def _with_cpu(resources: ResourceList, source: ResourceList) -> ResourceList:
    others = {name: quantity for name, quantity in resources.items() if name != CPU}
    return others | ({CPU: source[CPU]} if CPU in source else {})
