"""From a record to a state, for a process that has not seen its VPA before."""

import msgspec
from msgspec.structs import replace

from updater.progress import back_off, rounds
from updater.progress.journal.entry import Method, Why, begun
from updater.progress.journal.steps import with_step
from updater.progress.resizes import PendingResize, Refusal, Resizes
from updater.progress.state import (
    BackOff,
    Failure,
    LastGood,
    PendingReplacement,
    PendingRollout,
    Rounds,
    UpdateState,
)
from updater.record import format as stored
from updater.record import journal, probation, savings
from updater.snapshot.workload import WorkloadSnapshot
from vpa.kube.wire.common import resource_list
from vpa.kube.wire.state import amounts
from vpa.model.guards import size_hold
from vpa.model.pin import size_in
from vpa.model.pod import Container, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.model.reference import Ref
from vpa.model.state import SizeHold, StateRecord
from vpa.model.status import APPLIED, LONGEST_MESSAGE

_FAILURES = (Reason.NO_EFFECT, Reason.REFUSED, Reason.UNSCHEDULABLE)
# How the message of a back-off has always ended.
_ENDING = "backing off; editing the VPA's spec ends that"
# For a pod that was evicted after the record was written.
_UNKNOWN_UID = "unknown"


def restore(record: StateRecord, workload: WorkloadSnapshot) -> UpdateState:
    """Raises ValueError if the record cannot be read."""
    fields = msgspec.json.decode(record.updater, type=stored.Updater)
    good, namespace = fields.last_good, record.namespace
    state = UpdateState(
        _ref(fields.target, namespace),
        fields.vpa_uid,
        fields.vpa_generation,
        fields.template_revision,
        int(fields.reverted_at.timestamp()) if fields.reverted_at else 0,
        fields.outdated_at.timestamp() if fields.outdated_at else None,
        rollout=_deployment_rollout(fields.deployment_rollout, workload),
        resizes=_resizes(fields, workload),
        back_off=_back_off(fields.back_off, record.size_hold, namespace)
        if fields.back_off
        else None,
        failures=fields.failures,
        last_good=LastGood(_ref(good.controller, namespace), _spec(good.size)) if good else None,
        rounds=_rounds(fields.rounds) if fields.rounds else None,
        probation=probation.restore(fields.probation or stored.Probation()),
        growth={name: probation.restore_growth(each) for name, each in fields.growth.items()},
        bounds=record.bounds,
        running=record.running,
        journal=tuple(map(journal.restore, fields.journal)),
        savings=savings.restore(fields.savings) if fields.savings else None,
    )
    return _with_rollout(state, fields.rollout, workload) if fields.rollout else state


def take_over(workload: WorkloadSnapshot) -> UpdateState:
    """The back-off in the conditions of a VPA that has no record. It starts anew."""
    status, cluster = workload.vpa.status, workload.cluster
    said, held = status.condition(APPLIED), size_hold.from_condition(status)
    whole = said and len(said.message) < LONGEST_MESSAGE
    if said and said.reason in _FAILURES and (said.message.endswith(_ENDING) or not whole):
        hold = Hold(Reason(said.reason), said.message.partition("; ")[2])
    elif held:  # Another reason, such as a pause, was shown in its place.
        hold = Hold(held.reason, f"a larger size has failed; {back_off.WAY_OUT}")
    else:
        return UpdateState()
    until = cluster.now + back_off.duration(0, cluster.flags)
    held = held and replace(held, revision=workload.revision)
    known = frozenset(pod.uid for pod in workload.pods)
    return UpdateState(back_off=BackOff(Failure(hold), until, held), failures=1, known=known)


def _with_rollout(
    state: UpdateState, rollout: stored.Rollout, workload: WorkloadSnapshot
) -> UpdateState:
    newest_at, newest = rollout.newest_at.timestamp(), set(rollout.newest_pods)
    known = [pod for pod in workload.pods if pod.created_at < newest_at or pod.uid in newest]
    pending, counted = [_pending(each, workload) for each in rollout.pending], state.rounds
    changes = state.journal
    if rollout.evicting:
        evicted, like = {each.uid for each in pending}, _pending(rollout.evicting, workload)
        leaving = [pod.uid for pod in known if pod.deleting and pod.uid not in evicted]
        staying = sum(not pod.deleting and pod.uid not in evicted for pod in known)
        for _ in range(rollout.pods - staying):
            pending.append(replace(like, uid=leaving.pop() if leaving else _UNKNOWN_UID))
            pods = rollout.pods + len(rollout.pending)
            counted = rounds.counted(counted, like.after, workload, pods=pods)
            had, gets = size_in(like.before), size_in(like.after)
            change = begun(like.since, had, gets, Why.ADVICE, Method.EVICTION)
            changes = with_step(changes, change, workload)
    return replace(
        state,
        pending=tuple(pending),
        known=frozenset(pod.uid for pod in known),
        gets_through=rollout.gets_through,
        proven=rollout.proven,
        rounds=counted,
        journal=changes,
    )


def _deployment_rollout(
    each: stored.DeploymentRollout | None, workload: WorkloadSnapshot
) -> PendingRollout | None:
    if each is None:
        return None
    awaited = _pending(each.replacement, workload)
    return PendingRollout(
        each.restarted_at,
        each.earlier_restarted_at,
        each.generation,
        awaited,
        each.failure,
        each.confirmed,
    )


def _pending(each: stored.Replacement, workload: WorkloadSnapshot) -> PendingReplacement:
    cluster, interval = workload.cluster, workload.cluster.flags.updater_interval
    since = each.since.timestamp() if each.since else cluster.now - interval
    return PendingReplacement(
        each.evicted_pod,
        _ref(each.controller, workload.vpa.namespace),
        _spec(each.before),
        _spec(each.after),
        since,
        each.was_ready,
        each.was_down,
        each.webhook_started,
        each.new_pod,
        age=max(0, round((cluster.now - since) / interval) - 1),
        waited=min(each.waited_passes, cluster.flags.patience_passes),
    )


def _back_off(each: stored.BackOff, hold: SizeHold | None, namespace: str) -> BackOff:
    failure = Failure(
        Hold(each.reason, each.message),
        _spec(each.failed_size) if each.failed_size else None,
        _ref(each.short_controller, namespace),
        each.stuck_pod,
        each.lacked_room,
        each.webhook_started,
    )
    return BackOff(failure, each.until.timestamp(), hold)


def _resizes(fields: stored.Updater, workload: WorkloadSnapshot) -> Resizes:
    under_way = {
        pod.uid: PendingResize(workload.cluster.monotonic, pod.spec, restarts=True)
        for pod in (workload.pods if fields.restarting_pods else ())
        if pod.uid in fields.restarting_pods
    }
    refused = {
        container: Refusal(PodSpec(), Hold(Reason.MEMORY_IN_USE, message))
        for container, message in fields.refused_limits.items()
    }
    return Resizes(under_way, limits_refused=refused)


def _rounds(each: stored.Rounds) -> Rounds:
    targets = {container: resource_list(target) for container, target in each.targets.items()}
    return Rounds(
        targets, each.last_at.timestamp(), each.completed, each.pods_in_this, each.nearest
    )


def _spec(size: stored.Size) -> PodSpec:
    return PodSpec(tuple(Container(name, resources=amounts(r)) for name, r in size.items()))


def _ref(each: stored.Reference | None, namespace: str) -> Ref | None:
    return Ref(namespace, each.kind, each.name, each.group) if each else None
