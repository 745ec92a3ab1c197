"""What to do about one candidate: upstream's rules first, and then the guards."""

from updater import guards
from updater.answers import (
    not_enforced,
)
from updater.priority import Cause, meets_eviction_requirements
from updater.resize_rules import as_move, resize_for
from updater.revision import is_pending, without_increase
from updater.scene import Candidate, Move, Scene
from vpa.model.autoscaler import Mode
from vpa.model.reasons import Hold, Reason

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
        found = resize_for(candidate, scene, wanted=in_place_only or mode.resizes)
        if isinstance(found, Move):
            verdict = _vetted(found, scene)
            if isinstance(verdict, Hold) and candidate.cause is Cause.NOT_ENFORCED:
                doubt = not_enforced(candidate.pod, scene.fleet.unconfirmed(candidate.pod))
                return Hold(
                    doubt.reason, f"{doubt.message}; a restart waits since {verdict.message}"
                )
            return verdict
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
        move = as_move(candidate, rest, scene)
        if isinstance(_vetted(move, scene), Move):
            return move
    return Hold(obstacle.reason, f"{obstacle.message}, and it is kept since {verdict.message}")


def _mode_hold(scene: Scene) -> Hold | None:
    if scene.vpa.mode is Mode.INITIAL:
        return Hold(Reason.UPDATE_MODE, "in mode Initial only new pods are sized")
    if scene.vpa.mode is Mode.IN_PLACE and not scene.fleet.flags.feature_gates.in_place:
        return Hold(Reason.UPDATE_MODE, "mode InPlace needs the updater's feature gate InPlace")
    return None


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
