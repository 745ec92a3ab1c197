"""Upstream's caps, in upstream's order and with its rounding. The conformance vectors pin them."""

from vpa.model.limit_range import LimitRange, Range
from vpa.model.pod import Role
from vpa.model.quantity import Quantity
from vpa.model.sizing.restriction import Restriction, by_limit_range, by_own_limit
from vpa.model.sizing.slot import Slot


def apply_caps(resource: str, slots: list[Slot], ranges: LimitRange) -> list[Restriction]:
    """Adjust each slot's wish, and say what lowered one, other than the VPA's own policy."""
    held = []
    if ranges.pod.min or ranges.pod.max:
        lasting = [slot for slot in slots if slot.container.role is not Role.INIT]
        if _scale_into_pod_range(resource, lasting, ranges.pod):
            held.append(by_limit_range(resource, "the pod"))
    low, high = ranges.container.min.get(resource), ranges.container.max.get(resource)
    for slot in slots:
        if slot.wish is None:
            continue
        if low:
            least = max(low, _request_at_limit(slot, low) or low)
            slot.raise_to(least, "fit Min in container LimitRange")
        if high and slot.lower_to(_request_at_limit(slot, high), "fit Max in container LimitRange"):
            held.append(by_limit_range(resource, f"container {slot.container.name}"))
        if resource in slot.policy.min_allowed:
            slot.raise_to(slot.policy.min_allowed[resource], "minAllowed")
        if resource in slot.policy.max_allowed:
            slot.lower_to(slot.policy.max_allowed[resource], "maxAllowed")
        if not slot.scales_limit and slot.lower_to(slot.outcome(slot.wish)[1], "container limit"):
            held.append(by_own_limit(resource, slot.container.name))
    return held


def _request_at_limit(slot: Slot, limit: Quantity) -> Quantity | None:
    """The request whose scaled limit would be `limit`."""
    had, had_limit = slot.basis_amounts
    if not (had_limit and slot.scales_limit):
        return None
    if not had or (had == had_limit and slot.basis[0] == slot.basis[1]):
        return limit
    return slot.like(slot.request, had * slot.amount(limit) // had_limit)


def _scale_into_pod_range(resource: str, slots: list[Slot], allowed: Range) -> bool:
    """Scale all advised values by one factor into what the others leave. True if that is down."""
    advised = [slot for slot in slots if slot.wish is not None]
    if not advised:
        return False
    amount = advised[0].amount
    low, high = amount(allowed.min.get(resource)), amount(allowed.max.get(resource))
    requests = sum(amount(slot.wish) for slot in advised)
    limits = sum(amount(slot.new_limit(slot.wish)) for slot in advised if slot.scales_limit)
    fixed_requests = sum(amount(slot.request) for slot in slots if slot.wish is None)
    fixed_limits = sum(amount(slot.outcome(slot.wish)[1]) for slot in slots) - limits

    if requests and requests + fixed_requests < low:
        _scale(advised, low - fixed_requests, requests, round_up=True)
    elif limits and fixed_limits < high < limits + fixed_limits:
        # A container with no limit is scaled along, as upstream does; one with a fixed limit
        # takes the same share of the range whatever it requests.
        movable = [slot for slot in advised if slot.scales_limit]
        _scale(movable, high - fixed_limits, limits, round_up=False)
        return True
    elif limits and limits + fixed_limits < low:
        _scale(advised, low - fixed_limits, limits, round_up=True)
    return False


def _scale(slots: list[Slot], numerator: int, denominator: int, *, round_up: bool) -> None:
    for slot in slots:
        product = slot.amount(slot.wish) * numerator
        slot.wish = slot.like(slot.wish, (product + round_up * (denominator - 1)) // denominator)
