"""Which resize to send a candidate, or what stands in the way of one."""

import math
from dataclasses import replace

from updater.answers import (
    NO_ROOM,
    is_running,
    needs_less_room,
    refused_part,
    state_obstacle,
)
from updater.in_place import Resize, plan_resize, qos_obstacle, same_size
from updater.revision import is_being_reapplied, without_increase
from updater.scene import Candidate, Move, Scene
from vpa.model import originals, unconfirmed
from vpa.model.pod import UNCONFIRMED_ANNOTATION, Pod, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY


def resize_for(candidate: Candidate, scene: Scene, *, wanted: bool) -> Move | Hold | None:
    """One under way delays an eviction too, so this is asked even if none is `wanted`."""
    pod, resizes = candidate.pod, scene.rollout.resizes
    resize = (candidate.revision or _plan(candidate, scene)) if wanted else None
    if wanted and is_being_reapplied(pod, scene):
        waited = resizes.waited(pod, scene.fleet.monotonic)
        return state_obstacle(pod, ResizeState.IN_PROGRESS, waited)
    if state := resizes.state(pod):
        # A pod that is down gains nothing by waiting for room on this one node.
        hurried = candidate.down and state is ResizeState.DEFERRED and scene.vpa.mode.evicts
        waited = math.inf if hurried else resizes.waited(pod, scene.fleet.monotonic)
        if resize and state in NO_ROOM and not candidate.revision:
            resize = _despite_lack_of_room(
                candidate, resize, scene, waits=is_running(state, waited)
            )
        if resize is None or same_size(resize.after, resizes.asked(pod)):
            return state_obstacle(pod, state, waited)
    if resize is None:
        return None
    if pod.pending:
        # A native sidecar that is killed at each start keeps its pod so for good.
        reason = Reason.RESIZE_INFEASIBLE if candidate.down else Reason.RESIZE_PENDING
        return Hold(reason, f"pod {pod.name} has not started yet")
    if not scene.fleet.can_resize:
        message = "this cluster has no pods/resize, which is on by default from Kubernetes 1.33"
        return Hold(Reason.RESIZE_UNSUPPORTED, message)
    if same_size(resize.after, resizes.asked(pod)) and not candidate.unboosts:
        return _nothing_to_send(candidate, scene)
    if obstacle := resizes.refusal(pod, resize.after) or qos_obstacle(pod, resize):
        return obstacle
    return as_move(candidate, resize, scene)


def as_move(candidate: Candidate, resize: Resize, scene: Scene) -> Move:
    marked = annotated(resize, candidate.pod, scene)
    return Move(candidate, resize.after, candidate.sizing.held, marked)


def _despite_lack_of_room(
    candidate: Candidate, advised: Resize, scene: Scene, *, waits: bool
) -> Resize | None:
    """What to ask of a node that has no room for the pending resize, if anything."""
    pod = candidate.pod
    if needs_less_room(advised.after, pod):
        return advised
    if scene.vpa.mode.evicts and not waits and not candidate.unboosts:
        # The rest gets one turn before the eviction, unless the pod is short of memory.
        starved = candidate.urgent and MEMORY in refused_part(pod).increases
        if starved or pod.uid in scene.rollout.resizes.splits:
            return None
    rest = without_increase(pod, candidate.sizing, scene)
    return rest or (advised if waits or candidate.unboosts else None)


def _plan(candidate: Candidate, scene: Scene) -> Resize:
    pod, resizes = candidate.pod, scene.rollout.resizes
    omission = resizes.omission(pod)
    # Others wait for that answer. These cannot, and so go without their lower limits.
    if (candidate.urgent or candidate.unboosts) and resizes.awaits_first_answer(pod):
        omission = replace(omission, lower_limits=frozenset(c.name for c in pod.spec.lasting))
    return plan_resize(pod, candidate.sizing, scene.vpa, scene.ranges, omission)


def _nothing_to_send(candidate: Candidate, scene: Scene) -> Hold:
    pod = candidate.pod
    if not same_size(pod.spec, pod.actual):
        return state_obstacle(pod, ResizeState.IN_PROGRESS, 0)
    message = f"a smaller memory limit for the running pod {pod.name} would be below its target"
    refusal = scene.rollout.resizes.limit_refusal(pod, candidate.sizing.after)
    return refusal or Hold(Reason.CONTAINER_LIMIT, message)


def annotated(resize: Resize, pod: Pod, scene: Scene) -> Resize:
    """With what whoever sees the pod next must know of this resize."""
    notes = originals.annotations_for(pod, resize.after, scene.template_of(pod), scene.settings)
    # If its container may be stopped when the node acts, a restart of ours must not lose the doubt.
    if any(each.kill for each in pod.statuses) and not scene.fleet.unconfirmed(pod):
        doubt = unconfirmed.raised(pod.actual, resize.after, {}, but=[])
        if text := unconfirmed.annotation(doubt):
            notes[UNCONFIRMED_ANNOTATION] = text
    return replace(resize, annotations=notes)
