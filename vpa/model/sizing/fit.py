"""Keep a pod acceptable: go from what it has towards what is wished, as far as is allowed.

The pod as it came is the one point known to be acceptable. Every constraint is just a test of a
proposal, so that any mix of them is met by the same search.
"""

from collections.abc import Callable, Iterator, Sequence

from vpa.model.limit_range import LimitRange, Range
from vpa.model.pod import PodSpec, pod_total
from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.resources import quantity_of
from vpa.model.sizing.restriction import Restriction, by_limit_range, by_own_limit, by_pod_resources
from vpa.model.sizing.slot import Slot

# A request for each slot; None leaves that container as it is.
Proposal = Sequence[Quantity | None]


def fit(
    slots: list[Slot],
    start: Proposal,
    spec: PodSpec,
    ranges: LimitRange,
    restrictions: list[Restriction],
) -> list[Restriction]:
    """Move each slot's wish back towards `start` as needed, and say what made that necessary."""
    causes: list[Restriction] = []
    on_each = [
        each for each in restrictions if each.at_most or not (each.may_rise and each.may_fall)
    ]
    for index, slot in enumerate(slots):
        if slot.wish is None:
            continue
        if on_each:
            causes += _restrict(slot, start[index], on_each)
        if broken := _container_faults(slot, slot.wish, spec, ranges.container):
            causes += broken
            _fit_container(slot, start[index], spec, ranges.container)
    if broken := _pod_faults(slots, [slot.wish for slot in slots], spec, ranges.pod, restrictions):
        causes += broken
        _fit_pod(slots, start, spec, ranges, restrictions)
    return causes


def _restrict(
    slot: Slot, origin: Quantity | None, restrictions: list[Restriction]
) -> Iterator[Restriction]:
    before = slot.amount(slot.outcome(origin)[0])
    for restriction in restrictions:
        if slot.wish is None:
            return
        if restriction.only is not None and slot.container.name not in restriction.only:
            continue
        wished = slot.amount(slot.wish)
        most = restriction.at_most.get(slot.container.name)
        blocked = not restriction.may_rise if wished > before else not restriction.may_fall
        if blocked:
            slot.wish = _staying(slot, origin, restriction)
        elif restriction.forces and most and wished > slot.amount(most):
            slot.wish = most
        elif most is not None and wished > max(before, slot.amount(most)):
            slot.wish = most if slot.amount(most) > before else origin
        else:
            continue
        if wished != before:
            yield restriction


def _staying(slot: Slot, origin: Quantity | None, restriction: Restriction) -> Quantity | None:
    """The request stays where it is, which does not stand in the way of a rollback."""
    has = slot.outcome(origin)[0]
    if restriction.reason is not Reason.KUEUE and has:
        if slot.restored and has < slot.restored:
            return slot.restored
        if slot.restores_limit:
            return has
    return origin


def _container_faults(
    slot: Slot, proposed: Quantity | None, spec: PodSpec, allowed: Range
) -> list[Restriction]:
    resource, faults = slot.resource, []
    request, limit = slot.outcome(proposed)
    follows = slot.limit_amount and slot.scales_limit
    if not follows and request is not None and limit is not None and limit < request:
        faults.append(by_own_limit(resource, slot.container.name))
    ranged = allowed.min or allowed.max or allowed.max_ratio
    if ranged and not allowed.allows(resource, request, limit):
        faults.append(by_limit_range(resource, f"container {slot.container.name}"))
    most = spec.resources.limits.get(resource)
    if most is not None and ((request and most < request) or (limit and most < limit)):
        faults.append(by_pod_resources(resource))
    return faults


