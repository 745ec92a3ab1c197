"""Which pending resizes to change. Left in the spec, a size may take effect at any time."""

from updater.answers import NO_ROOM, refused_part
from updater.in_place import Resize, plan_resize, same_size, withdrawal
from updater.scene import Scene
from vpa.model.pod import RESIZED_ANNOTATION, Pod, ResizeState
from vpa.model.resources import MEMORY
from vpa.model.sizing import Sizing


def is_pending(pod: Pod, scene: Scene) -> bool:
    return bool(scene.rollout.resizes.state(pod)) or not same_size(pod.spec, pod.actual)


def without_refused_part(pod: Pod, scene: Scene, *, starved: bool) -> Resize | None:
    """The pending resize less what the node refuses, if that is worth sending.

    A refused memory limit always is, since the container would get it at its next restart.
    """
    resizes, vpa = scene.rollout.resizes, scene.vpa
    if pod.resize is None or resizes.state(pod) is not pod.resize:
        return None
    # We resize in every mode, to remove a boost.
    earlier = scene.updating and RESIZED_ANNOTATION in pod.annotations
    if not (scene.resizing or earlier or resizes.is_ours(pod)):
        return None
    part = refused_part(pod)
    rest = plan_resize(pod, Sizing(pod.actual), vpa, scene.ranges, part)
    if part.lower_limits:
        return rest
    if not part.increases or rest.restarts or resizes.refusal(pod, rest.after):
        return None
    if starved and MEMORY in part.increases and vpa.mode.evicts:
        return None  # It needs a new pod, and soon.
    return None if any(same_size(rest.after, each) for each in (pod.actual, pod.spec)) else rest


def up_to_advice(pod: Pod, sizing: Sizing, scene: Scene) -> Resize | None:
    """For a pod that would not be updated if it had no pending resize."""
    resizes = scene.rollout.resizes
    if not (scene.resizing and is_pending(pod, scene)) or is_being_reapplied(pod, scene):
        return None
    advised = plan_resize(pod, sizing, scene.vpa, scene.ranges, resizes.omission(pod))
    if same_size(advised.after, resizes.asked(pod)):
        return None
    if resizes.state(pod) in NO_ROOM:
        return withdrawal(pod)
    # That may be a withdrawal which the node has yet to see.
    return None if same_size(pod.actual, resizes.asked(pod)) else advised


def is_being_reapplied(pod: Pod, scene: Scene) -> bool:
    """Another resize could undo that tiny one before the node has seen it."""
    unanswered = pod.resize in (None, ResizeState.IN_PROGRESS)
    return bool(scene.fleet.unconfirmed(pod)) and unanswered and not same_size(pod.spec, pod.actual)
