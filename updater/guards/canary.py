"""Start with one pod, see what comes back, and back off if that goes wrong."""

from updater.priority import Cause
from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    rollout, candidate = scene.rollout, move.candidate
    if move.resize:
        return None
    if back_off := rollout.back_off:
        # Replacing the pod that failed is the repair, as long as the webhook takes part.
        repair = (
            candidate.cause is Cause.UNSCHEDULABLE and back_off.hold.reason is not Reason.NO_EFFECT
        )
        return None if repair else back_off.hold
    waiting = [trial for trial in rollout.trials if trial.replacement != move.pod.uid]
    if candidate.down:
        # It need not wait for a replacement to become Ready, only to see that one is sized.
        waiting = [trial for trial in waiting if not trial.replacement]
    if waiting and not rollout.proven:
        return Hold(Reason.NOT_READY, "the first pod's replacement is not Ready yet")
    return None
