"""The updater's guards. Each may hurry a pod that the rules would leave, or hold back an action.

A guard is a module with a `NAME`. To add one, list it here and name it in
`vpa.model.guards.UPDATE_GUARDS`.
"""

from typing import Protocol

from updater.plan.actions import Action
from updater.plan.causes import Cause
from updater.plan.context import PlanContext
from updater.plan.guards import (
    budgets,
    canary,
    do_not_evict,
    drain,
    eviction_loop,
    futile,
    in_flight,
    jobs,
    kueue_eviction,
    last_pod,
    oom_rescue,
    probation,
    readiness,
    restart_budget,
    rollback,
    room,
    stale_advice,
    unschedulable,
    webhook,
)
from vpa.model.pod import Pod
from vpa.model.reasons import Hold
from vpa.model.sizing import Sizing


class HurryingGuard(Protocol):
    NAME: str

    def hurry(self, pod: Pod, sizing: Sizing, context: PlanContext, /) -> Cause | None: ...


class HoldingGuard(Protocol):
    NAME: str

    def hold(self, action: Action, context: PlanContext, /) -> Hold | None: ...


HURRIES: list[HurryingGuard] = [rollback, oom_rescue, unschedulable]
# The first to object is the one reported, so lasting causes come before passing ones.
HOLDS: list[HoldingGuard] = [stale_advice, oom_rescue, do_not_evict, jobs, kueue_eviction, drain]
HOLDS += [budgets, webhook, rollback, canary, probation, futile, eviction_loop, last_pod, room]
HOLDS += [readiness, restart_budget, in_flight]


def hurry(pod: Pod, sizing: Sizing, context: PlanContext) -> Cause | None:
    disabled = context.flags.disable_guards
    for guard in HURRIES:
        if guard.NAME not in disabled and (cause := guard.hurry(pod, sizing, context)):
            return cause
    return None


def hold(action: Action, context: PlanContext) -> Hold | None:
    disabled = context.flags.disable_guards
    for guard in HOLDS:
        if guard.NAME not in disabled and (found := guard.hold(action, context)):
            return found
    return None
