"""What to do about one candidate: upstream's rules first, and then the guards."""

import math
from dataclasses import replace

from updater import guards
from updater.answers import (
    NO_ROOM,
    is_running,
    needs_less_room,
    not_enforced,
    refused_part,
    state_obstacle,
)
from updater.in_place import Resize, plan_resize, qos_obstacle, same_size
from updater.priority import Cause, meets_eviction_requirements
from updater.revision import is_being_reapplied, is_pending, without_increase
from updater.scene import Candidate, Move, Scene
from vpa.model import originals, unconfirmed
from vpa.model.autoscaler import Mode
from vpa.model.pod import UNCONFIRMED_ANNOTATION, Pod, ResizeState
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY

_NO_CAUSE_TO_EVICT = (Reason.RESIZE_PENDING, Reason.CONTAINER_LIMIT)


def decide(candidate: Candidate, scene: Scene) -> Move | Hold:
    if scene.fleet.lease_problem and not candidate.revision:
        return Hold(Reason.WEBHOOK_UNREACHABLE, scene.fleet.lease_problem)
    mode, in_place_only = scene.vpa.mode, candidate.in_place_only
    if not in_place_only and (hold := _mode_hold(scene)):
        return hold

    obstacle = None
    if candidate.cause is Cause.NOT_ENFORCED and not candidate.revision:
        obstacle = not_enforced(candidate.pod, scene.fleet.unconfirmed(candidate.pod))
    elif candidate.cause is not Cause.UNSCHEDULABLE:
        found = _resize(candidate, scene, wanted=in_place_only or mode.resizes)
        if isinstance(found, Move):
            return _vetted(found, scene)
        obstacle = found
    if obstacle and (in_place_only or not mode.evicts or obstacle.reason in _NO_CAUSE_TO_EVICT):
        return obstacle
    if obstacle and obstacle.reason is Reason.MEMORY_IN_USE and mode.resizes:
        return obstacle  # All else has been done in place.

    predicted = scene.predict(candidate.pod)
    verdict = _vetted(Move(candidate, predicted.after, predicted.held), scene)
    if not obstacle or isinstance(verdict, Move):
        return verdict
    if mode.resizes and (rest := without_increase(candidate.pod, candidate.sizing, scene)):
        move = Move(
            candidate, rest.after, candidate.sizing.held, annotated(rest, candidate.pod, scene)
        )
        if isinstance(_vetted(move, scene), Move):
            return move
    return Hold(obstacle.reason, f"{obstacle.message}, and it is kept since {verdict.message}")


def annotated(resize: Resize, pod: Pod, scene: Scene) -> Resize:
    """With what whoever sees the pod next must know of this resize."""
    notes = originals.annotations_for(pod, resize.after, scene.template_of(pod), scene.settings)
    # If its container may be stopped when the node acts, a restart of ours must not lose the doubt.
    if any(each.kill for each in pod.statuses) and not scene.fleet.unconfirmed(pod):
        doubt = unconfirmed.raised(pod.actual, resize.after, {}, but=[])
        if text := unconfirmed.annotation(doubt):
            notes[UNCONFIRMED_ANNOTATION] = text
    return replace(resize, annotations=notes)


def _mode_hold(scene: Scene) -> Hold | None:
    if scene.vpa.mode is Mode.INITIAL:
        return Hold(Reason.UPDATE_MODE, "in mode Initial only new pods are sized")
    if scene.vpa.mode is Mode.IN_PLACE and not scene.fleet.flags.feature_gates.in_place:
        return Hold(Reason.UPDATE_MODE, "mode InPlace needs the updater's feature gate InPlace")
    return None


def _resize(candidate: Candidate, scene: Scene, *, wanted: bool) -> Move | Hold | None:
    """A resize, or what stands in the way of one. A resize that is under way also delays an
    eviction, whoever asked for it."""
    pod, resizes = candidate.pod, scene.rollout.resizes
    resize = (candidate.revision or _plan(candidate, scene)) if wanted else None
    if wanted and is_being_reapplied(pod, scene):
        return state_obstacle(pod, ResizeState.IN_PROGRESS, 0)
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
    return Move(candidate, resize.after, candidate.sizing.held, annotated(resize, pod, scene))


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


def _vetted(move: Move, scene: Scene) -> Move | Hold:
    return _rule_hold(move, scene) or guards.hold(move, scene) or move


def _rule_hold(move: Move, scene: Scene) -> Hold | None:
    candidate, pod, vpa, flags = move.candidate, move.pod, scene.vpa, scene.fleet.flags
    if candidate.cause is Cause.UNSCHEDULABLE:
        return None
    group, unboost = scene.groups[pod.owner], candidate.cause is Cause.BOOST_OVER
    if move.disrupts and not unboost:
        if not (candidate.revision or meets_eviction_requirements(candidate.sizing, vpa)):
            message = "the change does not meet the VPA's evictionRequirements"
            return Hold(Reason.EVICTION_REQUIREMENTS, message)
        # The flag protects a service from losing its last pod, which a pod that is down has done.
        least = vpa.min_replicas or (0 if candidate.down else flags.min_replicas)
        if len(group.pods) < least:
            message = f"{pod.owner} has fewer than {least} live pods; add replicas, lower"
            return Hold(Reason.TOO_FEW_REPLICAS, f"{message} minReplicas, or resize in place")
    # A pod with a pending resize has had its turn, and changing that takes nothing more down.
    if candidate.down or (is_pending(pod, scene) and not move.disrupts):
        return None
    if not group.configured:
        return Hold(Reason.TOO_FEW_REPLICAS, f"{pod.owner} is missing or is to have no pods")
    free = flags.in_place_skip_disruption_budget and not move.disrupts and not unboost
    if free or pod.pending or group.has_room(pod):
        return None
    message = f"{pod.owner} has as many pods down as --eviction-tolerance allows"
    return Hold(Reason.EVICTION_TOLERANCE, message)
