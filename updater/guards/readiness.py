"""Count only Ready pods as up. A pod that runs but is still starting serves nobody."""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    pod = move.pod
    if move.disrupts and pod.ready and not scene.groups[pod.owner].has_room(pod, ready_only=True):
        return Hold(Reason.NOT_READY, f"too few pods of {pod.owner} are Ready to spare another")
    return None
