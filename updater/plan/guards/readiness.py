"""Count only Ready pods as up. A pod that runs but is still starting serves nobody."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason

NAME = "readiness"


def hold(action: Action, context: PlanContext) -> Hold | None:
    pod, tolerance = action.pod, context.flags.eviction_tolerance
    if not (action.disrupts and pod.ready):
        return None
    if not context.replicas[pod.owner].can_spare(pod, tolerance, ready_only=True):
        return Hold(Reason.NOT_READY, f"too few pods of {pod.owner} are Ready to spare another")
    return None
