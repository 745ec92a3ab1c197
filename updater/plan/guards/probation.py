"""A size that could do harm goes to one pod first, which has to stay well."""

from updater.plan.actions import Action, Replace, Resize
from updater.plan.context import PlanContext
from updater.plan.trials import is_a_first_try
from updater.progress.probation import signs
from updater.progress.probation.sizes import is_risky, lowered, sizes_of
from updater.progress.probation.watches import probation_seconds
from vpa.model.guards.floors import PROBATION
from vpa.model.reasons import Hold, Reason

NAME = PROBATION


def hold(action: Action, context: PlanContext) -> Hold | None:
    candidate, pod, workload = action.candidate, action.pod, context.workload
    if candidate.in_place_only or candidate.undoes_our_own or candidate.down:
        return None
    held = next((each for each in action.held if each.reason is Reason.PROBATION), None)
    if held and isinstance(action, Replace) and _can_wait(action, context):
        return Hold(held.reason, held.message)  # Its replacement would have to be replaced again.
    if not pod.ready and isinstance(action, Resize) and _only_lowers(action, context):
        return Hold(Reason.NOT_READY, f"pod {pod.name} is made smaller only once it is Ready")
    many = len(action.pods) > 1
    if many and _can_wait(action, context) and (early := _too_early_for_all(action, context)):
        return early
    if not is_a_first_try(pod.spec, action.after, context.state, workload):
        return None
    if any(uid != pod.uid for uid in context.trials.trying):
        return Hold(Reason.PROBATION, "a smaller size goes to one pod first")
    since = workload.cluster.now - probation_seconds(workload)
    if not candidate.urgent and (not signs.is_well(pod, since) or context.trials.others_fail):
        return Hold(Reason.NOT_READY, "a smaller size is tried only while the pods are well")
    return None


def _can_wait(action: Action, context: PlanContext) -> bool:
    return action.pod.ready and not (action.candidate.urgent or context.trials.stalled)


def _too_early_for_all(action: Action, context: PlanContext) -> Hold | None:
    workload, watches = context.workload, context.state.probation.watches
    # A floor that has just fallen would let the webhook give less than was predicted.
    if not workload.sizer.bounds_are_recorded:
        return Hold(Reason.IN_PROGRESS, "a rollout waits until the VPA's record has the new floors")
    # The first pod's head start shows late harm before the others meet it, here all at once.
    ahead = next((each.pod_name for each in watches.values() if each.passed), "")
    new, others = sizes_of(action.after, workload), (p for p in action.pods if p.uid not in watches)
    if ahead and any(is_risky(new, sizes_of(pod.spec, workload)) for pod in others):
        message = f"a rollout would replace pod {ahead} too, and so waits until its watch is over"
        return Hold(Reason.PROBATION, message)
    return None


def _only_lowers(action: Action, context: PlanContext) -> bool:
    old, new = (sizes_of(each, context.workload) for each in (action.pod.spec, action.after))
    return bool(lowered(new, old)) and not lowered(old, new)
