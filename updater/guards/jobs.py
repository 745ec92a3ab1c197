"""Let a Job's pod finish. Taking it down throws its work away, and counts as a failure."""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason


def hold(move: Move, _: Scene) -> Hold | None:
    pod = move.pod
    if move.disrupts and pod.owner and pod.owner.kind == "Job" and not move.candidate.urgent:
        return Hold(Reason.JOB_RUNNING, "a Job's pods are left to finish; its next ones are sized")
    return None
