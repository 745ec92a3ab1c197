"""Karpenter's NodePools."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import (
    Expression,
    Meta,
    Wire,
    WireResourceList,
    requirements,
    resource_list,
)
from vpa.model.footprint import amount_in
from vpa.model.node import Size, Taint
from vpa.model.node_pool import NodePool
from vpa.model.resources import CPU, MEMORY, MIB, MOST_AMOUNT
from vpa.model.selector import Requirement

# Instance sizes are not in Karpenter's API, except for the providers' labels: cores, and MiB.
_SIZE_LABELS = {
    CPU: (("/instance-cpu", "/sku-cpu"), 1000),
    MEMORY: (("/instance-memory", "/sku-memory"), MIB),
}


_AUTO_MODE = "eks.amazonaws.com"


class _NodeClass(Wire):
    group: str = ""


class _NodeSpec(Wire):
    node_class_ref: _NodeClass = field(default_factory=_NodeClass)
    requirements: list[Expression] | None = None
    taints: list[Taint] | None = None


class _Template(Wire):
    metadata: Meta = field(default_factory=Meta)
    spec: _NodeSpec = field(default_factory=_NodeSpec)


class _Spec(Wire):
    limits: WireResourceList = None
    # A static pool keeps this many nodes, whatever is pending.
    replicas: int | None = None
    template: _Template = field(default_factory=_Template)


class _Condition(Wire):
    type: str
    status: str


class _Status(Wire):
    conditions: list[_Condition] | None = None
    resources: WireResourceList = None


class _NodePool(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def decode_node_pool(raw: Raw | bytes) -> NodePool | None:
    """None for a pool that can add no node."""
    wire = msgspec.json.decode(raw, type=_NodePool)
    template = wire.spec.template
    limits, used = resource_list(wire.spec.limits), resource_list(wire.status.resources)
    left = {name: amount_in(limits, name) - amount_in(used, name) for name in limits}
    # A limit of 0 on something else, such as GPUs, only rules out the nodes that have it.
    full = any(left.get(name, 1) <= 0 for name in (CPU, MEMORY, "nodes"))
    unready = any(c.type == "Ready" and c.status != "True" for c in wire.status.conditions or ())
    if full or unready or wire.spec.replicas is not None or wire.metadata.deletion_timestamp:
        return None
    demands = requirements(template.spec.requirements)
    cpu, memory = (min([left.get(r, MOST_AMOUNT), *_largest(demands, r)]) for r in (CPU, MEMORY))
    taints = tuple(each for each in template.spec.taints or () if each.effect != "PreferNoSchedule")
    labels = template.metadata.labels or {}
    if template.spec.node_class_ref.group == _AUTO_MODE:
        labels = {**labels, f"{_AUTO_MODE}/compute-type": "auto"}
    return NodePool(wire.metadata.name, labels, demands, taints, Size(cpu, memory))


def _largest(demands: tuple[Requirement, ...], resource: str) -> Iterator[int]:
    endings, unit = _SIZE_LABELS[resource]
    for each in demands:
        sizes = [int(value) for value in each.values if value.isdecimal()]
        if sizes and each.key.endswith(endings) and each.operator in ("In", "Lt", "Lte"):
            yield (max(sizes) - (each.operator == "Lt")) * unit
