"""Following a pod that has gone until its replacement is Ready, or has failed."""

from msgspec.structs import replace

from updater.progress import back_off
from updater.progress.state import Failure, PendingReplacement, UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.comparison import asks_less, requests_of
from vpa.model.pod import OBSERVED_ANNOTATION, UPDATES_ANNOTATION, Pod, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import CPU
from vpa.model.workload import REPORT_FAILURES, Workload, has_current_size

# The API server's words when a webhook did not answer, and so has not judged the size.
_NO_VERDICT = "failed calling webhook"
# So that the way out still fits into a condition's message.
_LONGEST_QUOTE = 700
# None once there is nothing more to follow.
_Progress = PendingReplacement | Failure | None


def review(state: UpdateState, new: list[Pod], workload: WorkloadSnapshot) -> UpdateState:
    """`new` are the pods since the last pass."""
    unclaimed, still = list(new), []
    ready = {pod.uid for pod in workload.pods if pod.ready and not pod.deleting}
    for pending in state.pending:
        pending = replace(pending, age=pending.age + 1)
        if not pending.replacement and unclaimed:
            arrived = unclaimed.pop()
            if failure := missed(pending, arrived, state, workload):
                state = back_off.begin(state, failure, pending.before, workload)
                continue
            pending = replace(pending, replacement=arrived.uid, waited=0)
            state = replace(state, gets_through=True)
        if pending.replacement in ready and pending.uid and not state.back_off:
            state = replace(state, proven=True, failures=0)
        found = (_follow if pending.replacement else _await)(pending, workload)
        if isinstance(found, Failure):
            state = back_off.begin(state, found, pending.before, workload)
        elif found:
            still.append(found)
    return replace(state, pending=tuple(still))


def refusal(what: str, owner: Workload, size: PodSpec) -> Failure:
    cause = owner.failure[:_LONGEST_QUOTE] or "see its controller"
    hold = backing_off(Reason.REFUSED, f"{what} was not created ({cause})")
    return Failure(hold, None if _NO_VERDICT in cause else size, owner.ref)


def without_a_node(pod: Pod, workload: WorkloadSnapshot) -> Failure:
    hold = backing_off(Reason.UNSCHEDULABLE, f"pod {pod.name} found no node at its new size")
    # Room on some other node does nothing for a DaemonSet's pod.
    may_move = pod.owner is None or pod.owner.kind != "DaemonSet"
    lacked_room = may_move and not workload.cluster.nodes.fits(pod, pod.spec)
    return Failure(hold, pod.spec, stuck=pod.uid, lacked_room=lacked_room)


def missed(
    pending: PendingReplacement, pod: Pod, state: UpdateState, workload: WorkloadSnapshot
) -> Failure | None:
    """For a new pod, when it is first seen."""
    return _no_effect(pending, pod, state) if _is_missed(pending, pod, workload) else None


def _follow(pending: PendingReplacement, workload: WorkloadSnapshot) -> _Progress:
    pod = next((each for each in workload.pods if each.uid == pending.replacement), None)
    if pod is None or pod.deleting or pod.ready:
        return None
    patience = workload.cluster.flags.patience_passes
    waited = min(pending.waited + pod.unschedulable, patience)
    if waited == patience and pod.unschedulable and asks_less(pending.before, pod.spec):
        return without_a_node(pod, workload)
    # A pod that was down may stay so for reasons of its own, and must not block the others.
    return replace(pending, waited=waited) if pod.pending or not pending.was_down else None


def _await(pending: PendingReplacement, workload: WorkloadSnapshot) -> _Progress:
    owner, flags = workload.sizer.controller(pending.owner), workload.cluster.flags
    gone, patience = all(pod.uid != pending.uid for pod in workload.pods), flags.patience_passes
    others = back_off.pods_of(pending.owner, workload)
    # A controller whose status has not noticed the loss is not running, and so refuses nothing.
    blameless = owner and (owner.present >= owner.desired or owner.ref.kind in REPORT_FAILURES)
    # A StatefulSet creates its next pod only once those before it are Ready.
    due = gone and not blameless and all(pod.ready for pod in others)
    waited = min(pending.waited + due, patience)
    if gone and (len(others) >= owner.desired if owner else waited == patience):
        return None  # It was scaled down or deleted, and nothing will come.
    if owner and not has_current_size(owner, workload.sizer.controller(workload.vpa.target)):
        return None  # What it cannot create says nothing of the new template.
    overdue = waited == patience and asks_less(pending.before, pending.after)
    if owner and (overdue or (owner.failure and pending.age > 1)):
        return refusal("the replacement", owner, pending.after)
    return replace(pending, waited=waited)


def _is_missed(pending: PendingReplacement, pod: Pod, workload: WorkloadSnapshot) -> bool:
    """Whether the webhook skipped the new pod, or was overruled."""
    # A prediction knows nothing of a boost, which also shows that the webhook was there.
    boosted = {(container, CPU) for container in workload.sizer.boosted(pod)}
    has = {key: amount for key, amount in requests_of(pod.spec).items() if key not in boosted}
    had, expected = requests_of(pending.before), requests_of(pending.after)
    advised = requests_of(workload.sizer.predict(pod).after)
    # Another new pod may have been the first to try a smaller size.
    held_back = requests_of(workload.sizer.predict(pod, first=False).after)
    if any(has.items() <= each.items() for each in (expected, advised, held_back)):
        return False
    # Where the advice has moved, the pod may have been admitted at any size on the way.
    if advised != expected and UPDATES_ANNOTATION in pod.annotations:
        return has.items() <= had.items() and back_off.is_unsized(pod, workload)
    nearer = any(
        abs(amount - expected.get(key, 0)) < abs(had.get(key, 0) - expected.get(key, 0))
        for key, amount in has.items()
    )
    return not (nearer or boosted) or back_off.is_unsized(pod, workload)


def _no_effect(pending: PendingReplacement, pod: Pod, state: UpdateState) -> Failure:
    message = f"pod {pod.name} came back without the advised size"
    hold = backing_off(Reason.NO_EFFECT, f"{message}, so the webhook skips it or is overruled")
    # Only once, or a webhook that dies on this very pod would take down one each start.
    earlier = state.failures - bool(state.back_off) or (state.back_off and state.back_off.size_hold)
    unseen = not earlier and OBSERVED_ANNOTATION not in pod.annotations
    return Failure(hold, webhook_started=pending.webhook_started if unseen else "")


def backing_off(reason: Reason, message: str) -> Hold:
    return Hold(reason, f"{message}; {back_off.WAY_OUT}")
