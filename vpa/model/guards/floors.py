"""The guards that keep a pod from being made too small."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from msgspec import structs

from vpa.model.footprint import amount_in
from vpa.model.guards.request import SizingRequest
from vpa.model.pod import Container
from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.resources import (
    CPU,
    MEMORY,
    MIB,
    RESOURCES,
    amount_of,
    quantity_of,
    readable,
    rounded_up,
)
from vpa.model.sizing import Bound, Restriction

PROBATION, ROLLBACK, RESTORE_LIMIT = "probation", "rollback", "restore-limit"
PEAK, HEAP, READ_AT_START = "peak", "heap", "read-at-start"
MAX_DECREASE = "max-decrease"
_PEAK_MARGIN = 0.15
_ESTIMATES, _NEAR = (Reason.PEAK, Reason.HEAP), 1.1
# A runtime needs stacks, code and buffers beside its heap.
_HEAP_OVERHEAD, _LEAST_HEAP_OVERHEAD_BYTES = 0.25, 128 * MIB


def recorded(guard: str) -> Callable[[SizingRequest, list[Restriction]], Iterator[Restriction]]:
    """A guard whose floors the updater works out."""
    return partial(_recorded, guard)


def _recorded(guard: str, request: SizingRequest, _: object) -> Iterator[Restriction]:
    for floor in request.bounds.floors:
        if floor.guard != guard or request.now >= floor.until:
            continue
        if (floor.in_place_only and not request.in_place) or (floor.but_first and request.first):
            continue
        restores = floor.reason is Reason.ROLLED_BACK and not (
            floor.in_place_only or request.spared
        )
        for resource in RESOURCES:
            requests: dict[str, Quantity] = {}
            limits: dict[str, Quantity] = {}
            for container in request.spec.lasting:
                if least := floor.at_least.get(container.name):
                    # Any other floor leaves a pod that is below it, or on its way there, alone.
                    specs = (
                        (request.spec, *request.charged) if request.exists and not restores else ()
                    )
                    own = (spec.container(container.name) for spec in specs)
                    sizes = [least, *(each.resources for each in own if each)]
                    requests |= _lower(container.name, resource, *(s.requests for s in sizes))
                    limits |= _lower(container.name, resource, *(s.limits for s in sizes))
            if requests or limits:
                yield Restriction(
                    resource,
                    floor.reason,
                    floor.message,
                    at_least=requests,
                    limit_at_least=limits,
                    restores=restores,
                    in_place_only=floor.in_place_only,
                )


def peak(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    for name, used in request.view.record(request.vpa).memory_peaks.items():
        container = request.spec.container(name)
        if container and (own := request.own_limit(container, MEMORY)):
            least = rounded_up(MEMORY, used.whole * (1 + _PEAK_MARGIN))
            # The template's limit has been enough, so the margin alone is no cause to exceed it.
            least = min(least, own) if used <= own else least
            message = _stays(name, MEMORY, least, f"a replica has used {readable(MEMORY, used)}")
            yield Restriction(MEMORY, Reason.PEAK, message, limit_at_least={name: least})


def heap(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    for container in request.spec.lasting:
        if container.heap:
            stated_by, size = container.heap.stated_by, container.heap.size_bytes
            least = rounded_up(
                MEMORY, size + max(size * _HEAP_OVERHEAD, _LEAST_HEAP_OVERHEAD_BYTES)
            )
            why = f"{stated_by} gives it a heap of {readable(MEMORY, quantity_of(MEMORY, size))}"
            yield from _not_below(least, request, container, MEMORY, Reason.HEAP, why)


def read_at_start(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    for container in request.spec.lasting if request.in_place else ():
        for resource in container.reads_at_start:
            if (
                has := container.resources.limits.get(resource)
            ) and resource not in container.restarts_for:
                why = "its process read that at its start, and only a restart would tell it of less"
                yield from _not_below(has, request, container, resource, Reason.READ_AT_START, why)


def from_settings(request: SizingRequest) -> Iterator[Restriction]:
    settings = request.settings
    for resource, least in (CPU, settings.cpu_limit_floor), (MEMORY, settings.memory_limit_floor):
        for container in request.spec.lasting if least else ():
            why = f"the setting {resource}-limit-floor says so"
            yield from _not_below(least, request, container, resource, Reason.LIMIT_FLOOR, why)
    if settings.max_decrease is None:
        return
    if any(floor.guard == MAX_DECREASE for floor in request.bounds.floors):
        yield from _recorded(MAX_DECREASE, request, None)
        return
    for resource in RESOURCES:  # No size has been proven, so the step is from the pod's own.
        at_least = {
            each.name: one_step_below(
                amount_in(each.resources.requests, resource), resource, settings.max_decrease
            )
            for each in request.spec.lasting
        }
        yield Restriction(
            resource, Reason.MAX_DECREASE, step_message(settings.max_decrease), at_least=at_least
        )


def for_bound(restrictions: list[Restriction], bound: Bound) -> list[Restriction]:
    """A peak moves a little all the time. A pod that is near such a floor is within its bounds."""
    if bound == "target":
        return restrictions

    def loosened(each: Restriction) -> Restriction:
        limits = each.limit_at_least.items() if bound == "upper" else ()
        near = {
            name: rounded_up(each.resource, amount_of(each.resource, q) * _NEAR)
            for name, q in limits
        }
        return structs.replace(each, limit_at_least=near)

    return [loosened(each) if each.reason in _ESTIMATES else each for each in restrictions]


def one_step_below(amount: int, resource: str, percent: float) -> Quantity:
    return min(quantity_of(resource, amount), rounded_up(resource, amount * (100 - percent) / 100))


def step_message(percent: float) -> str:
    return f"max-decrease lets a request fall by {percent:g}% at a time"


def _not_below(
    least: Quantity | None,
    request: SizingRequest,
    container: Container,
    resource: str,
    reason: Reason,
    why: str,
) -> Iterator[Restriction]:
    """Whoever gave the template a lower limit than that knows better."""
    if least and (own := request.own_limit(container, resource)):
        least = min(least, own)
        message = _stays(container.name, resource, least, why)
        floor, in_place_only = {container.name: least}, reason is Reason.READ_AT_START
        yield Restriction(
            resource, reason, message, limit_at_least=floor, in_place_only=in_place_only
        )


def _stays(container: str, resource: str, least: Quantity, why: str) -> str:
    limit = f"the {resource} limit of container {container}"
    return f"{limit} stays at {readable(resource, least)} or more, since {why}"


def _lower(container: str, resource: str, *sides: Mapping[str, Quantity]) -> dict[str, Quantity]:
    if all(resource in side for side in sides):
        return {container: min(side[resource] for side in sides)}
    return {}
