"""Do not take down a pod that Kueue manages. Its workload could lose its place in the queue."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason
from vpa.model.resizability import Booking

NAME = "kueue-eviction"


def hold(action: Action, context: PlanContext) -> Hold | None:
    pod, booking = action.pod, context.workload.sizer.booking(action.pod)
    # Only a Job's pod can be resized, so a size that harms any other has no cure but a new pod.
    harmed = booking is not Booking.JOB and (action.candidate.urgent or action.candidate.rolls_back)
    if harmed or not (booking and action.disrupts):
        return None
    message = f"pod {pod.name} is managed by Kueue, where its replacement could wait for quota"
    return Hold(Reason.KUEUE, f"{message}; new pods are sized")
