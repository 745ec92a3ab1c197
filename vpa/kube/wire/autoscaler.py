"""VerticalPodAutoscalers.

The webhook's rules go unenforced while it is down, so this copes with all that the schema allows.
"""

import sys
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, field, structs

from vpa.kube.wire.common import (
    Meta,
    Wire,
    WireQuantity,
    WireResourceList,
    lately_shared,
    resource_list,
    shared_ref,
)
from vpa.model.autoscaler import (
    INTEGER_CPU_ANNOTATION_PREFIX,
    Autoscaler,
    Boost,
    ContainerPolicy,
    EvictionRequirement,
    Mode,
)
from vpa.model.guardrails import APPLIED_ANNOTATION
from vpa.model.policy import is_policy
from vpa.model.quantity import Quantity, parse_quantity
from vpa.model.resources import RESOURCES, ResourceList, as_text
from vpa.model.settings import ANNOTATION_PREFIX
from vpa.model.slips import MAX_ALLOWED, slip
from vpa.model.status import Condition, Recommendation, Status

_ANNOTATIONS = (INTEGER_CPU_ANNOTATION_PREFIX, ANNOTATION_PREFIX, APPLIED_ANNOTATION)


class _CpuBoost(Wire):
    type: str = ""
    factor: int | None = None
    quantity: WireQuantity | None = None
    duration_seconds: int | None = None


class WireBoost(Wire):
    cpu: _CpuBoost | None = None


class WirePolicy(Wire):
    container_name: str = ""
    mode: str | None = None
    min_allowed: WireResourceList = None
    max_allowed: WireResourceList = None
    controlled_resources: tuple[str, ...] | None = None
    controlled_values: str | None = None
    oom_bump_up_ratio: WireQuantity | None = None
    oom_min_bump_up: WireQuantity | None = None
    memory_aggregation_interval_seconds: int | None = None
    memory_aggregation_interval_count: int | None = None
    startup_boost: WireBoost | None = None


class _ResourcePolicy(Wire):
    container_policies: list[WirePolicy] | None = None


class _Requirement(Wire):
    resources: tuple[str, ...] | None = None
    change_requirement: str = ""


class WireUpdatePolicy(Wire):
    update_mode: str | None = None
    min_replicas: int | None = None
    eviction_requirements: list[_Requirement] | None = None
    evict_after_oom_seconds: int | None = field(default=None, name="evictAfterOOMSeconds")


class _Named(Wire):
    name: str = ""
    kind: str = ""
    api_version: str = ""


class WireSpec(Wire):
    target_ref: _Named | None = None
    update_policy: WireUpdatePolicy | None = None
    resource_policy: _ResourcePolicy | None = None
    recommenders: list[_Named] | None = None
    startup_boost: WireBoost | None = None

    @property
    def policies(self) -> list[WirePolicy]:
        return (self.resource_policy.container_policies if self.resource_policy else None) or []


class WireAdvice(Wire):
    container_name: str = ""
    target: WireResourceList = None
    lower_bound: WireResourceList = None
    upper_bound: WireResourceList = None
    uncapped_target: WireResourceList = None


class _Recommendation(Wire):
    container_recommendations: list[WireAdvice] | None = None


class _Status(Wire):
    observed_generation: int | None = None
    recommendation: _Recommendation | None = None
    conditions: tuple[Condition, ...] | None = None


class WireAutoscaler(Wire):
    metadata: Meta
    spec: WireSpec = field(default_factory=WireSpec)
    status: _Status | None = None


class _Owners(Wire):
    owner_references: Raw


class _Manifest(Wire):
    metadata: _Owners
    spec: Raw = Raw(b"{}")


decode_wire_autoscaler = msgspec.json.Decoder(WireAutoscaler).decode
_decode_manifest = msgspec.json.Decoder(_Manifest).decode


def decode_autoscaler(raw: Raw | bytes) -> Autoscaler:
    wire = decode_wire_autoscaler(raw)
    meta, spec = wire.metadata, wire.spec
    namespace, target = sys.intern(meta.namespace), spec.target_ref
    update = spec.update_policy or WireUpdatePolicy()
    owned = any(is_policy(each.api_version, each.kind) for each in meta.owner_references or ())
    vpa = Autoscaler(
        namespace=namespace,
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
        generation=meta.generation,
        created_at=meta.created_at,
        manifest=msgspec.json.encode(_decode_manifest(raw)) if owned else b"",
        annotations=meta.annotations_under(_ANNOTATIONS),
        target=shared_ref(namespace, target.api_version, target.kind, target.name)
        if target
        else None,
        target_api_version=sys.intern(target.api_version) if target else "",
        min_replicas=update.min_replicas if (update.min_replicas or 0) > 0 else None,
        eviction_requirements=tuple(
            EvictionRequirement(
                each.resources or (), each.change_requirement == "TargetHigherThanRequests"
            )
            for each in update.eviction_requirements or ()
        ),
        evict_after_oom_seconds=update.evict_after_oom_seconds,
        recommenders=tuple(each.name for each in spec.recommenders or ()),
        status=_status(wire.status or _Status()),
    )
    try:
        return structs.replace(
            vpa,
            mode=Mode(update.update_mode or Mode.RECREATE),
            policies=tuple(map(_policy, spec.policies)),
            boost=_boost(spec.startup_boost),
        )
    except (ValueError, OverflowError) as error:
        # Dropping it instead would hand its pods to another VPA, and its history to the collector.
        return structs.replace(vpa, problem=f"Cannot read the spec: {error}")


