"""VerticalPodAutoscalerStates, as far as more than one program reads them."""

import math
import sys
from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw, field
from msgspec.structs import replace

from vpa.kube.wire.autoscaler import WireAdvice, advice_in, encode_advice
from vpa.kube.wire.common import Meta, Wire, WireResourceList, resource_list
from vpa.kube.wire.total_demand import WireTotalDemand, total_demand
from vpa.model.node import NodeClass
from vpa.model.quantity import parse_quantity
from vpa.model.reasons import Reason
from vpa.model.resources import Resources, as_text
from vpa.model.state import (
    Bounds,
    ClassAdvice,
    Floor,
    RecommenderRecord,
    RunningSize,
    SizeHold,
    StateRecord,
)
from vpa.model.times import format_instant


class WireSizeHold(Wire, omit_defaults=True):
    reason: Reason
    at_most: dict[str, WireResourceList]
    since: datetime
    template_revision: int = 0


class WireAmounts(Wire, omit_defaults=True):
    requests: WireResourceList = None
    limits: WireResourceList = None


# By container.
WireSize = dict[str, WireAmounts]


class WireRunningSize(Wire, omit_defaults=True):
    size: WireSize
    templates: tuple[WireSize, ...] = ()
    reverted: bool = False


class WireFloor(Wire, omit_defaults=True):
    guard: str
    reason: Reason
    message: str
    at_least: WireSize
    until: datetime | None = None
    in_place_only: bool = False
    but_first: bool = False


class WireGrowth(Wire):
    from_limit: str
    limit: str
    rose_at: datetime


class _Shared(Wire):
    """Of the updater's fields, those that the webhook goes by."""

    size_hold: WireSizeHold | None = None
    floors: tuple[WireFloor, ...] = ()
    growth: dict[str, WireGrowth] = field(default_factory=dict)
    running: WireRunningSize | None = None


class _NodeClass(Wire):
    vpa: str
    label: str
    value: str
    container_recommendations: list[WireAdvice] | None = None
    recommender: str = "default"
    history_begins: datetime | None = None


class _Recommender(Wire):
    total_demand: WireTotalDemand | None = None
    memory_peaks: WireResourceList = None
    node_class: _NodeClass | None = None


class _Status(Wire):
    updater: dict[str, Any] = field(default_factory=dict)
    recommender: _Recommender = field(default_factory=_Recommender)


class _State(Wire):
    metadata: Meta
    status: _Status = field(default_factory=_Status)


class _RecommenderStatus(Wire):
    recommender: _Recommender = field(default_factory=_Recommender)


class _RecommenderState(Wire):
    metadata: Meta
    status: _RecommenderStatus = field(default_factory=_RecommenderStatus)


_decode = msgspec.json.Decoder(_State).decode
_decode_for_recommender = msgspec.json.Decoder(_RecommenderState).decode


def decode_state(raw: Raw | bytes) -> StateRecord:
    wire = _decode(raw)
    return _record(wire, canonical(wire.status.updater))


def decode_for_sizing(raw: Raw | bytes) -> StateRecord:
    """For a program that needs no more of a record, and so keeps less."""
    record = _record(wire := _decode(raw), b"")
    if any(floor.but_first for floor in record.bounds.floors):
        # Each write of the updater lets another new pod go first, so it must show as a change.
        return replace(record, updater=sha256(canonical(wire.status.updater)).digest())
    return record


def decode_recommender_record(raw: Raw | bytes) -> RecommenderRecord:
    wire = _decode_for_recommender(raw)
    peaks = resource_list(wire.status.recommender.memory_peaks)
    sizes = {name: each.whole for name, each in peaks.items()}
    return RecommenderRecord(
        sys.intern(wire.metadata.namespace),
        wire.metadata.name,
        sizes,
        _node_class(wire.status.recommender),
        total_demand(wire.status.recommender.total_demand),
    )


def encode_class(recorded: ClassAdvice) -> dict[str, Any]:
    named = {"vpa": recorded.vpa, "label": recorded.nodes.label, "value": recorded.nodes.value}
    if recorded.history_begins is not None:
        named["historyBegins"] = format_instant(recorded.history_begins)
    advice = encode_advice(recorded.advice)
    return named | {"recommender": recorded.recommender, "containerRecommendations": advice}


def canonical(fields: object) -> bytes:
    return msgspec.json.encode(fields, order="sorted")


def amounts(wire: WireAmounts) -> Resources:
    return Resources(resource_list(wire.requests), resource_list(wire.limits))


def pod_size(wire: WireSize) -> dict[str, Resources]:
    return {container: amounts(each) for container, each in wire.items()}


def wire_size(size: Mapping[str, Resources]) -> WireSize:
    return {
        container: WireAmounts({**as_text(each.requests)} or None, {**as_text(each.limits)} or None)
        for container, each in size.items()
    }


def _record(wire: _State, updater: bytes) -> StateRecord:
    shared, meta = msgspec.convert(wire.status.updater, _Shared), wire.metadata
    grown_from = {name: parse_quantity(each.from_limit) for name, each in shared.growth.items()}
    return StateRecord(
        sys.intern(meta.namespace),
        meta.name,
        _size_hold(shared.size_hold) if shared.size_hold else None,
        updater,
        Bounds(tuple(map(_floor, shared.floors)), grown_from),
        resource_list(wire.status.recommender.memory_peaks),
        _running_size(shared.running) if shared.running else None,
        node_class=_node_class(wire.status.recommender),
        total_demand=total_demand(wire.status.recommender.total_demand),
    )


def _node_class(fields: _Recommender) -> ClassAdvice | None:
    if (wire := fields.node_class) is None:
        return None
    advice = advice_in(wire.container_recommendations)
    begins = wire.history_begins.timestamp() if wire.history_begins else None
    return ClassAdvice(
        wire.vpa, NodeClass(wire.label, wire.value), advice, wire.recommender, begins
    )


def _running_size(wire: WireRunningSize) -> RunningSize:
    size = pod_size(wire.size)
    templates = (size if each == wire.size else pod_size(each) for each in wire.templates)
    return RunningSize(size, tuple(templates), wire.reverted)


def _size_hold(wire: WireSizeHold) -> SizeHold:
    at_most = {container: resource_list(each) for container, each in wire.at_most.items()}
    return SizeHold(wire.reason, at_most, wire.since.timestamp(), wire.template_revision)


def _floor(wire: WireFloor) -> Floor:
    at_least = pod_size(wire.at_least)
    until = wire.until.timestamp() if wire.until else math.inf
    return Floor(
        sys.intern(wire.guard),
        wire.reason,
        wire.message,
        at_least,
        until,
        wire.in_place_only,
        wire.but_first,
    )
