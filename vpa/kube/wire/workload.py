"""The built-in workload kinds, and the scale subresource of any other."""

import re
import zlib
from typing import Any

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.coexistence import decode_coexistence
from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector, shared_map, shared_ref
from vpa.kube.wire.placement import placement
from vpa.kube.wire.pod import WirePodSpec, pod_spec
from vpa.model.deployment import RESTARTED_ANNOTATION, Deployment
from vpa.model.pod import BOOST_ANNOTATION_PREFIX
from vpa.model.reference import Ref
from vpa.model.selector import Selector, parse_selector
from vpa.model.settings import ANNOTATION_PREFIX, is_setting
from vpa.model.workload import Workload

_DEFAULT_DEADLINE_SECONDS, _NO_DEADLINE = 600, 2**31 - 1
_RESTARTED = rb'"%s":\s*"[^"]*"' % re.escape(RESTARTED_ANNOTATION).encode()
# As the only annotation, with the map that the API server would leave out; before others; last.
_OUR_ANNOTATION = re.compile(
    rb',\s*"annotations":\s*\{%s\}|%s,\s*|,\s*%s' % (_RESTARTED, _RESTARTED, _RESTARTED)
)


class _Template(Wire):
    metadata: Meta | None = None
    spec: WirePodSpec = field(default_factory=WirePodSpec)


class _JobTemplate(Wire):
    spec: "_Spec"


class _RollingUpdate(Wire):
    max_surge: int | str = 0
    max_unavailable: int | str = 0


class _Strategy(Wire):
    type: str = ""
    rolling_update: _RollingUpdate | None = None


class _Spec(Wire):
    replicas: int | None = None
    parallelism: int = 1
    selector: dict[str, Any] | None = None
    template: Raw = Raw(b"{}")
    job_template: _JobTemplate | None = None
    strategy: _Strategy | None = None
    update_strategy: _Strategy | None = None
    paused: bool = False
    progress_deadline_seconds: int = _NO_DEADLINE


class _Condition(Wire):
    type: str
    status: str
    message: str = ""


class _Status(Wire):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    number_ready: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    active: int | list[Raw] | None = None  # A Job's pods, or a CronJob's Jobs.
    conditions: list[_Condition] | None = None
    selector: str = ""


class _Workload(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Workload).decode
_decode_template = msgspec.json.Decoder(_Template).decode


def decode_workload(kind: str, raw: Raw | bytes) -> Workload:
    wire = _decode(raw)
    meta, status = wire.metadata, wire.status
    spec = wire.spec.job_template.spec if wire.spec.job_template else wire.spec
    labels = {"matchLabels": spec.selector} if kind == "ReplicationController" else spec.selector
    true = {each.type: each.message for each in status.conditions or () if each.status == "True"}
    replicas: int | None = spec.replicas or 0
    desired, present = spec.replicas or 0, status.replicas
    if kind == "DaemonSet":
        replicas = status.number_ready
        desired, present = status.desired_number_scheduled, status.current_number_scheduled
    elif kind in ("Job", "CronJob"):
        replicas, active = None, status.active or 0
        desired = 0 if "Complete" in true or "Failed" in true else spec.parallelism
        present = active if isinstance(active, int) else len(active) * spec.parallelism
    template = _decode_template(spec.template)
    pod, pod_meta = template.spec, template.metadata or Meta()
    owner = meta.controller
    # A Deployment copies its annotations to its ReplicaSets, and never takes one away again.
    copied = kind == "ReplicaSet" and owner and owner.built_in
    return Workload(
        ref=shared_ref(meta.namespace, "", kind, meta.name),
        owner=owner,
        labels=shared_map(meta.labels or {}),
        annotations=meta.annotations_under(() if copied else (ANNOTATION_PREFIX,)),
        selector=_selector(labels) if spec.selector else None,
        replicas=replicas,
        template=pod_spec(pod),
        placement=placement(pod),
        revision=_revision(spec.template, pod_meta),
        boost_annotations=pod_meta.annotations_under((BOOST_ANNOTATION_PREFIX,)),
        template_settings=tuple(filter(is_setting, pod_meta.annotations or ())),
        desired=desired,
        surge=_surge(spec.strategy or spec.update_strategy, desired),
        present=present,
        failure=true.get("ReplicaFailure", ""),
        deployment=_deployment(wire, pod_meta) if kind == "Deployment" else None,
    )


def decode_scale(ref: Ref, raw: bytes) -> Workload:
    wire = _decode(raw)
    return Workload(
        ref=ref,
        owner=wire.metadata.controller,
        selector=parse_selector(wire.status.selector) if wire.status.selector else None,
        replicas=wire.spec.replicas or 0,
        desired=wire.spec.replicas or 0,
        present=wire.status.replicas,
    )


def _revision(template: Raw, meta: Meta) -> int:
    """Our annotation is cut from the text, since encoding it anew would give other bytes."""
    if RESTARTED_ANNOTATION in (meta.annotations or ()):
        return zlib.crc32(_OUR_ANNOTATION.sub(b"", bytes(template))) or 1
    return zlib.crc32(template) or 1


def _deployment(wire: _Workload, pod_meta: Meta) -> Deployment:
    meta, spec, status, desired = wire.metadata, wire.spec, wire.status, wire.spec.replicas or 0
    strategy, deadline = spec.strategy or _Strategy(), spec.progress_deadline_seconds
    unavailable = (strategy.rolling_update or _RollingUpdate()).max_unavailable
    if isinstance(unavailable, str):
        unavailable = desired * int(unavailable.removesuffix("%")) // 100
    false = {each.type: each.message for each in status.conditions or () if each.status == "False"}
    return Deployment(
        generation=meta.generation,
        observed=status.observed_generation >= meta.generation,
        paused=spec.paused,
        recreates=strategy.type == "Recreate",
        max_unavailable=unavailable,
        progress_deadline_seconds=_DEFAULT_DEADLINE_SECONDS
        if deadline == _NO_DEADLINE
        else deadline,
        half_rolled=status.updated_replicas < max(desired, status.replicas),
        stalled=false.get("Progressing", ""),
        restarted_at=(pod_meta.annotations or {}).get(RESTARTED_ANNOTATION, ""),
        coexistence=decode_coexistence(spec.template, meta.namespace),
    )


def _selector(wire: dict[str, Any] | None) -> Selector:
    return selector(msgspec.convert(wire, LabelSelector))


def _surge(strategy: _Strategy | None, desired: int) -> int:
    surge = strategy.rolling_update.max_surge if strategy and strategy.rolling_update else 0
    if isinstance(surge, str):
        surge = -(-desired * int(surge.removesuffix("%")) // 100)
    return min(surge, desired)
