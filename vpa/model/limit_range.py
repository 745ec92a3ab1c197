"""LimitRanges, merged into what a namespace allows."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from vpa.model.quantity import Quantity
from vpa.model.resources import ResourceList

_ZERO = Quantity(0)


class Range(Struct, frozen=True, gc=False):
    """A LimitRange's bounds and defaults, for a container or for a pod."""

    min: ResourceList = {}
    max: ResourceList = {}
    max_ratio: ResourceList = {}
    default_limit: ResourceList = {}
    default_request: ResourceList = {}

    def allows(self, resource: str, request: Quantity | None, limit: Quantity | None) -> bool:
        """The API server's test, but for limits that are absent: sizing cannot mend those."""
        low, high = self.min.get(resource, _ZERO).nanos, self.max.get(resource, _ZERO).nanos
        for value in (request, limit):
            if value is not None and ((low and value.nanos < low) or (high and value.nanos > high)):
                return False
        ratio = self.max_ratio.get(resource)
        if ratio and limit:
            # In floating point like the server, which therefore refuses some exact ratios.
            try:
                return bool(request and limit.millis / request.millis * 1000 <= ratio.millis)
            except OverflowError:
                return False
        return True


class LimitRange(Struct, frozen=True, gc=False):
    namespace: str = ""
    name: str = ""
    container: Range = Range()
    pod: Range = Range()


def merge_ranges(ranges: Iterable[Range]) -> Range:
    """The tightest of each bound."""
    merged = Range()
    for each in ranges:
        merged = Range(
            min=_combine(merged.min, each.min, max),
            max=_combine(merged.max, each.max, min),
            max_ratio=_combine(merged.max_ratio, each.max_ratio, min),
            default_limit={**merged.default_limit, **each.default_limit},
            default_request={**merged.default_request, **each.default_request},
        )
    return merged


def merge_limit_ranges(limit_ranges: list[LimitRange]) -> LimitRange:
    if len(limit_ranges) == 1:
        return limit_ranges[0]
    return LimitRange(
        container=merge_ranges(each.container for each in limit_ranges),
        pod=merge_ranges(each.pod for each in limit_ranges),
    )


def _combine(
    left: ResourceList, right: ResourceList, pick: Callable[[Quantity, Quantity], Quantity]
) -> ResourceList:
    return {**left, **{name: pick(left.get(name, new), new) for name, new in right.items()}}
