"""Which of a workload's pods are due for an update, and why."""

import math
from collections.abc import Mapping, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from updater.plan import boost, guards
from updater.plan.actions import Candidate
from updater.plan.budgets import replicas_by_owner
from updater.plan.causes import Cause, cause_of, is_below_a_stated_floor, is_changed_by
from updater.plan.context import PlanContext
from updater.plan.in_place import revision, step
from updater.plan.timer import Timer
from updater.plan.trials import Trials
from updater.plan.unsettled import unsettled
from updater.progress.state import UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.comparison import stated_in
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason
from vpa.model.sizing import Restriction, Sizing


class Selection(Struct, frozen=True):
    """One workload's candidates, the neediest first."""

    context: PlanContext
    candidates: Sequence[Candidate]
    # By UID, the pods that are neither candidates nor up to date.
    unsettled: Mapping[str, Hold]
    # What keeps pods from their target, whether or not they are to be updated.
    held: Sequence[Restriction]
    # The UIDs of the pods that those restrictions apply to.
    held_pods: Set[str]


def select(workload: WorkloadSnapshot, state: UpdateState) -> Selection:
    workload = workload.within(state.bounds)
    # The cache may not show yet what the last pass did.
    evicted = {each.uid for each in state.pending}
    staying = [pod for pod in workload.pods if not pod.deleting and pod.uid not in evicted]
    context = PlanContext(
        workload, state, replicas_by_owner(staying, workload, state), Timer(workload.cluster.now)
    )
    candidates, others, held, updating = [], {}, {}, workload.updating
    # By likeness, when the oldest pod started that has been found not to be due.
    not_due: dict[object, float] = {}
    held_pods: set[str] = set()
    held_likes: set[object] = set()
    for pod in () if workload.problem or workload.stopped else staying:
        like, started_at = _likeness(pod, context) if updating else None, pod.started_at or 0
        if like and not_due.get(like, math.inf) <= started_at:
            if held_likes and like in held_likes:
                held_pods.add(pod.uid)
            continue
        candidate = _due(pod, context) if updating or pod.annotations else None
        if pod.live and (pod.resize or pod.spec is not pod.actual):
            candidate = _revised(pod, context, candidate) or candidate
        if candidate:
            candidates.append(candidate)
        if updating and (pod.live or pod.unschedulable):
            sizing = workload.sizer.assess(pod).sizing
            held[id(sizing)] = sizing.held
            if sizing.held:
                held_pods.add(pod.uid)
                held_likes.add(like)
            if pod.live and not candidate and (hold := unsettled(pod, sizing, context)):
                others[pod.uid] = hold
            elif like and not (candidate or pod.boosted):
                not_due[like] = started_at
    resizes_left = state.probation.canaries or not all(each.obstacle for each in candidates)
    if workload.reverting and workload.resizing and resizes_left:
        # Resizes come first, since they end most of the harm and an eviction may not be allowed.
        later = Hold(Reason.IN_PROGRESS, "the rest takes a new pod, once the others are resized")
        others |= {each.pod.uid: later for each in candidates if each.obstacle}
        candidates = [each for each in candidates if not each.obstacle]
    if candidates and workload.replicas:  # Not sooner, or each class would cost as much as all.
        every = [pod for pod in workload.replicas if not pod.deleting and pod.uid not in evicted]
        context = replace(context, replicas=replicas_by_owner(every, workload, state))
    if candidates:
        context = replace(context, trials=Trials.of(state, workload))
    candidates.sort(key=lambda candidate: candidate.rank)
    restrictions = [r for each in held.values() for r in each]
    return Selection(context, candidates, others, restrictions, held_pods)


def _likeness(pod: Pod, context: PlanContext) -> object:
    """Equal for pods that differ only in age. If one is not due, nor are the younger ones.

    None for a pod that something is happening to.
    """
    workload, state = context.workload, context.state
    steady = pod.ready and pod.live and pod.started_at and pod.spec is pod.actual and not pod.resize
    followed = pod.uid in state.resizes.under_way or pod.uid in workload.unconfirmed
    suspected = state.probation.rollback and state.probation.rollback.uid == pod.uid
    if not steady or followed or suspected or pod.killed or pod.gates or workload.override:
        return None
    return workload.sizer.likeness(pod)


