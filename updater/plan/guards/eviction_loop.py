"""Back off from a workload whose pods have all been replaced twice for the same advice."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext, counts_as_a_round
from updater.progress import back_off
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
    if context.timer.reached(until) or not counts_as_a_round(action):
        return None
    message = f"each pod was taken down {rounds.completed} times for this advice, and one is due"
    message += f" again because {action.candidate.cause}; until {format_instant(until)}"
    return Hold(Reason.EVICTION_LOOP, f"{message} {back_off.WAY_OUT}")
