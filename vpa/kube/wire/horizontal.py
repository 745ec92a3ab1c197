"""HorizontalPodAutoscalers."""

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, OwnerReference, Wire
from vpa.model.horizontal import (
    DEFAULT_STABILIZATION_SECONDS,
    DEFAULT_TOLERANCE,
    CpuMetric,
    HorizontalAutoscaler,
)
from vpa.model.quantity import parse_quantity
from vpa.model.reference import reference
from vpa.model.resources import CPU


class _Target(Wire):
    average_utilization: int | None = None


class _ResourceMetric(Wire):
    name: str
    target: _Target
    container: str = ""


class _Metric(Wire):
    resource: _ResourceMetric | None = None
    container_resource: _ResourceMetric | None = None


class _Rules(Wire):
    stabilization_window_seconds: int | None = None
    tolerance: str | float | None = None


class _Behavior(Wire):
    scale_up: _Rules = field(default_factory=_Rules)
    scale_down: _Rules = field(default_factory=_Rules)


class _Spec(Wire):
    scale_target_ref: OwnerReference
    metrics: list[_Metric] | None = None
    min_replicas: int = 1
    max_replicas: int = 1
    behavior: _Behavior = field(default_factory=_Behavior)


class _Horizontal(Wire):
    metadata: Meta
    spec: _Spec


def decode_horizontal(raw: Raw | bytes) -> HorizontalAutoscaler | None:
    wire = msgspec.json.decode(raw, type=_Horizontal)
    meta, target = wire.metadata, wire.spec.scale_target_ref
    metrics = [each.resource or each.container_resource for each in wire.spec.metrics or ()]
    measured = {(m.name, m.container) for m in metrics if m and m.target.average_utilization}
    if not measured:
        return None
    ref = reference(meta.namespace, target.api_version, target.kind, target.name)
    cpu = tuple(
        _cpu_metric(m.container, percent, wire.spec)
        for m in metrics
        if m and m.name == CPU and (percent := m.target.average_utilization)
    )
    return HorizontalAutoscaler(meta.namespace, meta.name, ref, tuple(sorted(measured)), cpu)


def _cpu_metric(container: str, percent: int, spec: _Spec) -> CpuMetric:
    up, down = spec.behavior.scale_up, spec.behavior.scale_down.stabilization_window_seconds
    tolerance = (
        DEFAULT_TOLERANCE if up.tolerance is None else parse_quantity(str(up.tolerance)).nanos / 1e9
    )
    window = max(
        up.stabilization_window_seconds or 0,
        DEFAULT_STABILIZATION_SECONDS if down is None else down,
    )
    # With no replica there is no usage, so a minimum of 0 says nothing about a request.
    least = max(spec.min_replicas, 1)
    return CpuMetric(
        container, percent / 100, least, max(spec.max_replicas, least), tolerance, window
    )