def _due(pod: Pod, context: PlanContext) -> Candidate | None:
    workload, vpa, flags, timer = context.workload, context.vpa, context.flags, context.timer
    boosted = workload.sizer.boosted(pod) if flags.feature_gates.cpu_startup_boost else ()
    if boosted and (expired := boost.expired_boosts(pod, boosted, vpa, timer)):
        return boost.removal(pod, expired, workload)
    in_reach = pod.live or pod.unschedulable or workload.sizer.waits_for_our_sake(pod)
    if not (workload.updating and in_reach):
        return None
    sizing, priority = workload.sizer.assess(pod)
    # A boosted pod that is killed before it is ever Ready would be out of reach.
    cause = guards.hurry(pod, sizing, context)
    if cause is None and pod.live and not boosted and workload.reverting:
        if reverted := _due_for_a_revert(pod, context):
            return reverted
    elif cause is None and pod.live and not (boosted or step.is_off_by_a_step(pod, sizing)):
        cause = cause_of(pod, priority, vpa, flags, timer)
    if cause is None and pod.live and not boosted and is_below_a_stated_floor(sizing):
        cause = Cause.BELOW_FLOOR
    if cause is None and context.unconfirmed(pod) and pod.ready:
        patch = step.smallest_resize(pod, context, -1)
        if patch and patch.restarts:
            return step.as_candidate(pod, patch)
    if cause is None and pod.live and not boosted:
        return _due_for_a_new_process(pod, sizing, context)
    return Candidate(pod, sizing, priority, cause) if cause else None


def _due_for_a_revert(pod: Pod, context: PlanContext) -> Candidate | None:
    """However small the difference is, and however young the pod."""
    sizer = context.workload.sizer
    sizing, priority = sizer.assess(pod)
    if is_changed_by(sizing):
        return Candidate(pod, sizing, priority, Cause.REVERT)
    # Another webhook may add a request or a limit, and would do so again.
    born_since = pod.created_at >= context.state.reverted_at
    if born_since or stated_in(pod.actual) == stated_in(sizer.predict(pod).after):
        return None
    message = f"only a new pod can have other kinds of request and limit than {pod.name} has"
    obstacle = Hold(Reason.RESIZE_UNSUPPORTED, message)
    return Candidate(pod, sizing, priority, Cause.REVERT, obstacle=obstacle)


def _due_for_a_new_process(pod: Pod, in_place: Sizing, context: PlanContext) -> Candidate | None:
    """All else has been done in place, and the rest is only for a process that starts with it."""
    held = next((each for each in in_place.held if each.in_place_only), None)
    if not (held and context.vpa.mode.evicts):
        return None
    sizing, priority = context.workload.sizer.assess(pod, in_place=False)
    cause = cause_of(pod, priority, context.vpa, context.flags, context.timer)
    obstacle = Hold(held.reason, held.message)
    return Candidate(pod, sizing, priority, cause, obstacle=obstacle) if cause else None


def _revised(pod: Pod, context: PlanContext, due: Candidate | None) -> Candidate | None:
    """The rules see to the rest of the pending resize of a pod that is `due` for one."""
    sizing, priority = context.workload.sizer.assess(pod)
    rest = revision.without_refused_limit(pod, sizing, context)
    if not (rest or (due and (context.workload.resizing or due.unboosts))):
        rest = revision.without_increase(pod, sizing, context)
    if rest:
        return Candidate(pod, sizing, priority, Cause.PARTLY_REFUSED, revision=rest)
    if due is None and (advised := revision.up_to_advice(pod, sizing, context)):
        return Candidate(pod, sizing, priority, Cause.OUTDATED, revision=advised)
    return None
