"""Do not take down a pod that Kueue manages. Its workload could lose its place in the queue."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason
from vpa.model.resizability import Booking

NAME = "kueue-eviction"


def hold(action: Action, context: PlanContext) -> Hold | None:
    pod, booking = action.pod, context.workload.sizer.booking(action.pod)
    # A plain pod queues by itself, and one that its size has put out of service has no other cure.
    if not (booking and action.disrupts) or (booking is Booking.POD and action.candidate.down):
        return None
    message = f"pod {pod.name} is managed by Kueue, where its replacement could wait for quota"
    return Hold(Reason.KUEUE, f"{message}; new pods are sized")
