"""From a state to its record. Nothing that moves with each pass is kept, or each would write."""

from datetime import datetime

from updater.progress.state import (
    BackOff,
    LastGood,
    PendingReplacement,
    PendingRollout,
    Rounds,
    UpdateState,
)
from updater.record import format as stored
from updater.record import journal, probation, savings
from updater.record.format import instant
from updater.snapshot.workload import WorkloadSnapshot
from vpa.kube.wire.common import WireResourceList
from vpa.kube.wire.state import WireRunningSize, WireSizeHold, wire_size
from vpa.model.pin import size_in
from vpa.model.pod import PodSpec
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES, ResourceList
from vpa.model.state import RunningSize, SizeHold


def encode(
    state: UpdateState, workload: WorkloadSnapshot, evicting: PendingReplacement | None = None
) -> stored.Updater:
    good, back_off, resizes = state.last_good, state.back_off, state.resizes
    return stored.Updater(
        target=_reference(state.target),
        vpa_uid=state.uid,
        vpa_generation=state.generation,
        template_revision=state.revision,
        reverted_at=instant(state.reverted_at) if state.reverted_at else None,
        outdated_at=None if state.outdated_at is None else instant(state.outdated_at),
        last_good=_last_good(good) if good else None,
        back_off=_back_off(back_off) if back_off else None,
        size_hold=_size_hold(back_off.size_hold) if back_off and back_off.size_hold else None,
        failures=state.failures,
        rollout=_rollout(state, workload, evicting) if state.known or evicting else None,
        deployment_rollout=_deployment_rollout(state.rollout) if state.rollout else None,
        rounds=_rounds(state.rounds) if state.rounds else None,
        restarting_pods=sorted(uid for uid, each in resizes.under_way.items() if each.restarts),
        refused_limits={name: each.hold.message for name, each in resizes.limits_refused.items()},
        probation=probation.encode(state.probation),
        floors=list(map(probation.encode_floor, state.bounds.floors)),
        growth={name: probation.encode_growth(each) for name, each in state.growth.items()},
        running=_running(state.running) if state.running else None,
        journal=list(map(journal.encode, state.journal)),
        savings=savings.encode(state.savings) if state.savings else None,
    )


def _reference(ref: Ref | None) -> stored.Reference | None:
    return stored.Reference(ref.kind, ref.name, ref.group) if ref else None


def _last_good(good: LastGood) -> stored.LastGood:
    # Each run of a CronJob has another name, which would cost a write.
    lasting = good.owner and good.owner.kind != "Job"
    return stored.LastGood(_size(good.size), _reference(good.owner) if lasting else None)


def _running(running: RunningSize) -> WireRunningSize:
    templates = tuple(map(wire_size, running.templates))
    return WireRunningSize(wire_size(running.size), templates, running.reverted)


def _back_off(back_off: BackOff) -> stored.BackOff:
    failure = back_off.failure
    return stored.BackOff(
        failure.hold.reason,
        failure.hold.message,
        instant(back_off.until),
        _size(failure.size) if failure.size else None,
        _reference(failure.short),
        failure.stuck,
        failure.lacked_room,
        failure.webhook_started,
    )


def _size_hold(hold: SizeHold) -> WireSizeHold:
    at_most = {container: _texts(each) for container, each in hold.at_most.items()}
    return WireSizeHold(hold.reason, at_most, instant(hold.since), hold.revision)


def _rollout(
    state: UpdateState, workload: WorkloadSnapshot, evicting: PendingReplacement | None
) -> stored.Rollout:
    newest_at = max((pod.created_at for pod in workload.pods), default=0)
    evicted = {each.uid for each in state.pending}
    staying = sum(not pod.deleting and pod.uid not in evicted for pod in workload.pods)
    return stored.Rollout(
        instant(newest_at),
        sorted(pod.uid for pod in workload.pods if pod.created_at == newest_at),
        [_replacement(each, instant(each.since), each.uid) for each in state.pending],
        # Undated and nameless, so that an eviction that is refused in each pass writes once.
        evicting=_replacement(evicting, None, "") if evicting else None,
        pods=staying if evicting else 0,
        gets_through=state.gets_through,
        proven=state.proven,
    )


def _deployment_rollout(each: PendingRollout) -> stored.DeploymentRollout:
    awaited = _replacement(each.awaited, instant(each.awaited.since), each.awaited.uid)
    return stored.DeploymentRollout(
        each.restarted_at, each.generation, awaited, each.earlier, each.failure, each.confirmed
    )


def _replacement(each: PendingReplacement, since: datetime | None, uid: str) -> stored.Replacement:
    return stored.Replacement(
        _size(each.before),
        _size(each.after),
        _reference(each.owner),
        since,
        evicted_pod=uid,
        new_pod=each.replacement,
        was_ready=each.was_ready,
        was_down=each.was_down,
        webhook_started=each.webhook_started,
        waited_passes=each.waited,
    )


def _rounds(rounds: Rounds) -> stored.Rounds:
    targets = {container: _texts(each) for container, each in rounds.targets.items()}
    nearest = round(rounds.nearest, 3)
    return stored.Rounds(
        targets,
        instant(rounds.last_at),
        rounds.completed,
        rounds.pods_in_this,
        # The API server gives 0.0 back as 0, and the record would never look up to date.
        int(nearest) if nearest % 1 == 0 else nearest,
    )


def _size(spec: PodSpec) -> stored.Size:
    return wire_size(size_in(spec))


def _texts(resources: ResourceList) -> WireResourceList:
    return {name: str(resources[name]) for name in RESOURCES if name in resources}
