"""VerticalPodAutoscalerOverrides, and their cluster-scoped kind."""

from datetime import datetime

import msgspec
from msgspec import Raw

from vpa.kube.wire.common import Meta, Wire
from vpa.kube.wire.state import WireSize, pod_size
from vpa.model.override import Order, Override
from vpa.model.reference import reference


class WireTarget(Wire, omit_defaults=True):
    kind: str
    name: str
    api_version: str = ""


class WireOverrideSpec(Wire, omit_defaults=True):
    action: Order
    since: datetime | None = None
    target_ref: WireTarget | None = None
    size: WireSize | None = None


class _Override(Wire):
    metadata: Meta
    spec: WireOverrideSpec


def decode_override(raw: Raw | bytes) -> Override:
    wire = msgspec.json.decode(raw, type=_Override)
    meta, spec, to = wire.metadata, wire.spec, wire.spec.target_ref
    return Override(
        meta.namespace,
        meta.name,
        spec.action,
        spec.since.timestamp() if spec.since else meta.created_at,
        reference(meta.namespace, to.api_version, to.kind, to.name) if to else None,
        pod_size(spec.size) if spec.size else None,
    )
