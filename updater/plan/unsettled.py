"""Why a pod that is not due for an update is not up to date either."""

from updater.plan.context import PlanContext
from updater.plan.in_place.revision import is_pending
from updater.plan.timer import Timer
from updater.progress.answers import not_enforced, state_obstacle
from vpa.model.pod import RESIZED_ANNOTATION, ContainerStatus, Pod, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY, readable
from vpa.model.sizing import Sizing
from vpa.model.times import MINUTE

_LONGEST_DOUBT_SECONDS = 10 * MINUTE


def unsettled(pod: Pod, sizing: Sizing, context: PlanContext) -> Hold | None:
    resizes = context.resizes
    if unconfirmed := context.unconfirmed(pod):
        return not_enforced(pod, unconfirmed)
    if is_pending(pod, context):
        state = resizes.state(pod) or ResizeState.IN_PROGRESS
        return state_obstacle(pod, state, context.waited(pod))
    for status in pod.statuses:
        if status.name in sizing.containers and _may_die_again(status, context.timer):
            if held := next((each for each in sizing.held if each.resource == MEMORY), None):
                return Hold(held.reason, held.message)
            limit = sizing.containers[status.name].container.resources.limits.get(MEMORY)
            return Hold(
                Reason.OOM_KILLED,
                f"container {status.name} of pod {pod.name} has yet to outlast the run in which "
                f"it was OOM-killed, and has all that is advised (memory limit: "
                f"{readable(MEMORY, limit)}); if kills go on, see maxAllowed and controlledValues",
            )
    # The limit of a pod that has never been resized is as near to its advice as its request is.
    resized = context.workload.resizing and RESIZED_ANNOTATION in pod.annotations
    return context.kept_limit(pod, sizing.after) if resized or resizes.limits_refused else None


def _may_die_again(status: ContainerStatus, timer: Timer) -> bool:
    """In a crash loop a container runs, and may be Ready, for about as long each time."""
    if status.kill is None or status.running_since is None:
        return status.kill is not None
    lasted = status.kill.finished_at - status.kill.started_at
    return not timer.reached(status.running_since + min(1.5 * lasted + 1, _LONGEST_DOUBT_SECONDS))
