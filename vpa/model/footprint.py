"""What a pod counts as, to the scheduler, to a quota and to the kubelet."""

from enum import StrEnum
from typing import Literal

from msgspec import structs

from vpa.model.limit_range import LimitRange
from vpa.model.node import Size
from vpa.model.pod import Container, PodSpec, pod_total
from vpa.model.resources import CPU, MEMORY, RESOURCES, ResourceList, Resources, amount_of

Side = Literal["requests", "limits"]
# What a quota can limit.
MEASURES: tuple[tuple[str, Side], ...] = (
    (CPU, "requests"),
    (CPU, "limits"),
    (MEMORY, "requests"),
    (MEMORY, "limits"),
)


class Qos(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


def amount_in(resources: ResourceList, resource: str) -> int:
    return amount_of(resource, resources[resource]) if resource in resources else 0


def footprint(spec: PodSpec, resource: str, side: Side = "requests") -> int:
    """Millicores or bytes, with init containers, sidecars and overhead."""
    requests = side == "requests"
    own = spec.resources.requests if requests else spec.resources.limits
    total = amount_in(own, resource) if own else 0
    if not total:
        amounts = []
        for each in spec.containers:
            values = each.resources.requests if requests else each.resources.limits
            if resource in values:
                amounts.append((each.role, amount_of(resource, values[resource])))
        total = pod_total(amounts)
    if spec.overhead and (total or requests):
        total += amount_in(spec.overhead, resource)
    return total


def footprints(spec: PodSpec) -> list[int]:
    """The footprint in each of `MEASURES`."""
    return [footprint(spec, resource, side) for resource, side in MEASURES]


def size_of(spec: PodSpec) -> Size:
    return Size(footprint(spec, CPU), footprint(spec, MEMORY))


def qos_of(spec: PodSpec) -> Qos:
    own = spec.resources
    every = [own] if own.requests or own.limits else [each.resources for each in spec.containers]
    pairs = [(r.requests.get(name), r.limits.get(name)) for r in every for name in RESOURCES]
    if not any(request or limit for request, limit in pairs):
        return Qos.BEST_EFFORT
    equal = all(limit and request == limit for request, limit in pairs)
    return Qos.GUARANTEED if equal else Qos.BURSTABLE


def as_created(template: PodSpec, ranges: LimitRange) -> PodSpec:
    """A template with the defaults that the API server fills in before the webhook sees it."""

    def defaulted(container: Container) -> Container:
        own, defaults = container.resources, ranges.container
        requests = {**defaults.default_request, **own.limits, **own.requests}
        limits = {**defaults.default_limit, **own.limits}
        return structs.replace(container, resources=Resources(requests, limits))

    return structs.replace(template, containers=tuple(map(defaulted, template.containers)))


def successor(pod: PodSpec, template: PodSpec | None, ranges: LimitRange) -> PodSpec:
    """The pod that would replace this one, before it is sized.

    Whatever the template does not have, such as an injected sidecar, is taken to stay as it is.
    """
    if template is None:
        return pod
    fresh = {each.name: each for each in as_created(template, ranges).containers}
    containers = [fresh.pop(each.name, each) for each in pod.containers]
    return structs.replace(pod, containers=(*containers, *fresh.values()))
