"""What to make of a pending resize. Left in the spec, a size may take effect at any time."""

from dataclasses import replace

from updater.answers import NO_ROOM, refused_part
from updater.in_place import (
    Omission,
    Resize,
    lowered_limits,
    plan_resize,
    requests_of,
    same_size,
    withdrawal,
)
from updater.scene import Scene
from vpa.model.pod import RESIZED_ANNOTATION, Pod, ResizeState
from vpa.model.sizing import Sizing


def is_pending(pod: Pod, scene: Scene) -> bool:
    return bool(scene.rollout.resizes.state(pod)) or not same_size(pod.spec, pod.actual)


def without_refused_limit(pod: Pod, sizing: Sizing, scene: Scene) -> Resize | None:
    """Always worth sending, since the container would get that limit at its next restart."""
    if not (refused_part(pod).lower_limits and _may_revise(pod, scene)):
        return None
    # The node would put off a resize that needs more room, and go on holding the refused limit.
    booked = requests_of(pod.spec), requests_of(pod.actual)
    wanted = requests_of(sizing.after).items() if scene.resizing else ()
    more = frozenset(key[1] for key, each in wanted if all(each > side[key] for side in booked))
    rest = _rest(pod, sizing, scene, replace(refused_part(pod), increases=more))
    return rest if lowered_limits(pod.spec, rest.after) else None


def without_increase(pod: Pod, sizing: Sizing, scene: Scene) -> Resize | None:
    """What else can be done while the node has no room for an increase, if anything."""
    if not (pod.resize in NO_ROOM and _may_revise(pod, scene)):
        return None
    rest = _rest(pod, sizing, scene, refused_part(pod))
    pointless = any(same_size(rest.after, each) for each in (pod.actual, pod.spec))
    return None if pointless or scene.rollout.resizes.refusal(pod, rest.after) else rest


def up_to_advice(pod: Pod, sizing: Sizing, scene: Scene) -> Resize | None:
    """For a pod that would not be updated if it had no pending resize."""
    resizes = scene.rollout.resizes
    if not (scene.resizing and is_pending(pod, scene)) or is_being_reapplied(pod, scene):
        return None
    taken_back, asked = withdrawal(pod, scene.vpa), resizes.asked(pod)
    # It is a withdrawal already, or concerns nothing that the VPA controls.
    if same_size(taken_back.after, asked):
        return None
    advised = plan_resize(pod, sizing, scene.vpa, scene.ranges, resizes.omission(pod))
    if same_size(advised.after, asked):
        return None
    return taken_back if resizes.state(pod) in NO_ROOM else advised


def is_being_reapplied(pod: Pod, scene: Scene) -> bool:
    """Another resize could undo that tiny one before the node has seen it."""
    unanswered = pod.resize in (None, ResizeState.IN_PROGRESS)
    return bool(scene.fleet.unconfirmed(pod)) and unanswered and not same_size(pod.spec, pod.actual)


def _may_revise(pod: Pod, scene: Scene) -> bool:
    resizes = scene.rollout.resizes
    # We resize in every mode, to remove a boost.
    earlier = scene.updating and RESIZED_ANNOTATION in pod.annotations
    ours = scene.resizing or earlier or resizes.is_ours(pod)
    controlled = not same_size(withdrawal(pod, scene.vpa).after, pod.spec)
    return ours and controlled and resizes.state(pod) is pod.resize


def _rest(pod: Pod, sizing: Sizing, scene: Scene, refused: Omission) -> Resize:
    """Where nothing more may be done, or only with a restart, all of it is taken back."""
    resizes = scene.rollout.resizes
    if scene.updating or resizes.removes_a_boost(pod):
        wanted = sizing if scene.resizing else Sizing(pod.actual)
        omission = refused | resizes.omission(pod)
        rest = plan_resize(pod, wanted, scene.vpa, scene.ranges, omission)
        if not rest.restarts:
            return rest
    return withdrawal(pod, scene.vpa)
