"""Pods and pod templates."""

import sys
from datetime import datetime
from functools import lru_cache

import msgspec
from msgspec import Raw, field, structs

from vpa.kube.wire.common import (
    Meta,
    Wire,
    WireResourceList,
    WireResources,
    resource_list,
    resources,
    shared,
    shared_map,
)
from vpa.kube.wire.heap import Startup, read_startup
from vpa.kube.wire.placement import Placed, placement
from vpa.model.pod import (
    BOOST_ANNOTATION_PREFIX,
    DO_NOT_DISRUPT_ANNOTATION,
    OBSERVED_ANNOTATION,
    ORIGINAL_ANNOTATION,
    REQUESTED_ANNOTATION,
    RESIZED_ANNOTATION,
    SAFE_TO_EVICT_ANNOTATION,
    UNCONFIRMED_ANNOTATION,
    UPDATES_ANNOTATION,
    Container,
    ContainerStatus,
    Kill,
    Pod,
    PodSpec,
    ResizeState,
    Role,
)
from vpa.model.times import seconds

_ANNOTATIONS = (
    OBSERVED_ANNOTATION,
    UPDATES_ANNOTATION,
    RESIZED_ANNOTATION,
    ORIGINAL_ANNOTATION,
    REQUESTED_ANNOTATION,
    UNCONFIRMED_ANNOTATION,
    BOOST_ANNOTATION_PREFIX,
    SAFE_TO_EVICT_ANNOTATION,
    DO_NOT_DISRUPT_ANNOTATION,
)
# Each pod of a StatefulSet has its own, which would keep replicas from sharing their labels.
_OWN_LABELS = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")
_KILLED_EXIT_CODE = 137
_ABSENT = Raw(b"null")
# Times are whole seconds, so a pod and its containers and replicas can often share one number.
_seconds = lru_cache(maxsize=256)(seconds)


class _ResizePolicy(Wire):
    resource_name: str = ""
    restart_policy: str = ""


class WireContainer(Wire):
    name: str
    resources: WireResources | None = None
    restart_policy: str | None = None
    resize_policy: list[_ResizePolicy] | None = None
    env: Raw = _ABSENT
    command: Raw = _ABSENT
    args: Raw = _ABSENT


class _SharedContainer(Wire):
    """What is kept of a container. Replicas agree on it, even if each has its own name in `env`."""

    name: str
    resources: WireResources | None
    restart_policy: str | None
    resize_policy: list[_ResizePolicy] | None
    startup: Startup


class _SharedSpec(Wire):
    init_containers: list[_SharedContainer]
    containers: list[_SharedContainer]
    resources: WireResources | None
    overhead: WireResourceList
    priority_class_name: str
    active_deadline_seconds: int | None


class _Gate(Wire):
    name: str


class _Claim(Wire):
    claim_name: str = ""


class _Volume(Wire):
    persistent_volume_claim: _Claim | None = None


class WirePodSpec(Placed):
    containers: list[WireContainer] | None = None
    init_containers: list[WireContainer] | None = None
    resources: WireResources | None = None
    overhead: WireResourceList = None
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None
    priority: int = 0
    scheduling_gates: list[_Gate] | None = None
    node_name: str = ""
    volumes: list[_Volume] | None = None

    @property
    def claims(self) -> tuple[str, ...]:
        mounted = (each.persistent_volume_claim for each in self.volumes or ())
        return tuple(each.claim_name for each in mounted if each)


class _Run(Wire):
    exit_code: int = _KILLED_EXIT_CODE
    reason: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _State(Wire):
    running: _Run | None = None
    terminated: _Run | None = None
    waiting: _Run | None = None


class _ContainerStatus(Wire):
    name: str
    state: _State = field(default_factory=_State)
    last_state: _State = field(default_factory=_State)
    resources: WireResources | None = None
    restart_count: int = 0


class _Condition(Wire):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None
    observed_generation: int = 0


class _Status(Wire):
    phase: str = "Pending"
    observed_generation: int = 0
    start_time: datetime | None = None
    conditions: list[_Condition] | None = None
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None


class WirePod(Wire):
    metadata: Meta
    spec: WirePodSpec
    status: _Status = field(default_factory=_Status)


decode_wire_pod = msgspec.json.Decoder(WirePod).decode


def decode_pod(raw: Raw | bytes) -> Pod:
    return pod(decode_wire_pod(raw))


