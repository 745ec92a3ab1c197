"""Pods' sizes as plain numbers, and which changes to them are a risk."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.pod import Pod, PodSpec
from vpa.model.resources import CPU, MEMORY, RESOURCES, Resources, quantity_of

# A request may fall this far without probation.
_SMALL_STEP = 0.25
# Advice moves by a bucket of 5% now and then, which must not start a rollout's probation anew.
_FOLLOWERS_SLACK = 0.05


class Amounts(NamedTuple):
    """Millicores or bytes; 0 where there is none."""

    request: int
    limit: int


# A container and a resource.
Key = tuple[str, str]
Sizes = Mapping[Key, Amounts]


def sizes_of(spec: PodSpec, workload: WorkloadSnapshot) -> Sizes:
    """Only what the VPA controls."""
    sizes = {}
    for container in spec.lasting:
        policy = workload.vpa.policy_for(container.name)
        for resource in filter(policy.controls, RESOURCES):
            request, limit = container.resources.amounts(resource)
            if any(amounts := Amounts(request, 0 if policy.requests_only else limit)):
                sizes[container.name, resource] = amounts
    return sizes


def asked_by(pod: Pod, workload: WorkloadSnapshot) -> Sizes:
    """A boost says nothing of the CPU that a container can live on."""
    boosted = {(name, CPU) for name in workload.sizer.boosted(pod)} if pod.boosted else set()
    return {key: each for key, each in sizes_of(pod.spec, workload).items() if key not in boosted}


def lowered(new: Sizes, old: Sizes) -> frozenset[Key]:
    """By more than the byte or millicore with which a limit is applied again."""
    return frozenset(
        key
        for key in new.keys() & old.keys()
        if new[key].request < old[key].request - 1 or 0 < new[key].limit < old[key].limit - 1
    )


def lowered_limits(new: Sizes, old: Sizes) -> frozenset[Key]:
    return lowered(new, {key: Amounts(0, each.limit) for key, each in old.items()})


def is_risky(new: Sizes, old: Sizes, slack: float = 0) -> bool:
    return any(
        new[key].request < old[key].request * (1 - _SMALL_STEP)
        or 0 < new[key].limit < old[key].limit * (1 - slack) - 1
        for key in new.keys() & old.keys()
    )


def is_unproven(new: Sizes, old: Sizes, proven: Sizes) -> bool:
    """Whether a pod that goes from `old` to `new` would be the first to try such a size."""
    proven = {**old, **proven}
    slack = _FOLLOWERS_SLACK if is_risky(proven, old) else 0
    return is_risky(new, proven, slack)


def bulk(sizes: Sizes) -> tuple[int, ...]:
    """To sort by. A boosted pod, which lacks a part, comes last. Then by memory, then by CPU."""
    memory = sum(sum(each) for (_, resource), each in sizes.items() if resource == MEMORY)
    return -len(sizes), memory, sum(map(sum, sizes.values()))


def only(sizes: Sizes, keys: Iterable[Key]) -> Sizes:
    return {key: sizes[key] for key in sorted(keys) if key in sizes}


def raised(sizes: Sizes, floor: Sizes) -> Sizes:
    """Of both, the larger."""
    both = {key: Amounts(*map(max, sizes[key], floor[key])) for key in sizes.keys() & floor.keys()}
    return {**sizes, **floor, **both}


def by_container(sizes: Sizes) -> dict[str, Resources]:
    found: dict[str, Resources] = {}
    for (container, resource), amounts in sorted(sizes.items()):
        sides = ({resource: quantity_of(resource, each)} if each else {} for each in amounts)
        found[container] = found.get(container, Resources()).updated(Resources(*sides))
    return found
