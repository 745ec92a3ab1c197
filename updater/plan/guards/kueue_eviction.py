"""Do not take down a pod that Kueue manages. Its workload could lose its place in the queue."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason

NAME = "kueue-eviction"


def hold(action: Action, context: PlanContext) -> Hold | None:
    pod = action.pod
    if action.disrupts and context.workload.sizer.assess(pod).queued:
        return Hold(Reason.KUEUE, f"pod {pod.name} is managed by Kueue, and is not evicted")
    return None