def encode_status(status: Status) -> dict[str, Any]:
    return {
        "observedGeneration": status.observed_generation,
        # For a merge patch, in which null removes the list.
        "recommendation": {"containerRecommendations": encode_advice(status.advice) or None},
        "conditions": status.conditions,
    }


def encode_advice(by_container: Mapping[str, Recommendation]) -> list[dict[str, Any]]:
    entries = []
    for name, advice in sorted(by_container.items()):
        optional = {
            "lowerBound": advice.lower,
            "upperBound": advice.upper,
            "uncappedTarget": advice.uncapped,
        }
        lists = {key: as_text(values) for key, values in optional.items() if values}
        entries.append({"containerName": name, "target": as_text(advice.target), **lists})
    return entries


def advice_in(entries: list[WireAdvice] | None) -> dict[str, Recommendation]:
    advice: dict[str, Recommendation] = {}
    try:
        for each in entries or ():
            target, lower, upper = map(
                resource_list, (each.target, each.lower_bound, each.upper_bound)
            )
            capped = each.uncapped_target != each.target
            uncapped = resource_list(each.uncapped_target) if capped else target
            advice.setdefault(
                sys.intern(each.container_name), Recommendation(target, lower, upper, uncapped)
            )
    except ValueError:
        return {}  # Nobody can act on it, and the recommender's next pass replaces it.
    return advice


def _status(wire: _Status) -> Status:
    advice = advice_in(
        wire.recommendation.container_recommendations if wire.recommendation else None
    )
    return Status(advice, tuple(map(_lean, wire.conditions or ())), wire.observed_generation)


@lately_shared(1024, most_bytes=1024)
def _lean(condition: Condition) -> Condition:
    """With what other VPAs repeat held once: its words, and often all of it."""
    type_, status, reason = map(sys.intern, (condition.type, condition.status, condition.reason))
    return structs.replace(condition, type=type_, status=status, reason=reason)


def _policy(wire: WirePolicy) -> ContainerPolicy:
    controlled = RESOURCES if wire.controlled_resources is None else wire.controlled_resources
    for name, most in (wire.max_allowed or {}).items() if wire.mode != "Off" else ():
        if name in RESOURCES and name in controlled and (why := slip(name, str(most), MAX_ALLOWED)):
            raise ValueError(f"maxAllowed[{name}]: {why}")
    ratio = _at_least(1, wire.oom_bump_up_ratio)
    return ContainerPolicy(
        name=wire.container_name,
        off=wire.mode == "Off",
        min_allowed=_positive(wire.min_allowed),
        max_allowed=_positive(wire.max_allowed),
        controlled=wire.controlled_resources,
        requests_only=wire.controlled_values == "RequestsOnly",
        boost=_boost(wire.startup_boost),
        oom_bump_ratio=ratio.millis / 1000 if ratio else None,
        oom_min_bump=_at_least(0, wire.oom_min_bump_up),
        memory_interval_seconds=wire.memory_aggregation_interval_seconds,
        memory_interval_count=wire.memory_aggregation_interval_count,
    )


def _boost(wire: WireBoost | None) -> Boost | None:
    cpu = wire.cpu if wire else None
    if cpu is None:
        return None
    duration = None if cpu.duration_seconds is None else max(0, cpu.duration_seconds)
    if cpu.type == "Factor" and cpu.factor and cpu.factor >= 1:
        return Boost(factor=cpu.factor, duration_seconds=duration)
    if cpu.type == "Quantity" and (extra := _at_least(0, cpu.quantity)) is not None:
        return Boost(extra_millis=extra.millis, duration_seconds=duration)
    return None


def _positive(wire: WireResourceList) -> ResourceList:
    return {name: bound for name, bound in resource_list(wire).items() if bound.nanos > 0}


def _at_least(least: int, wire: WireQuantity | None) -> Quantity | None:
    quantity = None if wire is None else parse_quantity(str(wire))
    return quantity if quantity is not None and quantity.nanos >= least * 10**9 else None
