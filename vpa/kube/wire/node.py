"""Nodes."""

import sys

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, Wire, WireResourceList, resource_list, shared_map
from vpa.model.footprint import amount_in
from vpa.model.node import Fate, Node, Size, Taint
from vpa.model.resources import CPU, MEMORY

_DRAIN_TAINTS = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")
_HEALTH = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_UNNEEDED_TAINT = "DeletionCandidateOfClusterAutoscaler"
# These come and go with a node's health, and say nothing about the nodes that a pod can get.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", *_DRAIN_TAINTS)


class _Condition(Wire):
    type: str
    status: str


class _Status(Wire):
    conditions: list[_Condition] | None = None
    allocatable: WireResourceList = None


class _Spec(Wire):
    unschedulable: bool = False
    taints: list[Taint] | None = None


class _Node(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Node).decode


def decode_node(raw: Raw | bytes) -> Node:
    wire = _decode(raw)
    true = {each.type for each in wire.status.conditions or () if each.status == "True"}
    allocatable = resource_list(wire.status.allocatable)
    hard = [each for each in wire.spec.taints or () if each.effect != "PreferNoSchedule"]
    lasting = tuple(each for each in hard if not each.key.startswith(_PASSING_TAINTS))
    keys = {each.key for each in wire.spec.taints or ()}
    fate = Fate.UNNEEDED if _UNNEEDED_TAINT in keys else Fate.STAYS
    return Node(
        fate=Fate.DRAINING if keys.intersection(_DRAIN_TAINTS) else fate,
        name=sys.intern(wire.metadata.name),
        memory_pressure="MemoryPressure" in true,
        in_trouble=any(
            (each.status == "True") != (each.type == "Ready")
            for each in wire.status.conditions or ()
            if each.type in _HEALTH
        ),
        labels=shared_map(wire.metadata.labels or {}),
        taints=lasting,
        takes_pods=not wire.spec.unschedulable and len(lasting) == len(hard),
        allocatable=Size(amount_in(allocatable, CPU), amount_in(allocatable, MEMORY)),
    )
