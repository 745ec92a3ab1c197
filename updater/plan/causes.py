"""Upstream's rules for which pods need an update."""

from collections.abc import Iterator
from enum import StrEnum

from updater.flags import Flags
from updater.plan.timer import Timer
from updater.snapshot.priority import Priority, observed
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.reasons import Reason
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Resized, Sizing


class Cause(StrEnum):
    """Why a pod is to be updated. Each completes the sentence "... because"."""

    OUTSIDE = "its requests are outside the recommended range"
    DRIFTED = "its requests have drifted from the target"
    QUICK_OOM = "a container was OOM-killed soon after starting"
    STARVED = "a container was OOM-killed and needs more memory"
    NOT_ENFORCED = "its node does not enforce the limit of its last resize"
    UNSCHEDULABLE = "it cannot be scheduled at the size that it was given"
    HARMED = "it has come to harm at a smaller size"
    NOT_CURED = "it has not recovered from a smaller size in place"
    FAILED_SIZE = "its size has done harm"
    BELOW_FLOOR = "a limit is below the floor that a setting gives it"
    REVERT = "it is to be reverted"
    BOOST_OVER = "its startup boost is over"
    PARTLY_REFUSED = "its node refuses another part of its resize"
    OUTDATED = "its pending resize is no longer what is advised"


def cause_of(
    pod: Pod, priority: Priority, vpa: Autoscaler, flags: Flags, timer: Timer
) -> Cause | None:
    if not priority.changes:
        return None
    if any(_quick_ooms(pod, vpa, flags, timer)):
        return Cause.QUICK_OOM if priority.diff else None
    if priority.outside:
        return Cause.OUTSIDE
    # A pod within its bounds is healthy, so fine-tuning can wait.
    least_age = flags.in_recommendation_bounds_eviction_lifetime_threshold
    if priority.diff < flags.pod_update_threshold or pod.started_at is None:
        return None
    return Cause.DRIFTED if timer.reached(pod.started_at + least_age) else None


def is_changed_by(sizing: Sizing) -> bool:
    """In a request or limit that stays, by more than the step that applies a limit again."""
    return any(
        old and new and abs(old - new) > 1
        for each in sizing.containers.values()
        for name in RESOURCES
        for old, new in zip(
            each.container.resources.amounts(name), each.resources.amounts(name), strict=True
        )
    )


def is_below_a_stated_floor(sizing: Sizing) -> bool:
    """Upstream's rules look at requests alone."""
    return any(
        resized.container.resources.limits.get(floor.resource, least) < least <= new
        for floor in sizing.bounds
        if floor.reason is Reason.LIMIT_FLOOR
        for name, least in floor.limit_at_least.items()
        if (resized := sizing.containers.get(name)) and (new := resized.limits.get(floor.resource))
    )


def _quick_ooms(pod: Pod, vpa: Autoscaler, flags: Flags, timer: Timer) -> Iterator[bool]:
    own = vpa.evict_after_oom_seconds if flags.feature_gates.per_vpa_config else None
    threshold = own or flags.evict_after_oom_threshold
    for status in pod.statuses:
        if status.kill and not vpa.policy_for(status.name).off:
            counted, since = observed(pod), status.running_since
            recovered = since is not None and timer.reached(since + threshold)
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
