"""Comparing two sizes of a pod, container by container."""

from msgspec.structs import replace

from vpa.model.footprint import amount_in
from vpa.model.pod import Container, PodSpec
from vpa.model.resources import MEMORY, RESOURCES


def requests_of(spec: PodSpec) -> dict[tuple[str, str], int]:
    """By container and resource, in millicores or bytes; 0 where there is none."""
    return {
        (container.name, name): amount_in(container.resources.requests, name)
        for container in spec.lasting
        for name in RESOURCES
    }


def limits_of(spec: PodSpec) -> dict[tuple[str, str], int]:
    """The same for limits."""
    return {
        (container.name, name): amount_in(container.resources.limits, name)
        for container in spec.lasting
        for name in RESOURCES
    }


def stated_in(spec: PodSpec) -> list[set[tuple[str, str]]]:
    """Which requests it has at all, and which limits."""
    return [{key for key, has in side(spec).items() if has} for side in (requests_of, limits_of)]


def same_size(one: PodSpec, other: PodSpec) -> bool:
    return one is other or (
        requests_of(one) == requests_of(other) and limits_of(one) == limits_of(other)
    )


def asks_less(new: PodSpec, old: PodSpec) -> bool:
    """Whether any request is lower."""
    before = requests_of(old)
    return any(amount < before.get(key, 0) for key, amount in requests_of(new).items())


def lowered_memory_limits(new: PodSpec, old: PodSpec) -> frozenset[str]:
    """The containers whose memory limit is lower."""
    before = limits_of(old)
    return frozenset(
        container
        for (container, name), amount in limits_of(new).items()
        if name == MEMORY and 0 < amount < before.get((container, name), 0)
    )


def larger_of(one: PodSpec, other: PodSpec) -> PodSpec:
    """The containers of `one`, each request raised to that of `other`."""

    def raised(each: Container) -> Container:
        twin, requests = other.container(each.name), dict(each.resources.requests)
        for name, amount in twin.resources.requests.items() if twin else ():
            requests[name] = max(amount, requests.get(name, amount))
        return replace(each, resources=replace(each.resources, requests=requests))

    return replace(one, containers=tuple(map(raised, one.containers)))
