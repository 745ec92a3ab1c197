"""The classes of nodes of one VPA take turns.

Each is planned by itself, with guards that count only its own pods that are on their way. With one
at a time, those are all that the DaemonSet has on their way.
"""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from updater.plan.actions import Action
from updater.progress.probation.floors import held_message
from updater.progress.probation.sizes import lowered, sizes_of
from updater.progress.probation.state import Probation
from updater.progress.state import IN_FLIGHT_PASSES, UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Autoscaler
from vpa.model.reasons import Hold, Reason

# In the message of a class that only waits, so that the one which it waits for is told of.
OTHER_NODES = "on other nodes"
_WAIT = Hold(Reason.IN_PROGRESS, f"pods {OTHER_NODES} go first")


class Turn(Struct, frozen=True):
    """Of one VPA. Each is by the UID of a class, or of the VPA for its pods without one."""

    busy: frozenset[str] = frozenset()
    # Why no other may lower anything: it has a pod on probation, or has had a rollback.
    trying: Mapping[str, str] = {}


# By the UID of a VPA that has classes.
Turns = Mapping[str, Turn]


def left_by(states: Iterable[tuple[Autoscaler, UpdateState]]) -> Turns:
    states = list(states)
    turns = {vpa.real.uid: Turn() for vpa, _ in states if vpa.parent}
    for vpa, state in states if turns else ():
        if turn := turns.get(vpa.real.uid):
            trying = {vpa.uid: why} if (why := _against_lowering(state.probation)) else {}
            busy = turn.busy | {vpa.uid} if _is_busy(state) else turn.busy
            turns[vpa.real.uid] = Turn(busy, {**turn.trying, **trying})
    return turns


def after(turns: Turns, action: Action, workload: WorkloadSnapshot) -> Turns:
    turn = turns.get(workload.stored.uid)
    if not (turn and _takes_a_turn(action, workload)):
        return turns
    return {**turns, workload.stored.uid: Turn(turn.busy | {workload.vpa.uid}, turn.trying)}


def hold(turns: Turns, action: Action, workload: WorkloadSnapshot) -> Hold | None:
    turn, own = turns.get(workload.stored.uid), workload.vpa.uid
    if not (turn and _takes_a_turn(action, workload)) or action.candidate.undoes_our_own:
        return None
    why = next((text for uid, text in turn.trying.items() if uid != own), "")
    if why and _lowers(action, workload) and not action.candidate.urgent:
        return Hold(Reason.PROBATION, f"{OTHER_NODES} {why}")
    return _WAIT if turn.busy - {own} else None


def _takes_a_turn(action: Action, workload: WorkloadSnapshot) -> bool:
    """A resize that only adds can do no harm, and need not wait unless a budget counts it."""
    counted = bool(workload.settings.disruption_budgets)
    return action.disrupts or counted or _lowers(action, workload)


def _lowers(action: Action, workload: WorkloadSnapshot) -> bool:
    return bool(lowered(sizes_of(action.after, workload), sizes_of(action.pod.spec, workload)))


def _is_busy(state: UpdateState) -> bool:
    # A node may defer a resize for good.
    resizing = any(each.age < IN_FLIGHT_PASSES for each in state.resizes.under_way.values())
    return bool(resizing or state.pending or state.back_off or state.resizes.restarting())


def _against_lowering(state: Probation) -> str:
    if state.held:
        return held_message(state)
    return "a pod is the first to try a smaller size" if state.canaries else ""
