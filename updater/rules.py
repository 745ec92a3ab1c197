"""What to do about one candidate: upstream's rules first, and then the guards."""

from updater import guards
from updater.in_place import asks_less, plan_resize, qos_obstacle, state_obstacle
from updater.priority import Cause, meets_eviction_requirements
from updater.scene import Candidate, Move, Scene
from vpa.model.autoscaler import Mode
from vpa.model.pod import ResizeState
from vpa.model.reasons import Hold, Reason

_NO_CAUSE_TO_EVICT = (Reason.RESIZE_PENDING, Reason.CONTAINER_LIMIT)


def decide(candidate: Candidate, scene: Scene) -> Move | Hold:
    if scene.fleet.lease_problem:
        return Hold(Reason.WEBHOOK_UNREACHABLE, scene.fleet.lease_problem)
    mode, unboost = scene.vpa.mode, candidate.cause is Cause.BOOST_OVER
    if not unboost and (hold := _mode_hold(scene)):
        return hold

    obstacle = None
    if candidate.cause is not Cause.UNSCHEDULABLE:
        found = _resize(candidate, scene, wanted=unboost or mode.resizes)
        if isinstance(found, Move):
            return _vetted(found, scene)
        obstacle = found
    if obstacle and (unboost or not mode.evicts or obstacle.reason in _NO_CAUSE_TO_EVICT):
        return obstacle

    predicted = scene.predict(candidate.pod)
    verdict = _vetted(Move(candidate, predicted.after, predicted.held), scene)
    if obstacle and isinstance(verdict, Hold):
        return Hold(obstacle.reason, f"{obstacle.message}, and it is kept since {verdict.message}")
    return verdict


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
    resize = plan_resize(pod, candidate.sizing, scene.vpa) if wanted else None
    if state := resizes.state(pod):
        # With no eviction to fall back on, the only thing left to try is a smaller size.
        again = state is ResizeState.INFEASIBLE and not scene.vpa.mode.evicts
        if not (again and resize and asks_less(resize.after, pod.spec)):
            return state_obstacle(pod, state, resizes.waited(pod, scene.fleet.monotonic))
    if resize is None:
        return None
    if pod.pending:
        return Hold(Reason.RESIZE_PENDING, f"pod {pod.name} has not started yet")
    if not scene.fleet.can_resize:
        message = "this cluster has no pods/resize, which is on by default from Kubernetes 1.33"
        return Hold(Reason.RESIZE_UNSUPPORTED, message)
    if resize.after == pod.actual and not candidate.unboosts:
        message = f"a smaller memory limit for the running pod {pod.name} would be below its target"
        return Hold(Reason.CONTAINER_LIMIT, message)
    obstacle = resizes.refusal(pod, resize.after) or qos_obstacle(pod, resize)
    return obstacle or Move(candidate, resize.after, candidate.sizing.held, resize)


def _vetted(move: Move, scene: Scene) -> Move | Hold:
    return _rule_hold(move, scene) or guards.hold(move, scene) or move


def _rule_hold(move: Move, scene: Scene) -> Hold | None:
    candidate, pod, vpa, flags = move.candidate, move.pod, scene.vpa, scene.fleet.flags
    if candidate.cause is Cause.UNSCHEDULABLE:
        return None
    group, unboost = scene.groups[pod.owner], candidate.cause is Cause.BOOST_OVER
    if move.disrupts and not unboost:
        if not meets_eviction_requirements(candidate.sizing, vpa):
            message = "the change does not meet the VPA's evictionRequirements"
            return Hold(Reason.EVICTION_REQUIREMENTS, message)
        # The flag protects a service from losing its last pod, which a pod that is down has done.
        least = vpa.min_replicas or (0 if candidate.down else flags.min_replicas)
        if len(group.pods) < least:
            message = f"{pod.owner} has fewer than {least} live pods; add replicas, lower"
            return Hold(Reason.TOO_FEW_REPLICAS, f"{message} minReplicas, or resize in place")
    if candidate.down:
        return None
    if not group.configured:
        return Hold(Reason.TOO_FEW_REPLICAS, f"{pod.owner} is missing or is to have no pods")
    free = flags.in_place_skip_disruption_budget and not move.disrupts and not unboost
    if free or pod.pending or group.has_room(pod):
        return None
    message = f"{pod.owner} has as many pods down as --eviction-tolerance allows"
    return Hold(Reason.EVICTION_TOLERANCE, message)
