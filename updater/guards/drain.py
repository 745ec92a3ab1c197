"""Leave a pod to the node autoscaler that is about to move it. Its replacement is sized anyway."""

from updater.scene import Move, Scene
from vpa.model.node import Fate
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    node = scene.fleet.view.node(move.pod.node)
    if node is None or node.fate is Fate.STAYS:
        return None
    if node.fate is Fate.UNNEEDED and (move.candidate.urgent or move.candidate.unboosts):
        return None  # The node may yet stay, and these cannot wait to see.
    return Hold(
        Reason.NODE_DRAINING, f"pod {move.pod.name} is left to the drain of node {node.name}"
    )
