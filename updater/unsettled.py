"""Why a pod that is not due for an update is not up to date either."""

from updater.answers import not_enforced, state_obstacle
from updater.revision import is_pending
from updater.scene import Scene
from vpa.model.pod import Pod, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY, readable
from vpa.model.sizing import Sizing


def unsettled(pod: Pod, sizing: Sizing, scene: Scene) -> Hold | None:
    resizes = scene.rollout.resizes
    if unconfirmed := scene.fleet.unconfirmed(pod):
        return not_enforced(pod, unconfirmed)
    if is_pending(pod, scene):
        state = resizes.state(pod) or ResizeState.IN_PROGRESS
        return state_obstacle(pod, state, resizes.waited(pod, scene.fleet.monotonic))
    for status in pod.statuses:
        if status.kill and status.running_since is None and status.name in sizing.containers:
            if held := next((each for each in sizing.held if each.resource == MEMORY), None):
                return Hold(held.reason, held.message)
            limit = sizing.containers[status.name].container.resources.limits.get(MEMORY)
            return Hold(
                Reason.OOM_KILLED,
                f"container {status.name} of pod {pod.name} is down after an OOM kill (memory "
                f"limit: {readable(MEMORY, limit)}), and its advice gives it no more; if that "
                "lasts, see maxAllowed and controlledValues",
            )
    return resizes.limit_refusal(pod, sizing.after) if resizes.limits_refused else None
