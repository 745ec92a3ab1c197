"""A size that could do harm goes to one pod first, which has to stay well."""

from updater.plan.actions import Action, Replace, Resize
from updater.plan.context import PlanContext
from updater.progress.probation import signs
from updater.progress.probation.sizes import is_risky, is_unproven, lowered, sizes_of
from updater.progress.probation.watches import probation_seconds
from vpa.model.guards.floors import PROBATION
from vpa.model.pod import Pod, PodSpec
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
    if not is_a_first_try(pod.spec, action.after, context):
        return None
    if _another_tries(pod, context):
        return Hold(Reason.PROBATION, "a smaller size goes to one pod first")
    since = workload.cluster.now - probation_seconds(workload)
    others = [each for each in workload.pods if each is not pod and not each.deleting]
    if not candidate.urgent and (not signs.is_well(pod, since) or signs.are_failing(others, since)):
        return Hold(Reason.NOT_READY, "a smaller size is tried only while the pods are well")
    return None


def _can_wait(action: Action, context: PlanContext) -> bool:
    return action.pod.ready and not (action.candidate.urgent or context.state.probation.stalled)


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


def is_a_first_try(before: PodSpec, after: PodSpec, context: PlanContext) -> bool:
    old, new = sizes_of(before, context.workload), sizes_of(after, context.workload)
    return is_risky(new, old) and is_unproven(new, old, context.state.probation.proven)


def _another_tries(pod: Pod, context: PlanContext) -> bool:
    state, workload = context.state, context.workload
    if state.probation.canaries.keys() - {pod.uid}:
        return True
    # These are not watched yet.
    if any(not e.replacement and is_a_first_try(e.before, e.after, context) for e in state.pending):
        return True
    unboosts = context.flags.feature_gates.cpu_startup_boost
    for other in (each for each in workload.pods if each is not pod and not each.deleting):
        resize = state.resizes.under_way.get(other.uid)
        if resize and resize.after and is_a_first_try(other.spec, resize.after, context):
            return True
        if unboosts and other.boosted and workload.sizer.boosted(other):
            return True  # It tries its CPU only once its boost is over.
    return False
