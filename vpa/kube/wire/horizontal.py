"""HorizontalPodAutoscalers."""

import msgspec
from msgspec import Raw

from vpa.kube.wire.common import Meta, OwnerReference, Wire
from vpa.model.horizontal import HorizontalAutoscaler
from vpa.model.reference import reference


class _Target(Wire):
    average_utilization: int | None = None


class _ResourceMetric(Wire):
    name: str
    target: _Target
    container: str = ""


class _Metric(Wire):
    resource: _ResourceMetric | None = None
    container_resource: _ResourceMetric | None = None


class _Spec(Wire):
    scale_target_ref: OwnerReference
    metrics: list[_Metric] | None = None


class _Horizontal(Wire):
    metadata: Meta
    spec: _Spec


def decode_horizontal(raw: Raw | bytes) -> HorizontalAutoscaler | None:
    wire = msgspec.json.decode(raw, type=_Horizontal)
    meta, target = wire.metadata, wire.spec.scale_target_ref
    metrics = (each.resource or each.container_resource for each in wire.spec.metrics or ())
    measured = {(m.name, m.container) for m in metrics if m and m.target.average_utilization}
    if not measured:
        return None
    ref = reference(meta.namespace, target.api_version, target.kind, target.name)
    return HorizontalAutoscaler(meta.namespace, meta.name, ref, tuple(sorted(measured)))
