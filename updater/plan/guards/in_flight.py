"""Cap the pods that are down for an update in the whole cluster."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason

NAME = "in-flight"


def hold(action: Action, context: PlanContext) -> Hold | None:
    if action.disrupts and action.pod.ready and context.budgets.spare_pods <= 0:
        message = "as many pods as --max-pods-in-flight allows are being replaced; needier go first"
        return Hold(Reason.CLUSTER_BUDGET, message)
    return None
