"""Start with one pod, see what comes back, and back off if that goes wrong."""

from updater.in_place import lowered_limits
from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason
from vpa.model.status import SIZE_HELD


def hold(move: Move, scene: Scene) -> Hold | None:
    rollout, candidate, pod = scene.rollout, move.candidate, move.pod
    if move.resize:
        lowers = not move.disrupts and lowered_limits(move.after, pod.actual)
        if lowers and not candidate.revision and rollout.resizes.awaits_first_answer(pod):
            return Hold(Reason.IN_PROGRESS, "a lower memory limit goes to one pod first")
        return None
    if back_off := rollout.back_off:
        # A rescue goes ahead if it risks nothing, or if the size that failed is being held back.
        safe = candidate.down or (candidate.urgent and scene.vpa.status.says(SIZE_HELD, True))
        if back_off.hold.reason is Reason.NO_EFFECT or not safe:
            return back_off.hold
    owner = scene.fleet.view.directory.workload(pod.owner) if pod.owner else None
    if owner and owner.failure and pod.ready:
        return Hold(Reason.REFUSED, f"{owner.ref} cannot create pods: {owner.failure}")
    waiting = [trial for trial in rollout.trials if trial.replacement != pod.uid]
    if candidate.down:
        # It need not wait for a replacement to become Ready, only to see that one is sized.
        waiting = [] if rollout.gets_through else [t for t in waiting if not t.replacement]
    if waiting and not rollout.proven:
        return Hold(Reason.NOT_READY, "the first pod's replacement is not Ready yet")
    return None
