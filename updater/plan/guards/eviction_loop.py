"""Back off from a workload whose pods have all been replaced twice for the same advice."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext, counts_as_a_round
from updater.progress import back_off
from updater.progress.rounds import is_progress
from vpa.model.reasons import Hold, Reason
from vpa.model.times import format_instant

NAME = "eviction-loop"
# The second is for pods that were on their way while something else failed.
_FREE_ROUNDS = 2


def hold(action: Action, context: PlanContext) -> Hold | None:
    rounds = context.state.rounds
    if not rounds or rounds.completed < _FREE_ROUNDS or rounds.pods_in_this:
        return None
    until = rounds.last_at + back_off.duration(rounds.completed - _FREE_ROUNDS, context.flags)
    repeats = counts_as_a_round(action, context) and not is_progress(rounds, action.after)
    if context.timer.reached(until) or not repeats:
        return None
    message = f"each pod was taken down {rounds.completed} times for this advice, and one is due"
    message += f" again because {action.candidate.cause}; until {format_instant(until)}"
    return Hold(Reason.EVICTION_LOOP, f"{message} {back_off.WAY_OUT}")
