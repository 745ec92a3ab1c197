"""What a pod brings along from one class of nodes to another, or from or to its VPA's own pods."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from updater.progress.probation.state import Probation
from updater.progress.state import UpdateState
from vpa.model.pod import Pod


def with_arrivals(
    state: UpdateState, pods: Sequence[Pod], others: Iterable[UpdateState]
) -> UpdateState:
    """`others` are the states of the same VPA's other groups, as the last pass left them."""
    unseen = {pod.uid for pod in pods} - (state.probation.seen or {}).keys()
    for other in others if unseen else ():
        if arrived := unseen & (other.probation.seen or {}).keys():
            learned = _merged(state.probation, other.probation, arrived)
            state = replace(state, probation=learned, running=state.running or other.running)
    return state


def _merged(own: Probation, other: Probation, arrived: set[str]) -> Probation:
    seen = {uid: pod for uid, pod in (other.seen or {}).items() if uid in arrived}
    watches = {uid: each for uid, each in other.watches.items() if uid in arrived}
    back = other.rollback
    back = back if back and arrived & {back.uid, back.check_uid} else None
    # What has failed elsewhere says nothing against a size that other pods here have proven.
    if not (own.seen and own.proven) or back or not all(each.passed for each in watches.values()):
        own = replace(
            own,
            proven=own.proven if own.seen and own.proven else other.proven,
            rollback=own.rollback or back,
            held=own.held or other.held,
            failed={**other.failed, **own.failed},
            restored={**other.restored, **own.restored},
        )
    return replace(own, watches={**own.watches, **watches}, seen={**(own.seen or {}), **seen})
