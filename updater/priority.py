"""Upstream's rules for which pods need an update, and in what order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from updater.flags import Flags
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import OBSERVED_ANNOTATION, Pod
from vpa.model.sizing import Resized, Sizing

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Cause(StrEnum):
    """Why a pod is to be updated. Each completes the sentence "... because"."""

    OUTSIDE = "its requests are outside the recommended range"
    DRIFTED = "its requests have drifted from the target"
    QUICK_OOM = "a container was OOM-killed soon after starting"
    STARVED = "a container was OOM-killed and needs more memory"
    NOT_ENFORCED = "its node does not enforce the limit of its last resize"
    UNSCHEDULABLE = "it cannot be scheduled at the size that it was given"
    BOOST_OVER = "its startup boost is over"
    PARTLY_REFUSED = "its node refuses another part of its resize"
    OUTDATED = "its pending resize is no longer what is advised"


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


def cause_of(
    pod: Pod, priority: Priority, vpa: Autoscaler, flags: Flags, *, now: float
) -> Cause | None:
    if not priority.changes:
        return None
    if any(_quick_ooms(pod, vpa, flags, now)):
        return Cause.QUICK_OOM if priority.diff else None
    if priority.outside:
        return Cause.OUTSIDE
    # A pod within its bounds is healthy, so fine-tuning can wait.
    least_age = flags.in_recommendation_bounds_eviction_lifetime_threshold
    old = pod.started_at is not None and now - pod.started_at >= least_age
    return Cause.DRIFTED if old and priority.diff >= flags.pod_update_threshold else None


def _quick_ooms(pod: Pod, vpa: Autoscaler, flags: Flags, now: float) -> Iterator[bool]:
    own = vpa.evict_after_oom_seconds if flags.feature_gates.per_vpa_config else None
    threshold = own or flags.evict_after_oom_threshold
    for status in pod.statuses:
        if status.kill and not vpa.policy_for(status.name).off:
            counted = observed(pod)
            recovered = status.running_since is not None and now - status.running_since > threshold
            quick = status.kill.finished_at - status.kill.started_at < threshold
            yield quick and not recovered and (counted is None or status.name in counted)


def meets_eviction_requirements(target: Sizing, vpa: Autoscaler) -> bool:
    def moves(resized: Resized, resource: str, *, up: bool) -> bool:
        wanted, has = (
            resized.requests.get(resource),
            resized.container.resources.requests.get(resource),
        )
        change = 0 if wanted is None else wanted.nanos - (has.nanos if has else 0)
        return change > 0 if up else change < 0

    return any(
        all(
            any(moves(resized, resource, up=each.target_higher) for resource in each.resources)
            for each in vpa.eviction_requirements
        )
        for resized in target.containers.values()
    )
