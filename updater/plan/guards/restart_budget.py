"""A resize that restarts a container counts against the PodDisruptionBudget.

The budget is asked by a dry-run eviction. That reserves nothing, and one budget may cover several
workloads, so such resizes go one at a time in a namespace.
"""

from updater.plan.actions import Action, Resize
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason

NAME = "restart-budget"


def must_ask(action: Action) -> bool:
    # No budget counts a pod that is not Ready as healthy, so its restart takes nothing from one.
    return isinstance(action, Resize) and action.disrupts and action.pod.ready


def hold(action: Action, context: PlanContext) -> Hold | None:
    if not (action.disrupts and action.pod.ready):
        return None
    nearby = must_ask(action) and context.budgets.restarting.get(action.pod.namespace)
    # Its own count for as long as it takes: the new size may be what keeps that pod down.
    if nearby or context.resizes.restarting():
        return Hold(Reason.NOT_READY, "a pod that was restarted by a resize is not Ready yet")
    return None
