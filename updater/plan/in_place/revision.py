"""What to make of a pending resize. Left in the spec, a size may take effect at any time."""

from dataclasses import replace

from updater.plan.context import PlanContext
from updater.plan.in_place.patch import ResizePatch, plan_resize, withdrawal
from updater.progress.answers import NO_ROOM, Omission, refused_part
from vpa.model.comparison import lowered_memory_limits, requests_of, same_size
from vpa.model.pod import RESIZED_ANNOTATION, Pod, ResizeState
from vpa.model.sizing import Sizing


def is_pending(pod: Pod, context: PlanContext) -> bool:
    return bool(context.resizes.state(pod)) or not same_size(pod.spec, pod.actual)


def without_refused_limit(pod: Pod, sizing: Sizing, context: PlanContext) -> ResizePatch | None:
    """Always worth sending, since the container would get that limit at its next restart."""
    if not (refused_part(pod).lower_limits and _may_revise(pod, context)):
        return None
    # The node would put off a resize that needs more room, and go on holding the refused limit.
    booked = requests_of(pod.spec), requests_of(pod.actual)
    wanted = requests_of(sizing.after).items() if context.workload.resizing else ()
    more = frozenset(key[1] for key, each in wanted if all(each > side[key] for side in booked))
    rest = _rest(pod, sizing, context, replace(refused_part(pod), increases=more))
    return rest if lowered_memory_limits(pod.spec, rest.after) else None


def without_increase(pod: Pod, sizing: Sizing, context: PlanContext) -> ResizePatch | None:
    """What else can be done while the node has no room for an increase, if anything."""
    if not (pod.resize in NO_ROOM and _may_revise(pod, context)):
        return None
    rest = _rest(pod, sizing, context, refused_part(pod))
    pointless = any(same_size(rest.after, each) for each in (pod.actual, pod.spec))
    return None if pointless or context.resizes.refusal(pod, rest.after) else rest


def up_to_advice(pod: Pod, sizing: Sizing, context: PlanContext) -> ResizePatch | None:
    """For a pod that would not be updated if it had no pending resize."""
    resizes, resizing = context.resizes, context.workload.resizing
    if not (resizing and is_pending(pod, context)) or is_being_reapplied(pod, context):
        return None
    taken_back, asked = withdrawal(pod, context.workload), resizes.asked(pod)
    # It is a withdrawal already, or concerns nothing that the VPA controls.
    if same_size(taken_back.after, asked):
        return None
    advised = plan_resize(pod, sizing, context.workload, resizes.omission(pod))
    if same_size(advised.after, asked):
        return None
    return taken_back if resizes.state(pod) in NO_ROOM else advised


def is_being_reapplied(pod: Pod, context: PlanContext) -> bool:
    """Another resize could undo that tiny one before the node has seen it."""
    unanswered = pod.resize in (None, ResizeState.IN_PROGRESS)
    return bool(context.unconfirmed(pod)) and unanswered and not same_size(pod.spec, pod.actual)


def _may_revise(pod: Pod, context: PlanContext) -> bool:
    resizes = context.resizes
    # We resize in every mode, to remove a boost.
    earlier = context.workload.updating and RESIZED_ANNOTATION in pod.annotations
    ours = context.workload.resizing or earlier or resizes.is_ours(pod)
    controlled = not same_size(withdrawal(pod, context.workload).after, pod.spec)
    return ours and controlled and resizes.state(pod) is pod.resize


def _rest(pod: Pod, sizing: Sizing, context: PlanContext, refused: Omission) -> ResizePatch:
    """Where nothing more may be done, or only with a restart, all of it is taken back."""
    resizes = context.resizes
    if context.workload.updating or resizes.removes_a_boost(pod):
        wanted = sizing if context.workload.resizing else Sizing(pod.actual)
        omission = refused | resizes.omission(pod)
        rest = plan_resize(pod, wanted, context.workload, omission)
        if not rest.restarts:
            return rest
    return withdrawal(pod, context.workload)
