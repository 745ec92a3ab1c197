"""Which resize to send a candidate, or what stands in the way of one."""

import math
from dataclasses import replace

from msgspec import structs

from updater.plan.actions import Candidate, Resize
from updater.plan.context import PlanContext
from updater.plan.in_place.patch import ResizePatch, plan_resize, qos_obstacle
from updater.plan.in_place.revision import is_being_reapplied, without_increase
from updater.progress.answers import (
    NO_ROOM,
    is_running,
    needs_less_room,
    refused_part,
    state_obstacle,
)
from vpa.model import originals, unconfirmed
from vpa.model.comparison import same_size
from vpa.model.pod import UNCONFIRMED_ANNOTATION, Pod, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY


def resize_for(candidate: Candidate, context: PlanContext, *, wanted: bool) -> Resize | Hold | None:
    """One under way delays an eviction too, so this is asked even if none is `wanted`."""
    pod, resizes = candidate.pod, context.resizes
    resize = (candidate.revision or _plan(candidate, context)) if wanted else None
    if wanted and is_being_reapplied(pod, context):
        return state_obstacle(pod, ResizeState.IN_PROGRESS, context.waited(pod))
    if state := resizes.state(pod):
        # A pod that is down gains nothing by waiting for room on this one node.
        hurried = candidate.down and state is ResizeState.DEFERRED and context.vpa.mode.evicts
        waited = math.inf if hurried else context.waited(pod)
        if resize and state in NO_ROOM and not candidate.revision:
            waits = is_running(state, waited)
            resize = _despite_lack_of_room(candidate, resize, context, waits=waits)
        if resize is None or same_size(resize.after, resizes.asked(pod)):
            return state_obstacle(pod, state, waited)
    if resize is None:
        return None
    if pod.pending:
        # A native sidecar that is killed at each start keeps its pod so for good.
        reason = Reason.RESIZE_INFEASIBLE if candidate.down else Reason.RESIZE_PENDING
        return Hold(reason, f"pod {pod.name} has not started yet")
    if obstacle := context.workload.sizer.resize_obstacle(pod):
        return obstacle
    if same_size(resize.after, resizes.asked(pod)) and not candidate.unboosts:
        return _nothing_to_send(candidate, context)
    if obstacle := resizes.refusal(pod, resize.after) or qos_obstacle(pod, resize):
        return obstacle
    return as_action(candidate, resize, context)


def as_action(candidate: Candidate, resize: ResizePatch, context: PlanContext) -> Resize:
    marked = annotated(resize, candidate.pod, context)
    return Resize(candidate, resize.after, candidate.sizing.held, marked)


def _despite_lack_of_room(
    candidate: Candidate, advised: ResizePatch, context: PlanContext, *, waits: bool
) -> ResizePatch | None:
    """What to ask of a node that has no room for the pending resize, if anything."""
    pod = candidate.pod
    if needs_less_room(advised.after, pod):
        return advised
    if context.vpa.mode.evicts and not waits and not candidate.unboosts:
        # The rest gets one turn before the eviction, unless the pod is short of memory.
        starved = candidate.urgent and MEMORY in refused_part(pod).increases
        if starved or pod.uid in context.resizes.splits:
            return None
    rest = without_increase(pod, candidate.sizing, context)
    return rest or (advised if waits or candidate.unboosts else None)


def _plan(candidate: Candidate, context: PlanContext) -> ResizePatch:
    pod, resizes = candidate.pod, context.resizes
    omission = resizes.omission(pod)
    # Others wait for that answer. These cannot, and so go without their lower limits.
    if (candidate.urgent or candidate.unboosts) and context.awaits_first_answer(pod):
        omission = replace(omission, lower_limits=frozenset(c.name for c in pod.spec.lasting))
    return plan_resize(pod, candidate.sizing, context.workload, omission)


def _nothing_to_send(candidate: Candidate, context: PlanContext) -> Hold:
    pod = candidate.pod
    if not same_size(pod.spec, pod.actual):
        return state_obstacle(pod, ResizeState.IN_PROGRESS, 0)
    message = f"a smaller memory limit for the running pod {pod.name} would be below its target"
    return context.kept_limit(pod, candidate.sizing.after) or Hold(Reason.CONTAINER_LIMIT, message)


def annotated(resize: ResizePatch, pod: Pod, context: PlanContext) -> ResizePatch:
    """With what whoever sees the pod next must know of this resize."""
    template, settings = context.workload.sizer.template_of(pod), context.workload.settings
    notes = originals.annotations_for(pod, resize.after, template, settings)
    # If its container may be stopped when the node acts, a restart of ours must not lose the doubt.
    if pod.killed and not context.unconfirmed(pod):
        doubt = unconfirmed.raised(pod.actual, resize.after, {}, but=[])
        if text := unconfirmed.annotation(doubt):
            notes[UNCONFIRMED_ANNOTATION] = text
    return structs.replace(resize, annotations=notes)
