"""Do not ask for a pod that no node could ever hold."""

from collections.abc import Iterator
from operator import attrgetter

from vpa.model.footprint import amount_in, size_of
from vpa.model.guards.request import SizingRequest
from vpa.model.node import Size
from vpa.model.reasons import Reason
from vpa.model.resources import CPU, MEMORY, amount_of, quantity_of
from vpa.model.sizing import Restriction, upper_estimate


def restrict(request: SizingRequest, earlier: list[Restriction]) -> Iterator[Restriction]:
    rooms = request.view.rooms(request.placement, request.chain[0])
    if not rooms:
        return
    # Most pods are so far below the largest node that there is no need to size them.
    widest = max(rooms, key=attrgetter("cpu_millis"))
    estimate = upper_estimate(request.spec, request.vpa, request.ranges)
    if estimate and widest.holds(estimate + _floors(earlier)):
        yield _within(widest.cpu_millis)
        return
    # Keep as little as possible from rising: nothing, one resource, both.
    for kept in ((), (CPU,), (MEMORY,), (CPU, MEMORY)):
        restrictions = [
            Restriction(resource, Reason.NODE_SIZE, _message(resource), may_rise=False)
            for resource in kept
        ]
        size = size_of(request.size([*earlier, *restrictions]).after)
        if fitting := [room for room in rooms if room.holds(size)]:
            break
    if fitting and MEMORY in kept:
        largest = max(fitting, key=attrgetter("memory_bytes"))
        if enough := _for_starved(request, earlier, largest):
            restrictions[-1], fitting = enough, [largest]
    yield from restrictions
    yield _within(max((room.cpu_millis for room in fitting), default=size.cpu_millis))


def _floors(restrictions: list[Restriction]) -> Size:
    """No less than they add to a pod's requests."""
    added = dict.fromkeys((CPU, MEMORY), 0)
    for each in restrictions:
        for least in (*each.at_least.values(), *each.limit_at_least.values()):
            added[each.resource] += amount_of(each.resource, least)
    return Size(added[CPU], added[MEMORY])


def _for_starved(
    request: SizingRequest, earlier: list[Restriction], room: Size
) -> Restriction | None:
    """Advice comes from usage and kills, so a limit below the target is one that kills.

    Such a container is not left as it is. It gets the least that takes its limit to the target, or
    to the node's size, as far as the node can hold that.
    """
    at_most = {each.name: quantity_of(MEMORY, 0) for each in request.spec.containers}
    for name, resized in request.size(earlier).containers.items():
        advice = request.vpa.status.advice.get(name)
        target = amount_in(advice.target, MEMORY) if advice else 0
        needed = min(target, room.memory_bytes)
        limit = amount_in(resized.container.resources.limits, MEMORY)
        new_limit = amount_in(resized.limits, MEMORY)
        if 0 < limit < min(needed, new_limit):
            wanted = amount_in(resized.requests, MEMORY)
            at_most[name] = quantity_of(MEMORY, wanted * min(needed, new_limit) // new_limit)
    if not any(at_most.values()):
        return None
    message = _message(MEMORY)
    return Restriction(
        MEMORY, Reason.NODE_SIZE, message, at_most=at_most, total_requests=room.memory_bytes
    )


def _within(cpu_millis: int) -> Restriction:
    """The advice is within this already. It is for the startup boost, which comes on top."""
    return Restriction(CPU, Reason.NODE_SIZE, _message(CPU), total_requests=cpu_millis)


def _message(resource: str) -> str:
    return (
        f"with the advised {resource} the pod fits no node that it may run on; add a larger node, "
        "set maxAllowed, or name a node that an autoscaler can add with --largest-node"
    )
