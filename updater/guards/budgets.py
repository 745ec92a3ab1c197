"""The setting `disruption-budgets`. Of the budgets that apply at the moment, the smallest wins."""

from updater.in_place import requests_of
from updater.priority import Cause
from updater.scene import Move, Scene
from vpa.model.budgets import Purpose, parse_budgets
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    if move.candidate.undoes_our_own or (move.candidate.revision and not move.disrupts):
        return None
    try:
        budgets = parse_budgets(scene.settings.disruption_budgets)
    except ValueError as error:
        message = f"disruption-budgets cannot be read, and so allows nothing: {error}"
        return Hold(Reason.INVALID_SETTINGS, message)
    rollout = scene.rollout
    busy = {
        trial.replacement or trial.uid for trial in rollout.trials
    } | rollout.resizes.under_way.keys()
    pods = max(sum(group.configured for group in scene.groups.values()), 1)
    for budget in budgets:
        applies = not budget.reasons or _purposes(move, scene) & set(budget.reasons)
        spent = len(busy - {move.pod.uid}) >= budget.allows(pods)
        if applies and spent and budget.is_active(scene.fleet.now):
            return Hold(Reason.SCHEDULED_BUDGET, f"disruption-budgets allows {budget}")
    return None


def _purposes(move: Move, scene: Scene) -> set[Purpose]:
    """A change can be both. A request that barely moves does not count, unless none does more."""
    if move.candidate.cause in (Cause.STARVED, Cause.NOT_ENFORCED, Cause.QUICK_OOM):
        return {"OOM"}
    gets = requests_of(move.after)
    changes = [
        (gets.get(key, had) - had) / max(had, 1)
        for key, had in requests_of(move.pod.actual).items()
    ]
    least = min(scene.fleet.flags.pod_update_threshold, max(map(abs, changes)))
    return {
        "Grow" if change > 0 else "Shrink" for change in changes if change and abs(change) >= least
    }
