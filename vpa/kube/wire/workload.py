"""The built-in workload kinds, and the scale subresource of any other."""

from typing import Any

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector
from vpa.kube.wire.pod import WirePodSpec, pod_spec
from vpa.model.reference import Ref
from vpa.model.selector import parse_selector
from vpa.model.workload import Workload


class _Template(Wire):
    spec: WirePodSpec = field(default_factory=WirePodSpec)


class _JobTemplate(Wire):
    spec: "_Spec"


class _Spec(Wire):
    replicas: int | None = None
    selector: dict[str, Any] | None = None
    template: _Template = field(default_factory=_Template)
    job_template: _JobTemplate | None = None


class _Status(Wire):
    number_ready: int = 0
    selector: str = ""


class _Workload(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Workload).decode


def decode_workload(kind: str, raw: Raw | bytes) -> Workload:
    wire = _decode(raw)
    meta = wire.metadata
    spec = wire.spec.job_template.spec if wire.spec.job_template else wire.spec
    labels = {"matchLabels": spec.selector} if kind == "ReplicationController" else spec.selector
    sizes = {"DaemonSet": wire.status.number_ready, "Job": None, "CronJob": None}
    return Workload(
        ref=Ref(meta.namespace, kind, meta.name),
        owner=meta.controller,
        selector=selector(msgspec.convert(labels, LabelSelector)) if spec.selector else None,
        replicas=sizes.get(kind, spec.replicas or 0),
        template=pod_spec(spec.template.spec),
    )


def decode_scale(ref: Ref, raw: bytes) -> Workload:
    wire = _decode(raw)
    return Workload(
        ref=ref,
        owner=wire.metadata.controller,
        selector=parse_selector(wire.status.selector) if wire.status.selector else None,
        replicas=wire.spec.replicas,
    )
