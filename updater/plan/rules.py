"""What to do about one candidate: upstream's rules first, and then the guards."""

from updater.plan import guards, surge, turns
from updater.plan.actions import Action, Candidate, Evict, Rollout
from updater.plan.causes import Cause, meets_eviction_requirements
from updater.plan.context import PlanContext
from updater.plan.guards.last_pod import serves_alone
from updater.plan.in_place.choice import as_action, resize_for
from updater.plan.in_place.revision import is_pending, without_increase
from updater.progress import rollouts
from updater.progress.answers import not_enforced
from vpa.model.autoscaler import Mode
from vpa.model.reasons import Hold, Reason

_NO_CAUSE_TO_EVICT = (Reason.RESIZE_PENDING, Reason.CONTAINER_LIMIT)


def decide(candidate: Candidate, context: PlanContext) -> Action | Hold:
    if (problem := context.workload.cluster.webhook.lease_problem) and not candidate.revision:
        return Hold(Reason.WEBHOOK_UNREACHABLE, problem)
    mode, in_place_only = context.vpa.mode, candidate.in_place_only
    if not in_place_only and (hold := _mode_hold(context)):
        return hold
    if not in_place_only and context.state.rollout:
        cannot_wait = candidate.down or candidate.rolls_back
        if not (cannot_wait and rollouts.standstill(context.state, context.workload)):
            return rollouts.as_hold(context.state.rollout)

    obstacle = candidate.obstacle
    if candidate.cause is Cause.NOT_ENFORCED and not candidate.revision:
        obstacle = not_enforced(candidate.pod, context.unconfirmed(candidate.pod))
    elif not obstacle and candidate.cause not in (Cause.UNSCHEDULABLE, Cause.NOT_CURED):
        found = resize_for(candidate, context, wanted=in_place_only or mode.resizes)
        if isinstance(found, Action):
            verdict = _vetted(found, context)
            if isinstance(verdict, Hold) and candidate.cause is Cause.NOT_ENFORCED:
                reason, doubt = not_enforced(candidate.pod, context.unconfirmed(candidate.pod))
                return Hold(reason, f"{doubt}; a restart waits since {verdict.message}")
            return verdict
        obstacle = found
    if obstacle and (in_place_only or not mode.evicts or obstacle.reason in _NO_CAUSE_TO_EVICT):
        return obstacle
    in_use = obstacle and obstacle.reason is Reason.MEMORY_IN_USE
    if obstacle and in_use and mode.resizes and candidate.cause is not Cause.REVERT:
        return obstacle  # All else has been done in place.

    verdict = _replacement(candidate, context)
    if not obstacle or isinstance(verdict, Action):
        return verdict
    if mode.resizes and (rest := without_increase(candidate.pod, candidate.sizing, context)):
        action = as_action(candidate, rest, context)
        if isinstance(_vetted(action, context), Action):
            return action
    return Hold(obstacle.reason, f"{obstacle.message}, and it is kept since {verdict.message}")


def _replacement(candidate: Candidate, context: PlanContext) -> Action | Hold:
    """A rollout if the settings ask for one and it can work, or else an eviction."""
    workload, no_rollout = context.workload, ""
    predicted = workload.sizer.predict(candidate.pod)
    # A pod without a node serves nobody, so there is nothing to keep up meanwhile.
    if workload.surge and candidate.cause is not Cause.UNSCHEDULABLE:
        replicas = [pod for pod in workload.pods if not pod.deleting]
        rollout = Rollout(candidate, predicted.after, predicted.held, replicas)
        if not (no_rollout := surge.obstacle(rollout, context)):
            return _vetted(rollout, context)
    eviction = Evict(candidate, predicted.after, predicted.held, no_rollout)
    verdict = _vetted(eviction, context)
    passing = isinstance(verdict, Action) and no_rollout in surge.PASSING
    if passing and serves_alone(candidate.pod, context):
        message = f"{candidate.pod.name} is the only Ready pod, and waits for a rollout"
        verdict = Hold(Reason.IN_PROGRESS, message)
    return eviction.explained(verdict) if isinstance(verdict, Hold) else verdict


def _mode_hold(context: PlanContext) -> Hold | None:
    if context.vpa.mode is Mode.INITIAL:
        return Hold(Reason.UPDATE_MODE, "in mode Initial only new pods are sized")
    if context.vpa.mode is Mode.IN_PLACE and not context.flags.feature_gates.in_place:
        return Hold(Reason.UPDATE_MODE, "mode InPlace needs the updater's feature gate InPlace")
    return None


def _vetted(action: Action, context: PlanContext) -> Action | Hold:
    return _rule_hold(action, context) or guards.hold(action, context) or action


def _rule_hold(action: Action, context: PlanContext) -> Hold | None:
    candidate, pod, vpa, flags = action.candidate, action.pod, context.vpa, context.flags
    back_off = context.state.back_off
    if action.disrupts and context.workload.size_hold and not (back_off and back_off.size_hold):
        return Hold(Reason.IN_PROGRESS, "the webhook has yet to hear that the size's hold is over")
    if candidate.cause is Cause.UNSCHEDULABLE:
        return None
    group, unboost = context.replicas[pod.owner], candidate.cause is Cause.BOOST_OVER
    if action.disrupts and not unboost:
        exempt = candidate.revision or candidate.rolls_back
        if not (exempt or meets_eviction_requirements(candidate.sizing, vpa)):
            message = "the change does not meet the VPA's evictionRequirements"
            return Hold(Reason.EVICTION_REQUIREMENTS, message)
        if isinstance(action, Rollout):  # It leaves no fewer pods up, however few there are.
            resizing = group.disturbed - {pod.uid}
            return Hold(Reason.IN_PROGRESS, "a rollout waits for resizes") if resizing else None
        # The flag protects a service from losing its last pod, which a pod that is down has done.
        least = vpa.min_replicas or (0 if candidate.down else flags.min_replicas)
        if len(group.pods) < least:
            message = f"{pod.owner} has fewer than {least} live pods; add replicas, lower"
            return Hold(Reason.TOO_FEW_REPLICAS, f"{message} minReplicas, or resize in place")
    # A pod with a pending resize has had its turn, and changing that takes nothing more down.
    if candidate.down or (is_pending(pod, context) and not action.disrupts):
        return None
    if hold := turns.hold(context.budgets.turns, action, context.workload):
        return hold
    if not group.configured:
        return Hold(Reason.TOO_FEW_REPLICAS, f"{pod.owner} is missing or is to have no pods")
    free = flags.in_place_skip_disruption_budget and not action.disrupts and not unboost
    if free or pod.pending or group.can_spare(pod, flags.eviction_tolerance):
        return None
    message = f"{pod.owner} has as many pods down as --eviction-tolerance allows"
    return Hold(Reason.EVICTION_TOLERANCE, message)
