"""Why a pod that is not due for an update is not up to date either."""

from updater.answers import not_enforced, state_obstacle
from updater.revision import is_pending
from updater.scene import Scene
from vpa.model.pod import ContainerStatus, Pod, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY, readable
from vpa.model.sizing import Sizing
from vpa.model.times import MINUTE

_LONGEST_DOUBT_SECONDS = 10 * MINUTE


def unsettled(pod: Pod, sizing: Sizing, scene: Scene) -> Hold | None:
    resizes = scene.rollout.resizes
    if unconfirmed := scene.fleet.unconfirmed(pod):
        return not_enforced(pod, unconfirmed)
    if is_pending(pod, scene):
        state = resizes.state(pod) or ResizeState.IN_PROGRESS
        return state_obstacle(pod, state, resizes.waited(pod, scene.fleet.monotonic))
    for status in pod.statuses:
        if status.name in sizing.containers and _may_die_again(status, now=scene.fleet.now):
            if held := next((each for each in sizing.held if each.resource == MEMORY), None):
                return Hold(held.reason, held.message)
            limit = sizing.containers[status.name].container.resources.limits.get(MEMORY)
            return Hold(
                Reason.OOM_KILLED,
                f"container {status.name} of pod {pod.name} has yet to outlast the run in which "
                f"it was OOM-killed, and has all that is advised (memory limit: "
                f"{readable(MEMORY, limit)}); if kills go on, see maxAllowed and controlledValues",
            )
    return resizes.limit_refusal(pod, sizing.after) if resizes.limits_refused else None


def _may_die_again(status: ContainerStatus, *, now: float) -> bool:
    """In a crash loop a container runs, and may be Ready, for about as long each time."""
    if status.kill is None or status.running_since is None:
        return status.kill is not None
    lasted = status.kill.finished_at - status.kill.started_at
    return now - status.running_since < min(1.5 * lasted + 1, _LONGEST_DOUBT_SECONDS)
