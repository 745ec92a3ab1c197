"""Let a Job's pod finish. Taking it down throws its work away, and counts as a failure."""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason
from vpa.model.times import HOUR


def hold(move: Move, scene: Scene) -> Hold | None:
    pod = move.pod
    kills = (each.kill.finished_at for each in pod.statuses if each.kill)
    dying = any(scene.fleet.now - at < HOUR for at in kills)
    hopeless = move.candidate.down or (move.candidate.urgent and dying)
    if move.disrupts and pod.owner and pod.owner.kind == "Job" and not hopeless:
        return Hold(Reason.JOB_RUNNING, "a Job's pods are left to finish; its next ones are sized")
    return None
