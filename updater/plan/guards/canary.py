"""Start with one pod, see what comes back, and back off if that goes wrong."""

from updater.plan.actions import Action, Resize
from updater.plan.context import PlanContext
from vpa.model.comparison import lowered_memory_limits
from vpa.model.reasons import Hold, Reason

NAME = "canary"


def hold(action: Action, context: PlanContext) -> Hold | None:
    state, candidate, pod = context.state, action.candidate, action.pod
    if isinstance(action, Resize):
        lowers = not action.disrupts and lowered_memory_limits(action.after, pod.actual)
        if lowers and not candidate.revision and context.awaits_first_answer(pod):
            return Hold(Reason.IN_PROGRESS, "a lower memory limit goes to one pod first")
        return None
    if back_off := state.back_off:
        # A rescue goes ahead if it risks nothing, or if the size that failed is being held back.
        safe = candidate.down or (candidate.urgent and context.workload.size_hold)
        if back_off.failure.hold.reason is Reason.NO_EFFECT or not safe:
            return back_off.failure.hold
    owner = context.workload.sizer.controller(pod.owner)
    if owner and owner.failure and pod.ready:
        return Hold(Reason.REFUSED, f"{owner.ref} cannot create pods: {owner.failure}")
    waiting = [each for each in state.pending if each.replacement != pod.uid]
    if candidate.down:
        # It need not wait for a replacement to become Ready, only to see that one is sized.
        waiting = [] if state.gets_through else [t for t in waiting if not t.replacement]
    if waiting and not state.proven:
        return Hold(Reason.NOT_READY, "the first pod's replacement is not Ready yet")
    return None
