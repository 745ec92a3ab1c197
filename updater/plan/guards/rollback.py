"""Take a pod back from a size that has done harm, before anything else."""

from updater.plan.actions import Action, Replace
from updater.plan.causes import Cause
from updater.plan.context import PlanContext
from updater.progress.probation import signs
from updater.progress.probation.rollback import is_uncured
from updater.progress.probation.sizes import lowered, sizes_of
from updater.progress.probation.watches import probation_seconds
from vpa.model.guards.floors import ROLLBACK
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.model.sizing import Sizing

NAME = ROLLBACK


def hurry(pod: Pod, sizing: Sizing, context: PlanContext) -> Cause | None:
    rollback, workload = context.state.probation.rollback, context.workload
    suspected = rollback is not None and rollback.uid == pod.uid
    if context.vpa.mode.evicts and is_uncured(pod, context.state.probation, workload):
        return Cause.NOT_CURED
    if not (
        pod.live and _is_below_a_floor(pod.actual, sizing) and _gains(pod, sizing.after, context)
    ):
        return None
    well = signs.is_well(pod, workload.cluster.now - probation_seconds(workload))
    return Cause.HARMED if suspected or not well else Cause.FAILED_SIZE


def hold(action: Action, context: PlanContext) -> Hold | None:
    candidate, sizer, state = action.candidate, context.workload.sizer, context.state.probation
    if not isinstance(action, Replace):
        return None
    gains = _gains(action.pod, action.after, context)
    unheard = _is_below_a_floor(action.after, candidate.sizing) and not sizer.bounds_are_recorded
    # Where there is no record to wait for, a pod that is down gets what it can.
    if unheard and (state.harms or not (candidate.down and gains)):
        message = "the webhook gives new pods that size only once the VPA's record has it"
        return Hold(Reason.ROLLED_BACK, message)
    if candidate.cause in (Cause.HARMED, Cause.FAILED_SIZE) and not gains:
        why = f", since {action.held[-1].message}" if action.held else ""
        return Hold(Reason.ROLLED_BACK, f"a new pod would get no more than {action.pod.name}{why}")
    return None


def _gains(pod: Pod, after: PodSpec, context: PlanContext) -> bool:
    return bool(lowered(sizes_of(pod.actual, context.workload), sizes_of(after, context.workload)))


def _is_below_a_floor(spec: PodSpec, sizing: Sizing) -> bool:
    for floor in (each for each in sizing.bounds if each.restores):
        for container in spec.lasting:
            has = container.resources.amounts(floor.resource)
            least = floor.least_amounts(container.name)
            if any(0 < amount < bound - 1 for amount, bound in zip(has, least, strict=True)):
                return True
    return False
