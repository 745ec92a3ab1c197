"""Let a pod that grows wait until there is room for it, or a node can be added."""

from updater.scene import Move, Scene
from vpa.model.footprint import size_of
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    room, pod = scene.fleet.room, move.pod
    if quota := room.short_quota(pod, move.after):
        message = f"pod {pod.name} waits for room in ResourceQuota {quota}"
        return Hold(Reason.QUOTA, f"{message}; raise it, or let other pods shrink")
    # A pod counts against the quota until it has ended, which would leave the next one less.
    tight = any(each.reason is Reason.QUOTA for each in move.held)
    if tight and not move.resize and pod.namespace in room.busy_namespaces:
        return Hold(Reason.IN_PROGRESS, "under a tight quota, one pod a pass is replaced")
    # A resize costs nothing to ask for, and the node answers for itself.
    if move.resize or not pod.node or size_of(pod.actual).holds(size_of(move.after)):
        return None
    if room.fits_now(pod, move.after) or room.node_can_be_added(pod, move.after):
        return None
    message = (
        f"pod {pod.name} waits for a node with room, and no autoscaler that we know can add one"
    )
    return Hold(Reason.NO_ROOM, f"{message}; add capacity, or let other pods shrink")
