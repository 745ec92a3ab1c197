"""From a workload's candidates and the budgets to a plan."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from updater.plan.actions import Action, Candidate, Resize, Rollout
from updater.plan.budgets import Budgets
from updater.plan.candidates import Selection
from updater.plan.context import PlanContext
from updater.plan.rules import decide
from updater.progress.review import expiries
from vpa.model.guards.direction import may_fall_at
from vpa.model.reasons import Hold, Reason

# What has been refused in this pass: by a pod's UID, by `likeness`, or by type of action.
Refusals = Mapping[object, Hold]

# A pod that is held for one of these shows that its like would be held too. They can last, and
# for a whole fleet, so it pays not to decide on each replica.
_FOR_ALL_ALIKE = {
    Reason.UPDATE_MODE,
    Reason.STALE_ADVICE,
    Reason.WEBHOOK_UNREACHABLE,
    Reason.TOO_FEW_REPLICAS,
    Reason.EVICTION_REQUIREMENTS,
    Reason.EVICTION_TOLERANCE,
    Reason.SCHEDULED_BUDGET,
    Reason.CLUSTER_BUDGET,
    Reason.NOT_READY,
    Reason.DRY_RUN,
    Reason.PROBATION,
}

# What keeps pods from their target until some object changes, or until a known instant. Any other
# restriction follows from the review, or from all workloads of a namespace.
_LASTING = {
    Reason.CONTAINER_LIMIT,
    Reason.DIRECTION,
    Reason.HEAP,
    Reason.HPA,
    Reason.KUEUE,
    Reason.LIMIT_FLOOR,
    Reason.LIMIT_RANGE,
    Reason.NODE_SIZE,
    Reason.PEAK,
    Reason.POD_RESOURCES,
    Reason.READ_AT_START,
    Reason.SHORT_HISTORY,
}


class Plan(Struct, frozen=True):
    """What to do about one workload. Each action counts on those before it."""

    actions: Sequence[Action]
    # By UID, why each other candidate waits.
    holds: Mapping[str, Hold]
    # Until then, only a change to some object could lead to another plan.
    look_again_at: float
    # The state and the budgets, once all actions are done.
    after: PlanContext


def plan(selection: Selection, budgets: Budgets, refusals: Refusals | None = None) -> Plan:
    context, held, actions, holds = (
        replace(selection.context, budgets=budgets),
        dict(refusals or {}),
        [],
        {},
    )
    waiting = {each.pod.uid: (each, likeness(each, context)) for each in selection.candidates}
    # Resizes first, so that evictions do not use up the room for the gentler way.
    for kind in (Resize, Action):
        for uid, (candidate, like) in list(waiting.items()):
            if kind is Resize and not (context.vpa.mode.resizes or candidate.in_place_only):
                continue
            verdict = held.get(uid) or held.get(like) or _verdict(candidate, context, held)
            if isinstance(verdict, kind):
                actions.append(verdict)
                context = context.after(verdict)
                del waiting[uid]
            elif isinstance(verdict, Hold):
                holds[uid] = verdict
                if verdict.reason in _FOR_ALL_ALIKE and uid not in held:
                    held[like] = verdict
    holds = {uid: holds[uid] for uid in waiting}
    return Plan(actions, holds, _look_again_at(selection, context), context)


def _look_again_at(selection: Selection, context: PlanContext) -> float:
    timer, held = context.timer, {each.reason for each in selection.held}
    if selection.candidates or selection.unsettled or context.state.busy or held - _LASTING:
        return timer.now
    if Reason.SHORT_HISTORY in held:
        timer.reached(may_fall_at(context.workload.settings, context.vpa.status))
    return max(timer.now, min([timer.next_at, *expiries(context.state, context.workload)]))


def likeness(candidate: Candidate, context: PlanContext) -> object:
    """Equal for replicas that the rules cannot tell apart, short of their nodes."""
    pod, resizes = candidate.pod, context.resizes
    resized = pod.resize or pod.uid in resizes.under_way or pod.uid in resizes.refused
    awaited = any(each.replacement == pod.uid for each in context.state.pending)
    watched = pod.uid in context.state.probation.watches
    if (
        resized
        or awaited
        or watched
        or pod.boosted
        or any(s.kill or s.restarts for s in pod.statuses)
    ):
        return pod.uid
    return pod.owner, id(pod.labels), id(candidate.sizing), pod.phase, pod.ready, candidate.cause


def _verdict(candidate: Candidate, context: PlanContext, refusals: Refusals) -> Action | Hold:
    verdict = decide(candidate, context)
    if isinstance(verdict, Action) and context.workload.dry_run:
        would = f"{verdict.verb} {verdict.summary}, and then the pods that are like it"
        if isinstance(verdict, Rollout):
            would = f"start a rollout to replace {verdict.summary}"
        what = "--dry-run" if context.flags.dry_run else "the setting dry-run"
        return Hold(Reason.DRY_RUN, f"without {what} the updater would {would}")
    return refusals.get(type(verdict), verdict)
