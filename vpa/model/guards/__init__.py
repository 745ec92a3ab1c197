"""The guards on a pod's size, which the webhook and the updater both apply.

Each looks at a `SizingRequest` and yields restrictions for the sizing function. To add one, write a
module and list it here.
"""

from collections.abc import Callable, Collection, Iterable

from vpa.model.guards import direction, floors, hpa, kueue, node_size, quota, runaway, size_hold
from vpa.model.guards.request import ClusterView, SizingRequest
from vpa.model.pod import Pod
from vpa.model.reasons import Hold
from vpa.model.resizability import Booking, resize_obstacle
from vpa.model.sizing import Restriction

# The second argument is what the guards before it have asked for.
SizeGuard = Callable[[SizingRequest, list[Restriction]], Iterable[Restriction]]

SIZE_GUARDS: dict[str, SizeGuard] = {
    floors.PROBATION: floors.recorded(floors.PROBATION),
    floors.ROLLBACK: floors.recorded(floors.ROLLBACK),
    floors.RESTORE_LIMIT: floors.recorded(floors.RESTORE_LIMIT),
    floors.PEAK: floors.peak,
    floors.HEAP: floors.heap,
    floors.READ_AT_START: floors.read_at_start,
    runaway.NAME: runaway.restrict,
    "hpa": hpa.restrict,
    kueue.NAME: kueue.restrict,
    size_hold.NAME: size_hold.restrict,
    "quota": quota.restrict,
    "node-size": node_size.restrict,
}

# A pinned size is no advice, so only what would keep a pod from running at it counts.
_UNDER_A_STOP = frozenset({kueue.NAME, size_hold.NAME, "quota", "node-size", floors.ROLLBACK})
_UNDER_A_REVERT = _UNDER_A_STOP | {floors.PROBATION, floors.RESTORE_LIMIT}

# The updater's own, named here because both programs take the same --disable-guards.
UPDATE_GUARDS = (
    "stale-advice",
    "oom-rescue",
    "reapply",
    "unschedulable",
    "do-not-evict",
    "jobs",
    "kueue-eviction",
    "drain",
    "budgets",
    "futile",
    "canary",
    "eviction-loop",
    "readiness",
    "restart-budget",
    "last-pod",
    "room",
    "webhook",
    "in-flight",
)


def restrictions_for(request: SizingRequest, disabled: Collection[str]) -> list[Restriction]:
    restrictions = list(direction.restrict(request.settings, request.vpa.status, request.now))
    restrictions += floors.from_settings(request)
    pin = request.pin
    applying = SIZE_GUARDS if pin is None else _UNDER_A_REVERT if pin.reverts else _UNDER_A_STOP
    for name, guard in SIZE_GUARDS.items():
        if name in applying and name not in disabled:
            restrictions += list(guard(request, restrictions))
    return restrictions


def obstacle_to_resizing(
    pod: Pod, booking: Booking | None, view: ClusterView, disabled: Collection[str]
) -> Hold | None:
    heeded = None if kueue.NAME in disabled else booking
    return resize_obstacle(view.resize_support, pod.placement, heeded)


__all__ = [
    "SIZE_GUARDS",
    "UPDATE_GUARDS",
    "ClusterView",
    "SizingRequest",
    "obstacle_to_resizing",
    "restrictions_for",
]
