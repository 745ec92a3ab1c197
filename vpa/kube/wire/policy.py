"""AutoscalingPolicies, and the namespaces that they select by label."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct, field

from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector
from vpa.model.autoscaler import Mode
from vpa.model.policy import Policy


class _Autoscalers(Wire):
    update_mode: Mode = Mode.OFF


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
    return Policy(
        name=meta.name,
        uid=meta.uid,
        generation=meta.generation,
        priority=spec.priority,
        namespaces=selector(spec.namespace_selector),
        workloads=selector(spec.workload_selector),
        kinds=spec.kinds,
        settings=tuple((name, _text(value)) for name, value in (spec.settings or {}).items()),
        creates=spec.create_autoscalers.update_mode if spec.create_autoscalers else None,
        status=wire.status or {},
    )


def _text(value: object) -> str:
    """As it would be written in an annotation."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def decode_namespace(raw: Raw | bytes) -> Namespace:
    meta = msgspec.json.decode(raw, type=_Namespace).metadata
    return Namespace(meta.name, meta.labels or {}, meta.deletion_timestamp is not None)
