"""The rules for a VerticalPodAutoscaler that its schema cannot state. Texts are upstream's."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from vpa.kube.wire.autoscaler import WireAutoscaler, WireBoost, WirePolicy, WireSpec
from vpa.kube.wire.common import WireQuantity, resource_list
from vpa.model.autoscaler import Mode
from vpa.model.budgets import parse_budgets
from vpa.model.quantity import Quantity, parse_quantity
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.model.settings import ANNOTATION_PREFIX, DEFAULT_SETTINGS, settings_for
from vpa.model.slips import MAX_ALLOWED, slip
from vpa.runtime.gates import Gates

# An answer would otherwise be a hundred times the size of a list of empty policies.
MOST_FINDINGS = 100
_POLICIES = "spec.resourcePolicy.containerPolicies"
_PRECISION = {CPU: (10**6, "milli CPUs"), MEMORY: (10**9, "bytes")}


class Violation(NamedTuple):
    """One invalid field of a VPA, as a cause in the API server's `Status`."""

    field: str
    reason: str
    message: str


def violations(new: WireAutoscaler, old: WireAutoscaler | None, gates: Gates) -> list[Violation]:
    """Raises ValueError for a quantity that cannot be read."""
    if old is not None:
        # What is stored stays editable after its gate is turned off.
        gates = Gates(
            cpu_startup_boost=gates.cpu_startup_boost or any(_boosts(old.spec)),
            in_place=gates.in_place or _mode(old.spec) == Mode.IN_PLACE,
            per_vpa_config=gates.per_vpa_config or any(_per_vpa_fields(old.spec)),
        )
    return list(islice(_violations(new, old, gates), MOST_FINDINGS))


def _violations(
    new: WireAutoscaler, old: WireAutoscaler | None, gates: Gates
) -> Iterator[Violation]:
    yield from _update_policy(new.spec, gates)
    yield from _gated(new.spec, gates)
    for index, policy in enumerate(new.spec.policies):
        yield from _container_policy(policy, f"{_POLICIES}[{index}]")
    if len(recommenders := new.spec.recommenders or []) > 1:
        message = f"Too many: {len(recommenders)}: must have at most 1 item"
        yield Violation("spec.recommenders", "FieldValueTooMany", message)
    # Upstream lets these through, so they may be stored already, and must not block other edits.
    stored = {each.message for each in _stricter(old)} if old else set()
    yield from (each for each in _stricter(new) if each.message not in stored)


def warnings(new: WireAutoscaler, refused: list[Violation]) -> Iterator[str]:
    spec = new.spec
    if _mode(spec) == Mode.AUTO:
        yield (
            'UpdateMode "Auto" is deprecated. It means "Recreate": say that, or choose "Initial" '
            'or "InPlaceOrRecreate".'
        )
    requirements = spec.update_policy.eviction_requirements if spec.update_policy else None
    for index, requirement in enumerate(requirements or ()):
        if not set(requirement.resources or ()) & set(RESOURCES):
            field = f"spec.updatePolicy.evictionRequirements[{index}]"
            yield f"{field} names neither cpu nor memory, so no pod can ever meet it"
    for name, count in Counter(policy.container_name for policy in spec.policies).items():
        if count > 1:
            winner = "last" if name == "*" else "first"
            yield f"{_POLICIES} names {json.dumps(name)} {count} times; only the {winner} counts"
    yield from (f"{each.field}: {each.message}" for each in _stricter(new) if each not in refused)


def _update_policy(spec: WireSpec, gates: Gates) -> Iterator[Violation]:
    policy, field = spec.update_policy, "spec.updatePolicy"
    if policy is None:
        return
    if policy.update_mode is None:
        yield _required(f"{field}.updateMode", "updateMode is required if UpdatePolicy is used")
    elif policy.update_mode not in list(Mode):
        modes = sorted(mode for mode in Mode if mode is not Mode.AUTO)
        yield _unsupported(f"{field}.updateMode", policy.update_mode, *modes)
    elif policy.update_mode == Mode.IN_PLACE and not gates.in_place:
        yield _needs_gate(f"{field}.updateMode", "UpdateMode InPlace", "InPlace")
    if policy.min_replicas is not None and policy.min_replicas <= 0:
        yield _invalid(
            f"{field}.minReplicas", policy.min_replicas, "minReplicas has to be positive"
        )


def _gated(spec: WireSpec, gates: Gates) -> Iterator[Violation]:
    for field, value, least in _per_vpa_fields(spec):
        if not gates.per_vpa_config:
            yield _forbidden(field, "not supported when feature flag PerVPAConfig is disabled")
        elif value < float(least):
            yield _invalid(field, value, f"must be greater than or equal to {least}")
    for field, boost in _boosts(spec):
        if not gates.cpu_startup_boost:
            yield _needs_gate(field, "startupBoost", "CPUStartupBoost")
        else:
            yield from _boost(boost, f"{field}.cpu")


def _container_policy(policy: WirePolicy, field: str) -> Iterator[Violation]:
    if not policy.container_name:
        yield _required(f"{field}.containerName")
    if policy.mode not in (None, "Auto", "Off"):
        yield _unsupported(f"{field}.mode", policy.mode, "Auto", "Off")
    lows, highs = resource_list(policy.min_allowed), resource_list(policy.max_allowed)
    for resource, low in lows.items():
        yield from _precision(f"{field}.minAllowed[{resource}]", resource, low)
        if resource in highs and highs[resource] < low:
            detail = f'max resource for {resource} is lower than min of "{low}"'
            yield _invalid(f"{field}.maxAllowed[{resource}]", str(highs[resource]), detail)
    for resource, high in highs.items():
        yield from _precision(f"{field}.maxAllowed[{resource}]", resource, high)
    if policy.mode == "Off" and policy.controlled_values == "RequestsAndLimits":
        detail = "controlledValues shouldn't be specified if container scaling mode is off"
        yield _forbidden(f"{field}.controlledValues", detail)


