"""The setting `disruption-budgets`. Of the budgets that apply at the moment, the smallest wins."""

from updater.plan.actions import Action
from updater.plan.causes import Cause
from updater.plan.context import PlanContext
from vpa.model.budgets import Purpose, parse_budgets
from vpa.model.comparison import requests_of
from vpa.model.reasons import Hold, Reason

NAME = "budgets"


def hold(action: Action, context: PlanContext) -> Hold | None:
    if action.candidate.undoes_our_own or (action.candidate.revision and not action.disrupts):
        return None
    try:
        budgets = parse_budgets(context.workload.settings.disruption_budgets)
    except ValueError as error:
        message = f"disruption-budgets cannot be read, and so allows nothing: {error}"
        return Hold(Reason.INVALID_SETTINGS, message)
    if not budgets:
        return None
    busy = {each.replacement or each.uid for each in context.state.pending}
    busy |= context.resizes.under_way.keys()
    pods = max(sum(group.configured for group in context.replicas.values()), 1)
    for budget in budgets:
        applies = not budget.reasons or _purposes(action, context) & set(budget.reasons)
        spent = len(busy - {action.pod.uid}) >= budget.allows(pods)
        if applies and spent and budget.is_active(context.workload.cluster.now):
            return Hold(Reason.SCHEDULED_BUDGET, f"disruption-budgets allows {budget}")
    return None


def _purposes(action: Action, context: PlanContext) -> set[Purpose]:
    """A change can be both. A request that barely moves does not count, unless none does more."""
    if action.candidate.cause in (Cause.STARVED, Cause.NOT_ENFORCED, Cause.QUICK_OOM):
        return {"OOM"}
    gets = requests_of(action.after)
    changes = [
        (gets.get(key, had) - had) / max(had, 1)
        for key, had in requests_of(action.pod.actual).items()
    ]
    least = min(context.flags.pod_update_threshold, max(map(abs, changes)))
    return {
        "Grow" if change > 0 else "Shrink" for change in changes if change and abs(change) >= least
    }
