"""LimitRanges."""

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, Wire, WireResourceList, resource_list
from vpa.model.limit_range import LimitRange, Range, merge_ranges


class _Item(Wire):
    type: str
    min: WireResourceList = None
    max: WireResourceList = None
    max_limit_request_ratio: WireResourceList = None
    default: WireResourceList = None
    default_request: WireResourceList = None


class _Spec(Wire):
    limits: list[_Item] | None = None


class _LimitRange(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)


def decode_limit_range(raw: Raw | bytes) -> LimitRange:
    wire = msgspec.json.decode(raw, type=_LimitRange)
    items = wire.spec.limits or []
    return LimitRange(
        wire.metadata.namespace,
        wire.metadata.name,
        container=merge_ranges(_range(item) for item in items if item.type == "Container"),
        pod=merge_ranges(_range(item) for item in items if item.type == "Pod"),
    )


def _range(item: _Item) -> Range:
    lists = (item.min, item.max, item.max_limit_request_ratio, item.default, item.default_request)
    return Range(*map(resource_list, lists))
