"""Floors under requests and limits, and ceilings over limits."""

from collections.abc import Iterator

from vpa.model.limit_range import LimitRange, Range
from vpa.model.quantity import Quantity
from vpa.model.resources import rounded_up
from vpa.model.sizing.restriction import Restriction
from vpa.model.sizing.slot import Slot

_FAR_ABOVE = 2.5


def apply_bounds(
    slots: list[Slot], bounds: list[Restriction], ranges: LimitRange, *, guaranteed: bool
) -> list[Restriction]:
    """Bound each slot's wish and limit, and say what kept a request from its target."""
    held: list[Restriction] = []
    for slot in slots:
        if slot.wish is not None:
            held += _lower(slot, bounds, guaranteed=guaranteed)
            held += _raise(slot, bounds, ranges, guaranteed=guaranteed)
    return held


def _lower(slot: Slot, bounds: list[Restriction], *, guaranteed: bool) -> Iterator[Restriction]:
    for each in bounds:
        if (most := each.limit_at_most.get(slot.container.name)) and slot.wish and slot.sets_limit:
            # A request that reached its limit could make the pod Guaranteed.
            tied = guaranteed or slot.basis[0] == slot.basis[1]
            request = most if tied else slot.like(most, slot.amount(most) - 1)
            request = max(request, slot.policy.min_allowed.get(slot.resource, request))
            most = max(most, request)
            if (limit := slot.new_limit(slot.wish)) and limit > most:
                slot.bound_limit(most=most)
                slot.wish = min(slot.wish, request)
                # Far above the request, it is only a large ratio that has been cut short.
                if slot.amount(slot.wish) * _FAR_ABOVE > slot.amount(most):
                    yield each


def _raise(
    slot: Slot, bounds: list[Restriction], ranges: LimitRange, *, guaranteed: bool
) -> list[Restriction]:
    name, resource, held = slot.container.name, slot.resource, []
    allowed = slot.policy.max_allowed.get(resource)
    highest_limit = _highest_limit(slot, allowed, guaranteed=guaranteed)
    for each in bounds:
        request, limit = each.at_least.get(name), each.limit_at_least.get(name)
        if not each.restores:
            request, limit = _within(request, allowed), _within(limit, highest_limit)
        if limit and slot.sets_limit:
            limit = _within(limit, ranges.container.max.get(resource)) or limit
            # It keeps its class only if the request leads, and the limit follows it.
            needed = limit if guaranteed else _request_for(limit, slot, ranges)
            request = max(filter(None, (request, needed)), default=None)
            if not guaranteed:
                slot.bound_limit(least=limit)
        if request and slot.wish and slot.wish < request:
            slot.wish, held = request, [each]
        if each.restores:
            slot.restored = max(filter(None, (slot.restored, request)), default=None)
            slot.restores_limit |= bool(limit and slot.limit and slot.limit < limit)
    return held


def _request_for(limit: Quantity, slot: Slot, ranges: LimitRange) -> Quantity | None:
    """The least that a LimitRange lets go with this limit."""
    ratios = (each.max_ratio.get(slot.resource) for each in (ranges.container, ranges.pod))
    ratio = min(filter(None, ratios), default=None)
    if ratio is None:
        return None
    least = rounded_up(slot.resource, slot.amount(limit) * 1000 / ratio.millis)
    # The API server divides in floating point, and so refuses some exact ratios.
    exact = Range(max_ratio={slot.resource: ratio}).allows(slot.resource, least, limit)
    return least if exact else rounded_up(slot.resource, slot.amount(least) + 1)


def _highest_limit(slot: Slot, allowed: Quantity | None, *, guaranteed: bool) -> Quantity | None:
    """A floor gives way to what the user has capped, or a peak at the limit would creep past it."""
    if allowed and not guaranteed and slot.limit:
        allowed = max(slot.limit, slot.new_limit(allowed) or slot.limit)
    return min(filter(None, (allowed, slot.ceiling)), default=None)


def _within(least: Quantity | None, most: Quantity | None) -> Quantity | None:
    return min(least, most) if least and most else least
