"""How far a pod is from its advice, by upstream's measure."""

import re
from dataclasses import dataclass

from vpa.model.pod import OBSERVED_ANNOTATION, Pod
from vpa.model.sizing import Sizing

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
    target: Sizing, lower: Sizing, upper: Sizing, counted: frozenset[str] | None
) -> Priority:
    outside = grows = changes = False
    totals: dict[str, tuple[int, int]] = {}
    for name, resized in target.containers.items():
        if counted is not None and name not in counted:
            continue
        low, high = (
            s.containers[name].requests if name in s.containers else {} for s in (lower, upper)
        )
        for resource, wanted in resized.requests.items():
            has = resized.container.resources.requests.get(resource)
            outside |= has is None or has < low.get(resource, has) or has > high.get(resource, has)
            grows |= has is None or has < wanted
            changes |= has != wanted
            requested, targeted = totals.get(resource, (0, 0))
            totals[resource] = requested + (has.millis if has else 0), targeted + wanted.millis
    diff = sum(abs(max(has, 1) - wanted) / max(has, 1) for has, wanted in totals.values())
    return Priority(outside, grows, diff, changes)
