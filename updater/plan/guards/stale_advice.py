"""Do not disturb pods for advice that the recommender itself no longer stands by."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason
from vpa.model.status import USAGE_AVAILABLE

NAME = "stale-advice"


def hold(action: Action, context: PlanContext) -> Hold | None:
    status = context.vpa.status
    if action.candidate.undoes_our_own or context.workload.reverting:
        return None
    if status.says(USAGE_AVAILABLE, False):
        return Hold(Reason.STALE_ADVICE, "the recommender gets no usage; see UsageAvailable")
    if (seen := status.observed_generation) is not None and seen < context.vpa.generation:
        return Hold(Reason.STALE_ADVICE, "the recommender has not seen the VPA's latest spec yet")
    return None
