"""Do not take down a pod that Kueue manages. Its workload could lose its place in the queue."""

from updater.scene import Move, Scene
from vpa.model.guards.kueue import is_queued
from vpa.model.ownership import owner_chain
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    pod, directory = move.pod, scene.fleet.view.directory
    if move.disrupts and is_queued(
        pod.labels, pod.gates, owner_chain(pod.owner, directory), directory
    ):
        return Hold(Reason.KUEUE, f"pod {pod.name} is managed by Kueue, and is not evicted")
    return None
