"""From a pod and its VPA to the resources that the pod should have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct, structs

from vpa.model.autoscaler import Autoscaler, Boost, ContainerPolicy, Mode
from vpa.model.footprint import Qos, amount_in, qos_of
from vpa.model.limit_range import LimitRange
from vpa.model.node import Size
from vpa.model.pod import Container, PodSpec, Role
from vpa.model.quantity import MAX_INT64, Quantity
from vpa.model.resources import CPU, MEMORY, RESOURCES, ResourceList, Resources, amount_of
from vpa.model.settings import DEFAULT_SETTINGS, Settings
from vpa.model.sizing.bounds import apply_bounds
from vpa.model.sizing.caps import apply_caps
from vpa.model.sizing.fit import fit
from vpa.model.sizing.restriction import Restriction
from vpa.model.sizing.slot import Limits, Slot

Bound = Literal["target", "lower", "upper"]
_NOTHING = Quantity(0)


class Resized(Struct, gc=False):
    """The values to set on one container, whether or not they differ from what it has."""

    container: Container
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    removed_limits: list[str] = []
    notes: list[str] = []
    boosted: bool = False
    # A floor, a ceiling or a pin has set a limit, which so no longer tells its own ratio.
    off_ratio: bool = False

    @property
    def resources(self) -> Resources:
        old = self.container.resources
        kept = {
            name: limit for name, limit in old.limits.items() if name not in self.removed_limits
        }
        return Resources({**old.requests, **self.requests}, kept | self.limits)

    @property
    def changed(self) -> bool:
        return self.resources != self.container.resources


class Sizing(Struct, gc=False):
    """The result of sizing one pod."""

    before: PodSpec
    containers: dict[str, Resized] = {}
    # What kept some request from its target, other than the VPA's own policy.
    held: list[Restriction] = []
    # The floors and ceilings that applied, whether or not they made a difference.
    bounds: list[Restriction] = []

    @property
    def after(self) -> PodSpec:
        containers = tuple(
            structs.replace(each, resources=self.containers[each.name].resources)
            if each.name in self.containers
            else each
            for each in self.before.containers
        )
        return structs.replace(self.before, containers=containers)

    @property
    def changed(self) -> bool:
        return any(each.changed for each in self.containers.values())


def size_pod(
    spec: PodSpec,
    vpa: Autoscaler,
    ranges: LimitRange,
    *,
    bound: Bound = "target",
    settings: Settings = DEFAULT_SETTINGS,
    restrictions: Sequence[Restriction] = (),
    boosts: Mapping[str, Boost] | None = None,
    max_boost: Quantity | None = None,
    keep_cpu_of: Iterable[str] = (),
    originals: Mapping[str, Resources] | None = None,
    pinned: bool = False,
) -> Sizing:
    """Size a pod for its advice, or for one of the advice's bounds.

    Limits keep the proportions of the `originals`, or else of the spec. With `pinned`, a container
    has each limit that its original has, whatever the spec and the settings say.
    """
    originals = originals or {}
    policies = [(container, vpa.policy_for(container.name)) for container in spec.containers]
    wishes = {} if vpa.mode is Mode.OFF else _wishes(policies, vpa, bound)
    for each in () if vpa.mode is Mode.OFF else (each for each in restrictions if each.restores):
        _wish_to_stay(wishes.setdefault(each.resource, {}), each, policies)
    for name in keep_cpu_of:
        wishes.get(CPU, {}).pop(name, None)
    if boosts and policies:
        wishes.setdefault(CPU, {})
    sizing = Sizing(spec)
    needs_class = any(each.is_bound for each in restrictions) or "raise-only" in (
        settings.cpu_limit,
        settings.memory_limit,
    )
    guaranteed = needs_class and qos_of(spec) is Qos.GUARANTEED
    for resource in sorted(wishes):
        own = [each for each in restrictions if each.resource == resource]
        limits = _limit_rule(resource, settings, ranges, own)
        default, advised = ranges.container.default_limit.get(resource), wishes[resource]
        slots = [
            Slot(
                resource,
                c,
                policy,
                limits,
                default,
                advised.get(c.name),
                originals.get(c.name),
                guaranteed,
                pinned,
            )
            for c, policy in policies
        ]
        sizing.held += apply_caps(resource, slots, ranges)
        bounds = [each for each in own if each.is_bound]
        bounded = apply_bounds(slots, bounds, ranges, guaranteed=guaranteed) if bounds else []
        wished = [slot.wish for slot in slots]
        sizing.held += fit(slots, [None] * len(slots), spec, ranges, own) + bounded
        if bounds and _give_up_floors_out_of_reach(slots, wished):
            fit(slots, [None] * len(slots), spec, ranges, own)
        sizing.bounds += bounds
        if ranges.pod.min or sizing.held:
            _ignore_rounding(slots, advised)
        boosted: list[str] = []
        if boosts and resource == CPU:
            base = [slot.wish for slot in slots]
            boosted = _boost(slots, boosts, max_boost)
            # Only room matters here. The boost is not advice, so what holds advice back spares it.
            fit(slots, base, spec, ranges, [each for each in own if each.may_rise])
        for slot in slots:
            _record(sizing, slot, boosted=slot.container.name in boosted)
    return sizing


def upper_estimate(spec: PodSpec, vpa: Autoscaler, ranges: LimitRange) -> Size | None:
    """No less than `size_pod` requests without a boost, for a fraction of the work.

    None where a LimitRange may scale the whole pod up, or where the pod states its own size.
    """
    if ranges.pod.min or spec.resources.requests:
        return None
    # With a request above the limit that it would be given, a minimum is scaled up too.
    if ranges.container.min and any(
        each.resources.requests.get(resource, limit) > limit
        for resource, limit in ranges.container.default_limit.items()
        for each in spec.containers
        if not each.resources.limits.get(resource)
    ):
        return None
    cpu, memory = amount_in(spec.overhead, CPU), amount_in(spec.overhead, MEMORY)
    for container in spec.containers:
        advice = vpa.status.advice.get(container.name)
        sources = (
            container.resources.requests,
            advice.target if advice else {},
            vpa.policy_for(container.name).min_allowed,
            ranges.container.min,
        )
        cpu += _highest(sources, CPU)
        memory += _highest(sources, MEMORY)
    return Size(cpu, memory)


def _highest(sources: Iterable[ResourceList], resource: str) -> int:
    highest = _NOTHING
    for each in sources:
        if resource in each and each[resource].nanos > highest.nanos:
            highest = each[resource]
    return amount_of(resource, highest)


def _wishes(
    policies: list[tuple[Container, ContainerPolicy]], vpa: Autoscaler, bound: Bound
) -> dict[str, dict[str, Quantity]]:
    """By resource and container. The policy applies here too, since the status may be older."""
    wishes: dict[str, dict[str, Quantity]] = {}
    for container, policy in policies:
        advice = vpa.status.advice.get(container.name)
        if advice is None or container.role is Role.INIT:
            continue
        for resource, quantity in getattr(advice, bound).items():
            if policy.controls(resource) and quantity.nanos >= 0:
                wishes.setdefault(resource, {})[container.name] = quantity
    return wishes


def _wish_to_stay(
    wishes: dict[str, Quantity],
    floor: Restriction,
    policies: list[tuple[Container, ContainerPolicy]],
) -> None:
    """A rollback needs no advice."""
    for container, policy in policies:
        has = container.resources.requests.get(floor.resource)
        if has and policy.controls(floor.resource) and any(floor.least_amounts(container.name)):
            wishes.setdefault(container.name, has)


def _give_up_floors_out_of_reach(slots: list[Slot], wished: list[Quantity | None]) -> bool:
    """Where there is no room for a floor above a limit, part of an increase is better than none."""
    pairs = list(zip(slots, wished, strict=True))
    given_up = [s.lower_floor_to_limit() for s, wish in pairs if wish and s.wish is None]
    if any(given_up):
        for slot, wish in pairs:
            slot.wish = wish
    return any(given_up)


def _limit_rule(
    resource: str, settings: Settings, ranges: LimitRange, restrictions: list[Restriction]
) -> Limits:
    if resource not in RESOURCES:
        return "keep", None, None
    rule, headroom, ceiling = settings.limit(resource)
    if rule == "remove":
        # Where the namespace insists on a limit, a pod without one would be refused.
        demands = [ranges.container.default_limit, ranges.container.max_ratio]
        demands += [ranges.container.max, ranges.pod.max, ranges.pod.max_ratio, ranges.pod.min]
        counted = any(each.total_limits is not None for each in restrictions)
        if counted or any(resource in each for each in demands):
            rule = "ratio"
    return rule, headroom, ceiling


def _ignore_rounding(slots: list[Slot], advised: Mapping[str, Quantity]) -> None:
    """Leave a pod that already sits at a cap where it is.

    A scaled limit is rounded, which shifts its ratio, which shifts the cap. Without this, sizing
    a sized pod would move it by a millicore each time.
    """
    limits = [slot.amount(slot.limit) for slot in slots if slot.limit and slot.scales_limit]
    blur = max(2 / min(limits, default=MAX_INT64), 1e-6)
    for slot in slots:
        if slot.wish is None:
            continue
        has, gets = slot.amount(slot.request), slot.amount(slot.wish)
        policy = slot.policy.min_allowed, slot.policy.max_allowed
        exact = (advised[slot.container.name], *(each.get(slot.resource) for each in policy))
        noise = len(slots) + min(abs(has), MAX_INT64) * blur
        if has != gets and (slot.wish in exact or abs(gets - has) > noise):
            return
    for slot in slots:
        if slot.wish is not None:
            slot.wish = slot.request


def _boost(slots: list[Slot], boosts: Mapping[str, Boost], most: Quantity | None) -> list[str]:
    boosted = []
    for slot in slots:
        boost = boosts.get(slot.container.name)
        if boost is None:
            continue
        base = slot.amount(slot.wish or slot.request)
        millis = min(base * boost.factor + boost.extra_millis, slot.amount(most) or MAX_INT64)
        limit = slot.amount(slot.limit)
        if slot.rule == "keep" and 0 < limit < millis:
            millis = max(1, limit - 1)  # Reaching the limit could change the pod's QoS class.
        if millis:
            slot.wish = slot.like(None, max(base, millis))
            boosted.append(slot.container.name)
    return boosted


def _record(sizing: Sizing, slot: Slot, *, boosted: bool) -> None:
    if slot.wish is None:
        return
    name = slot.container.name
    if (resized := sizing.containers.get(name)) is None:
        resized = sizing.containers[name] = Resized(slot.container)
    resized.requests[slot.resource] = slot.wish
    if (limit := slot.new_limit(slot.wish)) is not None and limit.nanos:
        resized.limits[slot.resource] = limit
    elif slot.rule == "remove" and slot.resource in slot.container.resources.limits:
        resized.removed_limits.append(slot.resource)
    resized.notes += slot.notes
    resized.boosted |= boosted
    resized.off_ratio |= slot.is_off_ratio(slot.wish)
