"""What a pod brings along from one class of nodes to another, or from or to its VPA's own pods."""

import math
from collections.abc import Iterable, Set

from msgspec.structs import replace

from updater.progress import back_off
from updater.progress.probation.state import Probation
from updater.progress.state import UpdateState
from updater.snapshot.workload import WorkloadSnapshot


def with_arrivals(
    state: UpdateState, workload: WorkloadSnapshot, others: Iterable[UpdateState]
) -> UpdateState:
    """`others` are the states of the same VPA's groups, as the last pass left them."""
    unseen = {pod.uid for pod in workload.pods} - _pods_of(state.probation)
    for other in others if unseen else ():
        # A record does not name every pod, but a new class's can only have been the VPA's own.
        restored = other.probation.seen is None and other.uid == workload.stored.uid
        is_new = not state.uid
        if arrived := unseen if restored and is_new else unseen & _pods_of(other.probation):
            learned = _merged(state.probation, other.probation, arrived, workload)
            state = replace(state, probation=learned, running=state.running or other.running)
    return state


def _pods_of(state: Probation) -> Set[str]:
    if state.seen is not None:
        return state.seen.keys()
    return state.watches.keys() | ({state.rollback.uid} if state.rollback else set())


def _merged(
    own: Probation, other: Probation, arrived: Set[str], workload: WorkloadSnapshot
) -> Probation:
    watches = {uid: each for uid, each in other.watches.items() if uid in arrived}
    back, held = other.rollback, other.held
    if back and not arrived & {back.uid, back.check_uid}:
        back = None
    if held and held.until is None and not back:  # Its outcome will be seen elsewhere.
        seconds = back_off.duration(other.blamed, workload.cluster.flags)
        held = replace(held, until=math.ceil(workload.cluster.now + seconds))
    # What has failed elsewhere says nothing against a size that other pods here have proven.
    has_proof = bool(own.proven) and own.seen != {}
    if not has_proof or back or not all(each.passed for each in watches.values()):
        own = replace(
            own,
            proven=own.proven if has_proof else other.proven,
            rollback=own.rollback or back,
            held=held if back and not own.rollback else own.held or held,
            failed={**other.failed, **own.failed},
            restored={**other.restored, **own.restored},
        )
    if other.seen is not None:
        own = replace(own, seen={**(own.seen or {}), **{uid: other.seen[uid] for uid in arrived}})
    return replace(own, watches={**own.watches, **watches})
