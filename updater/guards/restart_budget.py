"""A resize that restarts a container counts against the PodDisruptionBudget.

The budget is asked by a dry-run eviction. That reserves nothing, and one budget may cover several
workloads, so such resizes go one at a time in a namespace.
"""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason


def must_ask(move: Move) -> bool:
    # No budget counts a pod that is not Ready as healthy, so its restart takes nothing from one.
    return move.resize is not None and move.resize.restarts and move.pod.ready


def hold(move: Move, scene: Scene) -> Hold | None:
    nearby = scene.fleet.restarting[move.pod.namespace] if move.resize else 0
    # Its own count for as long as it takes: the new size may be what keeps that pod down.
    restarting = nearby + scene.rollout.resizes.restarting()
    if move.disrupts and move.pod.ready and restarting:
        return Hold(Reason.NOT_READY, "a pod that was restarted by a resize is not Ready yet")
    return None