def _boost(boost: WireBoost, field: str) -> Iterator[Violation]:
    cpu = boost.cpu
    if cpu is None:
        return
    if cpu.type == "Factor":
        if cpu.factor is None:
            yield _required(f"{field}.factor", "required when type is Factor")
        elif cpu.factor < 1:
            yield _invalid(f"{field}.factor", cpu.factor, "must be >= 1 for type Factor")
    elif cpu.type == "Quantity":
        if cpu.quantity is None:
            yield _required(f"{field}.quantity", "required when type is Quantity")
        else:
            yield from _precision(f"{field}.quantity", CPU, _quantity(cpu.quantity))
    elif cpu.type:
        yield _unsupported(f"{field}.type", cpu.type, "Factor", "Quantity")
    else:
        yield _required(f"{field}.type", "must be either Factor or Quantity")


def _stricter(vpa: WireAutoscaler) -> Iterator[Violation]:
    amounts: dict[str, WireQuantity | None] = {}
    for index, policy in enumerate(vpa.spec.policies):
        field = f"{_POLICIES}[{index}]"
        for place, name in enumerate(policy.controlled_resources or ()):
            if name not in RESOURCES:
                yield _unsupported(f"{field}.controlledResources[{place}]", name, *RESOURCES)
        for name, most in (policy.max_allowed or {}).items():
            if name in RESOURCES and (why := slip(name, str(most), MAX_ALLOWED)):
                yield _invalid(f"{field}.maxAllowed[{name}]", most, why)
        for key, bounds in (("minAllowed", policy.min_allowed), ("maxAllowed", policy.max_allowed)):
            amounts |= {f"{field}.{key}[{name}]": value for name, value in (bounds or {}).items()}
    for field, boost in _boosts(vpa.spec):
        if boost.cpu:
            amounts[f"{field}.cpu.quantity"] = boost.cpu.quantity
            amounts[f"{field}.cpu.durationSeconds"] = boost.cpu.duration_seconds
    for field, value in amounts.items():
        if str(value).startswith("-") and _quantity(value):
            yield _invalid(field, value, "must be greater than or equal to 0")
    for key, text in (vpa.metadata.annotations or {}).items():
        try:
            if key.startswith(ANNOTATION_PREFIX):
                parse_budgets(settings_for(DEFAULT_SETTINGS, {key: text}).disruption_budgets)
        except ValueError as error:
            detail = str(error).removeprefix(f"{key}: ")
            yield _invalid(f"metadata.annotations[{key}]", text[:80], detail)


def _mode(spec: WireSpec) -> str | None:
    return spec.update_policy.update_mode if spec.update_policy else None


def _boosts(spec: WireSpec) -> Iterator[tuple[str, WireBoost]]:
    if spec.startup_boost is not None:
        yield "spec.startupBoost", spec.startup_boost
    for index, policy in enumerate(spec.policies):
        if policy.startup_boost is not None:
            yield f"{_POLICIES}[{index}].startupBoost", policy.startup_boost


def _per_vpa_fields(spec: WireSpec) -> Iterator[tuple[str, float, str]]:
    """Each one that is set, with its value and its minimum."""
    if spec.update_policy and (seconds := spec.update_policy.evict_after_oom_seconds) is not None:
        yield "spec.updatePolicy.evictAfterOOMSeconds", seconds, "1"
    for index, policy in enumerate(spec.policies):
        field = f"{_POLICIES}[{index}]"
        if policy.oom_bump_up_ratio is not None:
            # Rounded up to thousandths, as upstream does.
            ratio = Quantity(_quantity(policy.oom_bump_up_ratio).millis * 10**6)
            yield f"{field}.oomBumpUpRatio", float(ratio), "1.0"
        if policy.oom_min_bump_up is not None:
            yield f"{field}.oomMinBumpUp", _quantity(policy.oom_min_bump_up).whole, "0"
        if (seconds := policy.memory_aggregation_interval_seconds) is not None:
            yield f"{field}.memoryAggregationIntervalSeconds", seconds, "1"
        if (count := policy.memory_aggregation_interval_count) is not None:
            yield f"{field}.memoryAggregationIntervalCount", count, "1"


def _quantity(wire: WireQuantity | None) -> Quantity:
    return parse_quantity(str(wire))


def _precision(field: str, resource: str, quantity: Quantity) -> Iterator[Violation]:
    nanos, unit = _PRECISION.get(resource, (1, ""))
    if quantity.nanos % nanos:
        yield _invalid(field, str(quantity), f"must be a whole number of {unit}")


def _required(field: str, detail: str = "") -> Violation:
    return Violation(field, "FieldValueRequired", f"Required value: {detail}".removesuffix(": "))


def _invalid(field: str, value: object, detail: str) -> Violation:
    shown = f"{value:g}" if isinstance(value, float) else json.dumps(value)
    return Violation(field, "FieldValueInvalid", f"Invalid value: {shown}: {detail}")


def _forbidden(field: str, detail: str) -> Violation:
    return Violation(field, "FieldValueForbidden", f"Forbidden: {detail}")


def _needs_gate(field: str, feature: str, gate: str) -> Violation:
    detail = f"you must enable feature gate {gate} in the admission-controller args"
    return _forbidden(field, f"in order to use {feature}, {detail}")


def _unsupported(field: str, value: object, *supported: str) -> Violation:
    choices = ", ".join(map(json.dumps, supported))
    message = f"Unsupported value: {json.dumps(value)}: supported values: {choices}"
    return Violation(field, "FieldValueNotSupported", message)
