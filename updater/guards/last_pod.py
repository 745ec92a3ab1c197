"""Do not take down a workload's only Ready pod unless its replacement has somewhere to go."""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    pod = move.pod
    if move.resize or not pod.ready:
        return None
    groups = scene.groups.values()
    up = (each for g in groups for each in g.pods if each.ready and each.uid not in g.disturbed)
    if any(each.uid != pod.uid for each in up) or scene.fleet.room.fits_now(pod, move.after):
        return None
    message = f"{pod.name} is the only Ready pod, and no node has room for its replacement now"
    return Hold(Reason.NO_ROOM, f"{message}; make room, or add a replica")
