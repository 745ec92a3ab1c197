"""Upstream's caps, in upstream's order and with its rounding. The conformance vectors pin them."""

from vpa.model.limit_range import LimitRange, Range
from vpa.model.pod import Role
from vpa.model.quantity import Quantity
from vpa.model.sizing.slot import Slot


def apply_caps(resource: str, slots: list[Slot], ranges: LimitRange) -> None:
    if ranges.pod.min or ranges.pod.max:
        lasting = [slot for slot in slots if slot.container.role is not Role.INIT]
        _scale_into_pod_range(resource, lasting, ranges.pod)
    for slot in slots:
        if slot.wish is None:
            continue
        low, high = ranges.container.min.get(resource), ranges.container.max.get(resource)
        if low:
            least = max(low, _request_at_limit(slot, low) or low)
            slot.raise_to(least, "fit Min in container LimitRange")
        if high:
            slot.lower_to(_request_at_limit(slot, high), "fit Max in container LimitRange")
        slot.raise_to(slot.policy.min_allowed.get(resource), "minAllowed")
        slot.lower_to(slot.policy.max_allowed.get(resource), "maxAllowed")
        if not slot.scales_limit:
            slot.lower_to(slot.limit, "container limit")


def _request_at_limit(slot: Slot, limit: Quantity) -> Quantity | None:
    """The request whose scaled limit would be `limit`."""
    if not (slot.limit and slot.scales_limit):
        return None
    if not slot.request or slot.request == slot.limit:
        return limit
    scaled = slot.amount(slot.request) * slot.amount(limit) // slot.amount(slot.limit)
    return slot.like(slot.request, scaled)


def _scale_into_pod_range(resource: str, slots: list[Slot], allowed: Range) -> None:
    """Scale all advised values by one factor, into what the other containers leave."""
    advised = [slot for slot in slots if slot.wish is not None]
    if not advised:
        return
    amount = advised[0].amount
    low, high = amount(allowed.min.get(resource)), amount(allowed.max.get(resource))
    scaling = [slot for slot in advised if slot.new_limit(slot.wish)]
    requests = sum(amount(slot.wish) for slot in advised)
    limits = sum(amount(slot.new_limit(slot.wish)) for slot in scaling)
    fixed_requests = sum(amount(slot.request) for slot in slots if slot.wish is None)
    fixed_limits = sum(amount(slot.limit) for slot in slots if not slot.new_limit(slot.wish))

    if requests and requests + fixed_requests < low:
        _scale(advised, low - fixed_requests, requests, round_up=True)
    elif limits and fixed_limits < high < limits + fixed_limits:
        # A container with no limit is scaled along, as upstream does; one with a fixed limit
        # takes the same share of the range whatever it requests.
        movable = [slot for slot in advised if slot.scales_limit]
        _scale(movable, high - fixed_limits, limits, round_up=False)
    elif limits and limits + fixed_limits < low:
        _scale(advised, low - fixed_limits, limits, round_up=True)


def _scale(slots: list[Slot], numerator: int, denominator: int, *, round_up: bool) -> None:
    for slot in slots:
        product = slot.amount(slot.wish) * numerator
        slot.wish = slot.like(slot.wish, (product + round_up * (denominator - 1)) // denominator)
