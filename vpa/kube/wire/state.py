"""VerticalPodAutoscalerStates, as far as more than one program reads them."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, Wire, WireResourceList, resource_list
from vpa.model.reasons import Reason
from vpa.model.state import SizeHold, StateRecord


class WireSizeHold(Wire, omit_defaults=True):
    reason: Reason
    at_most: dict[str, WireResourceList]
    since: datetime
    template_revision: int = 0


class _Status(Wire):
    updater: dict[str, Any] = field(default_factory=dict)


class _State(Wire):
    metadata: Meta
    status: _Status = field(default_factory=_Status)


_decode = msgspec.json.Decoder(_State).decode


def decode_state(raw: Raw | bytes) -> StateRecord:
    wire = _decode(raw)
    meta, updater = wire.metadata, wire.status.updater
    return StateRecord(meta.namespace, meta.name, _size_hold(updater), canonical(updater))


def decode_size_hold(raw: Raw | bytes) -> StateRecord | None:
    """For a program that needs no more of a record, and so keeps hardly any."""
    wire = _decode(raw)
    hold = _size_hold(wire.status.updater)
    return StateRecord(wire.metadata.namespace, wire.metadata.name, hold) if hold else None


def canonical(fields: object) -> bytes:
    return msgspec.json.encode(fields, order="sorted")


def _size_hold(updater: dict[str, Any]) -> SizeHold | None:
    if "sizeHold" not in updater:
        return None
    wire = msgspec.convert(updater["sizeHold"], WireSizeHold)
    at_most = {container: resource_list(each) for container, each in wire.at_most.items()}
    return SizeHold(wire.reason, at_most, wire.since.timestamp(), wire.template_revision)
