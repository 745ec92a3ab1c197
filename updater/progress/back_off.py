"""When a back-off begins, how long it lasts, and what ends it early."""

from msgspec.structs import replace

from updater.flags import Flags
from updater.progress.state import BackOff, Failure, UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.comparison import asks_less, larger_of, requests_of
from vpa.model.pod import OBSERVED_ANNOTATION, UPDATES_ANNOTATION, Pod, PodSpec
from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES
from vpa.model.state import SizeHold
from vpa.model.times import MINUTE

FIRST_BACK_OFF_PASSES = 120
LONGEST_BACK_OFF_PASSES = 1440
WAY_OUT = "backing off; editing the VPA's spec ends that"
# A controller tries again to create a pod at least every 1,000 s.
_CONTROLLER_RETRY_SECONDS = 20 * MINUTE
_FAR_OFF = 0.25


def duration(earlier_failures: int, flags: Flags) -> float:
    passes: int = min(FIRST_BACK_OFF_PASSES * 2**earlier_failures, LONGEST_BACK_OFF_PASSES)
    return passes * flags.updater_interval


def begin(
    state: UpdateState, failure: Failure, good: PodSpec, workload: WorkloadSnapshot
) -> UpdateState:
    """A failure in a back-off takes the place of the first one, and does not prolong it."""
    target, cluster = workload.sizer.controller(workload.vpa.target), workload.cluster
    # Until a pod of a new template is Ready, it may need all that it asks for.
    if target and target.template and state.last_good_is_outdated:
        good = larger_of(target.template, good)
    hold = _size_hold(failure, good, workload)
    if old := state.back_off:
        failures, back_off = state.failures, BackOff(failure, old.until, old.size_hold or hold)
    else:
        until = cluster.now + duration(state.failures, cluster.flags)
        failures, back_off = state.failures + 1, BackOff(failure, until, hold)
    return replace(state, back_off=back_off, failures=failures, proven=False, gets_through=False)


def review(back_off: BackOff, new: list[Pod], workload: WorkloadSnapshot) -> BackOff | None:
    """None once its time is up or its cause has ended. `new` are the pods since the last pass."""
    failure, hold, now = back_off.failure, back_off.size_hold, workload.cluster.now
    owner = workload.sizer.controller(failure.short)
    if now >= back_off.until:
        return None
    if owner and (owner.failure or len(pods_of(owner.ref, workload)) < owner.desired):
        return back_off
    # If the hold was the cure, the missing pod would have come at the controller's next try.
    came_at = max((pod.created_at for pod in new), default=0) or now
    back_anyway = owner and not (hold and came_at - hold.since < _CONTROLLER_RETRY_SECONDS)
    if back_anyway or _is_mended(failure, new, workload):
        return None
    return replace(back_off, failure=replace(failure, short=None))


def pods_of(owner: Ref | None, workload: WorkloadSnapshot) -> list[Pod]:
    return [pod for pod in workload.all_pods if pod.owner == owner and not pod.deleting]


def is_unsized(pod: Pod, workload: WorkloadSnapshot) -> bool:
    """A new pod that we would evict again."""
    sizing, priority = workload.sizer.assess(pod)
    if OBSERVED_ANNOTATION not in pod.annotations:
        return priority.changes
    # A quota gives the webhook what is free at that very moment, which cannot be foreseen.
    tight = any(each.reason is Reason.QUOTA for each in sizing.held)
    return priority.changes and priority.outside and priority.diff >= _FAR_OFF and not tight


def _is_mended(failure: Failure, new: list[Pod], workload: WorkloadSnapshot) -> bool:
    if failure.hold.reason is Reason.NO_EFFECT:
        # A webhook that has started since it missed a pod was most likely down at the time.
        started = workload.cluster.webhook.started
        if failure.webhook_started and started not in ("", failure.webhook_started):
            return True
        return any(UPDATES_ANNOTATION in p.annotations and not is_unsized(p, workload) for p in new)
    if (size := failure.size) is None:
        return False
    tried = new + [pod for pod in workload.pods if pod.uid == failure.stuck]
    if any(not asks_less(pod.spec, size) for pod in tried) and all(p.node for p in workload.pods):
        return True
    another = (replace(pod, node="") for pod in workload.pods[-1:])
    return failure.lacked_room and any(workload.cluster.nodes.fits(pod, size) for pod in another)


def _size_hold(failure: Failure, good: PodSpec, workload: WorkloadSnapshot) -> SizeHold | None:
    """Only a resource that rose can be at fault, so the other stays free."""
    rise = dict.fromkeys(RESOURCES, 0)
    for sign, size in ((1, failure.size or good), (-1, good)):
        for (_, resource), amount in requests_of(size).items():
            rise[resource] += sign * amount
    if not (rose := [resource for resource in RESOURCES if rise[resource] > 0]):
        return None
    at_most = {
        each.name: {name: each.resources.requests.get(name, Quantity(0)) for name in rose}
        for each in good.lasting
    }
    return SizeHold(failure.hold.reason, at_most, workload.cluster.now, workload.revision)
