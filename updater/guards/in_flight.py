"""Cap the pods that are down for an update in the whole cluster."""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    fleet = scene.fleet
    if move.disrupts and move.pod.ready and fleet.in_flight >= fleet.most_in_flight:
        message = "as many pods as --max-pods-in-flight allows are being replaced; needier go first"
        return Hold(Reason.CLUSTER_BUDGET, message)
    return None
