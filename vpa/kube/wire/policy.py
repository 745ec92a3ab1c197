"""AutoscalingPolicies, and the namespaces that they select by label."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector
from vpa.model.autoscaler import Mode
from vpa.model.guardrails import Guardrails
from vpa.model.policy import Policy


class _ResourcePolicy(Wire):
    container_policies: tuple[dict[str, Any], ...] = ()


class _Autoscalers(Wire):
    update_mode: Mode = Mode.OFF
    min_replicas: int | None = None
    resource_policy: _ResourcePolicy = field(default_factory=_ResourcePolicy)


class _Spec(Wire):
    priority: int = 0
    namespace_selector: LabelSelector = field(default_factory=LabelSelector)
    workload_selector: LabelSelector = field(default_factory=LabelSelector)
    kinds: tuple[str, ...] = ()
    settings: dict[str, object] | None = None
    create_autoscalers: _Autoscalers | None = None


class _Policy(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: dict[str, object] | None = None


class _Namespace(Wire):
    metadata: Meta


class Namespace(Struct, frozen=True, gc=False):
    name: str
    labels: Mapping[str, str]
    deleting: bool
    namespace: str = ""


def decode_policy(raw: Raw | bytes) -> Policy:
    wire = msgspec.json.decode(raw, type=_Policy)
    meta, spec = wire.metadata, wire.spec
    asked = spec.create_autoscalers or _Autoscalers()
    return Policy(
        name=meta.name,
        uid=meta.uid,
        generation=meta.generation,
        priority=spec.priority,
        namespaces=selector(spec.namespace_selector),
        workloads=selector(spec.workload_selector),
        kinds=spec.kinds,
        settings=tuple((name, _text(value)) for name, value in (spec.settings or {}).items()),
        creates=asked.update_mode if spec.create_autoscalers else None,
        guardrails=Guardrails(asked.min_replicas, asked.resource_policy.container_policies),
        status=wire.status or {},
    )


def _text(value: object) -> str:
    """As it would be written in an annotation."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def decode_namespace(raw: Raw | bytes) -> Namespace:
    meta = msgspec.json.decode(raw, type=_Namespace).metadata
    return Namespace(meta.name, meta.labels or {}, meta.deletion_timestamp is not None)
