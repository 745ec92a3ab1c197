"""How far a pod is from its advice, by upstream's measure."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from vpa.model.pod import OBSERVED_ANNOTATION, Pod
from vpa.model.sizing import Bound, Sizing

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


@dataclass(frozen=True, slots=True)
class Priority:
    outside: bool = False
    grows: bool = False
    # The relative change of each resource's total, summed over the resources.
    diff: float = 0.0
    changes: bool = False


def observed(pod: Pod) -> frozenset[str] | None:
    """The containers that the webhook saw, if it says. One added later cannot be helped."""
    text = pod.annotations.get(OBSERVED_ANNOTATION)
    names = text.split(", ") if text else []
    return frozenset(names) if text is not None and all(map(_DNS_LABEL.fullmatch, names)) else None


def priority_of(
    target: Sizing, size_for: Callable[[Bound], Sizing], counted: frozenset[str] | None
) -> Priority:
    """A bound is sized only if the answer depends on it."""
    requests = [
        (name, resource, resized.container.resources.requests.get(resource), wanted)
        for name, resized in target.containers.items()
        if counted is None or name in counted
        for resource, wanted in resized.requests.items()
    ]

    def is_beyond(bound: Bound) -> bool:
        sized = size_for(bound).containers
        for name, resource, has, _ in requests:
            edge = sized[name].requests.get(resource, has) if name in sized else has
            if has is None or edge is None or (has < edge if bound == "lower" else has > edge):
                return True
        return False

    grows = changes = False
    totals: dict[str, tuple[int, int]] = {}
    for _, resource, has, wanted in requests:
        grows |= has is None or has < wanted
        changes |= has != wanted
        requested, targeted = totals.get(resource, (0, 0))
        totals[resource] = requested + (has.millis if has else 0), targeted + wanted.millis
    diff = sum(abs(max(has, 1) - wanted) / max(has, 1) for has, wanted in totals.values())
    bounds: tuple[Bound, Bound] = ("lower", "upper") if grows else ("upper", "lower")
    return Priority(changes and any(map(is_beyond, bounds)), grows, diff, changes)