def pod(wire: WirePod) -> Pod:
    meta, status = wire.metadata, wire.status
    statuses = (status.init_container_statuses or []) + (status.container_statuses or [])
    containers = (wire.spec.init_containers or []) + (wire.spec.containers or [])
    stated = {each.name: each.resources for each in containers}
    reported = {
        each.name: each.resources
        for each in statuses
        if each.resources is not None and each.resources != stated.get(each.name)
    }
    kept = _kept(wire.spec)
    spec = _shared_spec(kept)
    true = {each.type: each for each in status.conditions or () if each.status == "True"}
    ready = true.get("Ready")
    resize, resize_message = _resize_state(true, meta.generation, status.observed_generation)
    return Pod(
        namespace=sys.intern(meta.namespace),
        name=meta.name,
        uid=meta.uid,
        spec=spec,
        actual=_shared_spec(_as_reported(kept, reported)) if reported else spec,
        placement=placement(wire.spec),
        labels=shared_map({k: v for k, v in (meta.labels or {}).items() if k not in _OWN_LABELS}),
        annotations=meta.annotations_under(_ANNOTATIONS),
        owner=meta.controller,
        priority=wire.spec.priority,
        gates=tuple(gate.name for gate in wire.spec.scheduling_gates or ()),
        created_at=_seconds(meta.creation_timestamp) or 0.0,
        deleting=meta.deletion_timestamp is not None,
        node=sys.intern(wire.spec.node_name),
        phase=sys.intern(status.phase),
        started_at=_seconds(status.start_time),
        ready_since=(_seconds(ready.last_transition_time) or 0.0) if ready else None,
        unready_since=None if ready else _unready_since(status),
        unschedulable=any(each.reason == "Unschedulable" for each in status.conditions or ()),
        resize=resize,
        resize_message=resize_message,
        statuses=tuple(map(_container_status, statuses)),
        claims=wire.spec.claims,
    )


def pod_spec(wire: WirePodSpec) -> PodSpec:
    return _shared_spec(_kept(wire))


def _kept(wire: WirePodSpec) -> _SharedSpec:
    init = list(map(_kept_container, wire.init_containers or ()))
    main = list(map(_kept_container, wire.containers or ()))
    rest = wire.resources, wire.overhead, wire.priority_class_name, wire.active_deadline_seconds
    return _SharedSpec(init, main, *rest)


def _kept_container(wire: WireContainer) -> _SharedContainer:
    startup = read_startup(wire.name, wire.env, wire.command, wire.args)
    return _SharedContainer(
        wire.name, wire.resources, wire.restart_policy, wire.resize_policy, startup
    )


def _as_reported(spec: _SharedSpec, reported: dict[str, WireResources]) -> _SharedSpec:
    init, main = (
        [structs.replace(c, resources=reported.get(c.name, c.resources)) for c in containers]
        for containers in (spec.init_containers, spec.containers)
    )
    return structs.replace(spec, init_containers=init, containers=main)


@shared
def _shared_spec(wire: _SharedSpec) -> PodSpec:
    init = [
        _container(each, Role.SIDECAR if each.restart_policy == "Always" else Role.INIT, index)
        for index, each in enumerate(wire.init_containers)
    ]
    main = [_container(each, Role.MAIN, index) for index, each in enumerate(wire.containers)]
    return PodSpec(
        containers=(*init, *main),
        resources=resources(wire.resources),
        overhead=resource_list(wire.overhead),
        priority_class=wire.priority_class_name,
        has_deadline=wire.active_deadline_seconds is not None,
    )


def _container(wire: _SharedContainer, role: Role, index: int) -> Container:
    restarts_for = tuple(
        policy.resource_name
        for policy in wire.resize_policy or ()
        if policy.restart_policy == "RestartContainer"
    )
    return Container(
        sys.intern(wire.name), role, index, resources(wire.resources), restarts_for, *wire.startup
    )


def _container_status(wire: _ContainerStatus) -> ContainerStatus:
    running, ended = wire.state.running, wire.state.terminated or wire.last_state.terminated
    kill = None
    if ended and ended.reason == "OOMKilled":
        start, end = _seconds(ended.started_at) or 0.0, _seconds(ended.finished_at) or 0.0
        kill = Kill(start, end, of_child=ended.exit_code != _KILLED_EXIT_CODE)
    running_since = _seconds(running.started_at) if running else None
    stopped = wire.state.waiting or wire.state.terminated
    stopped_for = sys.intern(stopped.reason) if stopped else ""
    return ContainerStatus(
        sys.intern(wire.name), running_since, kill, wire.restart_count, stopped_for
    )


def _unready_since(status: _Status) -> float | None:
    """A kubelet first says that a pod is not Ready when it takes the pod on."""
    times = (each.last_transition_time for each in status.conditions or () if each.type == "Ready")
    since, started_at = _seconds(next(times, None)), _seconds(status.start_time)
    return since if since and started_at and since > started_at + 1 else None


def _resize_state(
    true: dict[str, _Condition], generation: int, observed: int
) -> tuple[ResizeState | None, str]:
    said = true.get("PodResizePending") or true.get("PodResizeInProgress")
    if said is None:
        return None, ""
    if 0 < max(said.observed_generation, observed) < generation:
        return ResizeState.IN_PROGRESS, ""  # That was its answer to an earlier size.
    known = ("Deferred", "Infeasible") if said.type == "PodResizePending" else ("Error",)
    if said.reason in known:
        return ResizeState(said.reason), said.message
    plain = said.type == "PodResizeInProgress" and not (said.reason or said.message)
    return ResizeState.IN_PROGRESS if plain else ResizeState.UNKNOWN, said.message