def _pod_faults(
    slots: list[Slot],
    proposal: Proposal,
    spec: PodSpec,
    allowed: Range,
    restrictions: list[Restriction],
) -> list[Restriction]:
    resource, amount = slots[0].resource, slots[0].amount
    # Pod-level values stand in for the containers' sums.
    request, limit = spec.resources.requests.get(resource), spec.resources.limits.get(resource)
    ranged = allowed.min or allowed.max or allowed.max_ratio
    if not (restrictions or ranged) and request is None and limit is None:
        return []
    totals = _totals(slots, proposal)
    faults = []
    if ranged and not allowed.allows(
        resource,
        request or quantity_of(resource, totals[0]),
        limit or quantity_of(resource, totals[1]) or None,
    ):
        faults.append(by_limit_range(resource, "the pod"))
    envelope = limit if request is None else request
    if envelope is not None and totals[0] > amount(envelope) and _grows(slots, totals, 0):
        faults.append(by_pod_resources(resource))
    overhead = amount(spec.overhead.get(resource))
    for each in restrictions:
        for side, most, stated in (0, each.total_requests, request), (1, each.total_limits, limit):
            exceeded = most is not None and stated is None and totals[side] + overhead > most
            if exceeded and _grows(slots, totals, side):
                faults.append(each)
    return faults


def _totals(slots: list[Slot], proposal: Proposal) -> tuple[int, int]:
    """The pod's requests and its limits."""
    requests, limits = [], []
    for index, slot in enumerate(slots):
        request, limit = slot.outcome(proposal[index])
        requests.append((slot.container.role, slot.amount(request)))
        limits.append((slot.container.role, slot.amount(limit)))
    return pod_total(requests), pod_total(limits)


def _grows(slots: list[Slot], totals: tuple[int, int], side: int) -> bool:
    """No ceiling forces a pod below what it came with."""
    had = [(s.container.role, s.limit_amount if side else s.request_amount) for s in slots]
    return totals[side] > pod_total(had)


def _fit_container(slot: Slot, origin: Quantity | None, spec: PodSpec, allowed: Range) -> None:
    _retreat([slot], [origin], lambda only: not _container_faults(slot, only[0], spec, allowed))


def _fit_pod(
    slots: list[Slot],
    start: Proposal,
    spec: PodSpec,
    ranges: LimitRange,
    restrictions: list[Restriction],
) -> None:
    def allowed(proposal: Proposal) -> bool:
        # One by one the containers fit by now, but the search must not undo that.
        return not _pod_faults(slots, proposal, spec, ranges.pod, restrictions) and not any(
            slot.wish is not None and _container_faults(slot, request, spec, ranges.container)
            for slot, request in zip(slots, proposal, strict=True)
        )

    _retreat(slots, start, allowed)


def _retreat(slots: list[Slot], start: Proposal, allowed: Callable[[Proposal], bool]) -> None:
    wish = [slot.wish for slot in slots]
    # Under a ceiling every decrease is free and makes room; above a floor, every increase.
    moves = list(zip(slots, start, wish, strict=True))
    rises = [slot.amount(to) > slot.amount(slot.outcome(at)[0]) for slot, at, to in moves]
    decreases = [at if rise else to for (_, at, to), rise in zip(moves, rises, strict=True)]
    increases = [to if rise else at for (_, at, to), rise in zip(moves, rises, strict=True)]
    footing = next(filter(allowed, (decreases, increases)), start)
    reached = _bisect(slots, footing, wish, allowed) if allowed(footing) else start
    for slot, request in zip(slots, reached, strict=True):
        slot.wish = request


def _bisect(
    slots: list[Slot], good: Proposal, bad: Proposal, allowed: Callable[[Proposal], bool]
) -> Proposal:
    """The allowed point on the line from `good` to `bad` that is nearest to `bad`."""
    origins = [slot.amount(slot.outcome(at)[0]) for slot, at in zip(slots, good, strict=True)]
    spans = [
        0 if to is None else slot.amount(to) - origin
        for slot, to, origin in zip(slots, bad, origins, strict=True)
    ]
    steps = max(map(abs, spans))

    def point(step: int) -> Proposal:
        return [
            slot.like(to, origin + moved) if (moved := span * step // steps) else at
            for slot, at, to, origin, span in zip(slots, good, bad, origins, spans, strict=True)
        ]

    best, low, high = good, 0, steps
    while high - low > 1:
        middle = (low + high) // 2
        if allowed(candidate := point(middle)):
            best, low = candidate, middle
        else:
            high = middle
    return best
