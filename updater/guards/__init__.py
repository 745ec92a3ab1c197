"""The updater's guards. Each may hurry a pod that the rules would leave, or hold back a move.

To add one, write a module, list it here, and name it in `vpa.model.guards.UPDATE_GUARDS`.
"""

from collections.abc import Callable

from updater.guards import (
    budgets,
    canary,
    do_not_evict,
    drain,
    futile,
    in_flight,
    jobs,
    kueue_eviction,
    last_pod,
    oom_rescue,
    readiness,
    restart_budget,
    room,
    stale_advice,
    unschedulable,
    webhook,
)
from updater.priority import Cause
from updater.scene import Move, Scene
from vpa.model.pod import Pod
from vpa.model.reasons import Hold
from vpa.model.sizing import Sizing

HURRIES: dict[str, Callable[[Pod, Sizing, Scene], Cause | None]] = {
    "oom-rescue": oom_rescue.hurry,
    "unschedulable": unschedulable.hurry,
}

# The first to object is the one reported, so lasting causes come before passing ones.
HOLDS: dict[str, Callable[[Move, Scene], Hold | None]] = {
    "stale-advice": stale_advice.hold,
    "oom-rescue": oom_rescue.hold,
    "do-not-evict": do_not_evict.hold,
    "jobs": jobs.hold,
    "kueue-eviction": kueue_eviction.hold,
    "drain": drain.hold,
    "budgets": budgets.hold,
    "webhook": webhook.hold,
    "canary": canary.hold,
    "futile": futile.hold,
    "last-pod": last_pod.hold,
    "room": room.hold,
    "readiness": readiness.hold,
    "restart-budget": restart_budget.hold,
    "in-flight": in_flight.hold,
}


def hurry(pod: Pod, sizing: Sizing, scene: Scene) -> Cause | None:
    disabled = scene.fleet.flags.disable_guards
    for name, guard in HURRIES.items():
        if name not in disabled and (cause := guard(pod, sizing, scene)):
            return cause
    return None


def hold(move: Move, scene: Scene) -> Hold | None:
    disabled = scene.fleet.flags.disable_guards
    for name, guard in HOLDS.items():
        if name not in disabled and (found := guard(move, scene)):
            return found
    return None
