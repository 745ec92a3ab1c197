"""Keep a pod acceptable: go from what it has towards what is wished, as far as is allowed.

The pod as it came is the one point known to be acceptable. Every constraint is just a test of a
proposal, so that any mix of them is met by the same search.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from vpa.model.limit_range import LimitRange, Range
from vpa.model.pod import PodSpec, pod_total
from vpa.model.quantity import Quantity
from vpa.model.resources import quantity_of
from vpa.model.sizing.restriction import Restriction, by_limit_range, by_own_limit, by_pod_resources
from vpa.model.sizing.slot import Slot

# A request for each slot; None leaves that container as it is.
Proposal = Sequence[Quantity | None]


@dataclass(frozen=True, slots=True)
class Constraint:
    cause: Restriction
    allows: Callable[[Proposal], bool]


def fit(
    slots: list[Slot],
    start: Proposal,
    spec: PodSpec,
    ranges: LimitRange,
    restrictions: list[Restriction],
) -> list[Restriction]:
    """Move each slot's wish back towards `start` as needed, and say what made that necessary."""
    causes: list[Restriction] = []
    for slot, origin in zip(slots, start, strict=True):
        if slot.wish is not None:
            causes += _restrict(slot, origin, restrictions)
            constraints = list(_container_constraints(slot, spec, ranges.container))
            causes += _approach([slot], [origin], constraints)
    if constraints := list(_pod_constraints(slots, spec, ranges.pod, restrictions)):
        # One by one they are met by now, but the search must not undo that.
        for index, slot in enumerate(slots):
            if slot.wish is not None:
                own = _container_constraints(slot, spec, ranges.container)
                constraints += [_on_one(index, constraint) for constraint in own]
        causes += _approach(slots, start, constraints)
    return causes


def _restrict(
    slot: Slot, origin: Quantity | None, restrictions: list[Restriction]
) -> Iterator[Restriction]:
    before = slot.amount(slot.outcome(origin)[0])
    for restriction in restrictions:
        if slot.wish is None:
            return
        wished = slot.amount(slot.wish)
        most = restriction.at_most.get(slot.container.name)
        blocked = not restriction.may_rise if wished > before else not restriction.may_fall
        if blocked:
            slot.wish = origin
        elif restriction.forces and most and wished > slot.amount(most):
            slot.wish = most
        elif most is not None and wished > max(before, slot.amount(most)):
            slot.wish = most if slot.amount(most) > before else origin
        else:
            continue
        if wished != before:
            yield restriction


def _container_constraints(slot: Slot, spec: PodSpec, allowed: Range) -> Iterator[Constraint]:
    resource, name = slot.resource, slot.container.name

    def within_own_limit(proposal: Proposal) -> bool:
        request, limit = slot.outcome(proposal[0])
        return request is None or limit is None or request <= limit

    def within_range(proposal: Proposal) -> bool:
        return allowed.allows(resource, *slot.outcome(proposal[0]))

    def within_pod_limit(proposal: Proposal) -> bool:
        return all(not value or value <= pod_limit for value in slot.outcome(proposal[0]))

    if slot.limit is not None and not (slot.limit and slot.scales_limit):
        yield Constraint(by_own_limit(resource, name), within_own_limit)
    if allowed.min or allowed.max or allowed.max_ratio:
        yield Constraint(by_limit_range(resource, f"container {name}"), within_range)
    if resource in spec.resources.limits:
        pod_limit = spec.resources.limits[resource]
        yield Constraint(by_pod_resources(resource), within_pod_limit)


def _pod_constraints(
    slots: list[Slot], spec: PodSpec, allowed: Range, restrictions: list[Restriction]
) -> Iterator[Constraint]:
    resource, amount = slots[0].resource, slots[0].amount
    stated = spec.resources.requests.get(resource), spec.resources.limits.get(resource)

    def totals(proposal: Proposal) -> tuple[int, int]:
        outcomes = [(s.container.role, s.outcome(x)) for s, x in zip(slots, proposal, strict=True)]
        requests = pod_total((role, amount(request)) for role, (request, _) in outcomes)
        return requests, pod_total((role, amount(limit)) for role, (_, limit) in outcomes)

    def within_range(proposal: Proposal) -> bool:
        # Pod-level values stand in for the containers' sums.
        request, limit = (
            own or quantity_of(resource, total)
            for own, total in zip(stated, totals(proposal), strict=True)
        )
        return allowed.allows(resource, request, limit or None)

    def at_most(cause: Restriction, side: int, most: int) -> Constraint:
        most = max(most, totals([None] * len(slots))[side])
        return Constraint(cause, lambda proposal: totals(proposal)[side] <= most)

    if allowed.min or allowed.max or allowed.max_ratio:
        yield Constraint(by_limit_range(resource, "the pod"), within_range)
    if (envelope := stated[0] if stated[0] is not None else stated[1]) is not None:
        yield at_most(by_pod_resources(resource), 0, amount(envelope))
    for restriction in restrictions:
        for side, most in enumerate((restriction.total_requests, restriction.total_limits)):
            if most is not None and stated[side] is None:
                yield at_most(restriction, side, most - amount(spec.overhead.get(resource)))


def _on_one(index: int, constraint: Constraint) -> Constraint:
    return Constraint(constraint.cause, lambda proposal: constraint.allows([proposal[index]]))


def _approach(
    slots: list[Slot], start: Proposal, constraints: list[Constraint]
) -> list[Restriction]:
    wish = [slot.wish for slot in slots]
    broken = [constraint.cause for constraint in constraints if not constraint.allows(wish)]
    if not broken:
        return []

    def allowed(proposal: Proposal) -> bool:
        return all(constraint.allows(proposal) for constraint in constraints)

    # Under a ceiling every decrease is free and makes room; above a floor, every increase.
    moves = list(zip(slots, start, wish, strict=True))
    rises = [slot.amount(to) > slot.amount(slot.outcome(at)[0]) for slot, at, to in moves]
    decreases = [at if rise else to for (_, at, to), rise in zip(moves, rises, strict=True)]
    increases = [to if rise else at for (_, at, to), rise in zip(moves, rises, strict=True)]
    footing = next(filter(allowed, (decreases, increases)), start)
    reached = _bisect(slots, footing, wish, allowed) if allowed(footing) else start
    for slot, request in zip(slots, reached, strict=True):
        slot.wish = request
    return broken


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
