"""Nodes."""

import sys

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, Wire
from vpa.model.node import Node


class _Condition(Wire):
    type: str
    status: str


class _Status(Wire):
    conditions: list[_Condition] | None = None


class _Node(Wire):
    metadata: Meta
    status: _Status = field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Node).decode


def decode_node(raw: Raw | bytes) -> Node:
    wire = _decode(raw)
    true = {each.type for each in wire.status.conditions or () if each.status == "True"}
    return Node(sys.intern(wire.metadata.name), memory_pressure="MemoryPressure" in true)
