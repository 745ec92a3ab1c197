"""Replace a pod only while the API server can have the replacement sized."""

from updater.plan.actions import Action, Replace
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason

NAME = "webhook"


def hold(action: Action, context: PlanContext) -> Hold | None:
    if isinstance(action, Replace) and (problem := context.workload.cluster.webhook.problem):
        return Hold(Reason.WEBHOOK_UNREACHABLE, problem)
    return None
