"""One pass's look at how the pods fare."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from updater.progress.probation import late, rollback, signs, watches
from updater.progress.probation.peers import Peers
from updater.progress.probation.sizes import asked_by, bulk, lowered, only, sizes_of
from updater.progress.probation.state import Harm, HeldSize, Probation, Sign, Watch
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Mode
from vpa.model.guards.floors import PROBATION, RESTORE_LIMIT, ROLLBACK
from vpa.model.pod import Pod


def review(state: Probation, workload: WorkloadSnapshot, *, rolling: bool) -> Probation:
    """While our rollout is `rolling`, the pod that has proven a size may be the first to go."""
    disabled = workload.cluster.flags.disable_guards
    wanted = {PROBATION, ROLLBACK, RESTORE_LIMIT} - set(disabled) or workload.settings.max_decrease
    if workload.vpa.mode is Mode.OFF or not wanted:
        return replace(_in_force(state, workload), watches={}, rollback=None, held=None, seen=None)
    pods = [pod for pod in workload.pods if not pod.deleting]
    # A Job's pod is meant to end, so how long it stays well says nothing.
    lasting = [pod for pod in pods if not (pod.owner and pod.owner.kind == "Job")]
    state = _in_force(state, workload)
    since = workload.cluster.now - watches.probation_seconds(workload)
    if not state.proven:
        settled = [pod for pod in lasting if (pod.ready_since or math.inf) <= since]
        state = _with_proven(state, settled or lasting, workload)
    state = replace(state, watches=watches.current(state, lasting, workload))
    state = rollback.follow(state, lasting, workload)
    if state.watches:
        state = _with_watched(state, lasting, workload)
    peers = Peers(lasting, state.watches, workload)
    for pod in (each for each in pods if not each.ready or each.killed):
        state = _with_late_harm(state, pod, peers := peers.given(state.watches), workload)
    return replace(
        _with_proven(state, lasting, workload, keeps=rolling),
        seen={pod.uid: pod for pod in pods},
        starting=any(not pod.ready and pod.live and watches.is_sized_by_us(pod) for pod in pods),
        unwell=signs.are_unwell(lasting, since),
    )


def afresh(state: Probation, workload: WorkloadSnapshot) -> Probation:
    """For a new template. Its rollout is spared a size that has failed, which is tried anew."""
    held = _held_for_a_rollout(state, workload) if state.failed or state.held else None
    # The watches stay, or a size would count as proven, and late harm would go unanswered.
    return Probation(
        state.proven, state.watches, held=held, restored=state.restored, seen=state.seen
    )


def _held_for_a_rollout(state: Probation, workload: WorkloadSnapshot) -> HeldSize:
    """It is for new pods. Of those that run, only the ones that a rollback has yet to reach."""
    old, flags, now = state.held, workload.cluster.flags, workload.cluster.now
    until = math.ceil(now + flags.patience_passes * flags.updater_interval)
    verdict = "has failed" if state.failed else "was suspected"
    message = f"a smaller size {verdict} under the last template"
    sizes = (asked_by(pod, workload) for pod in workload.pods if not pod.deleting)
    if old and not old.spares_well and any(lowered(each, old.size) for each in sizes):
        return HeldSize(only(state.proven, {*old.size, *state.failed}), message, now, until)
    return HeldSize(state.proven, message, now, until, spares_well=True)


def _in_force(state: Probation, workload: WorkloadSnapshot) -> Probation:
    now, held = workload.cluster.now, state.held
    return replace(
        state,
        held=held if held and now < (held.until or math.inf) else None,
        restored={key: until for key, until in state.restored.items() if now < until},
        starting=False,
        unwell=False,
        passes=0,
        harms=(),
    )


def _with_watched(state: Probation, pods: Sequence[Pod], workload: WorkloadSnapshot) -> Probation:
    """The watches are copied once and then changed in place, since all pods may have one."""
    state = replace(state, watches=(latest := dict(state.watches)))
    peers = Peers(pods, latest, workload)
    for pod in pods:
        watch = latest.get(pod.uid)
        if watch is None or not watches.has_the_decrease(pod, watch, workload):
            continue
        found = _judged(pod, watch, state, peers, workload)
        if isinstance(found, Probation):
            state = replace(found, watches=(latest := dict(found.watches)))
            peers = peers.given(latest)
            continue
        latest[pod.uid] = found
        if found.passed and state.is_canary(watch):
            state = replace(state, passes=state.passes + 1, cleared=0, outages=0)
    return state


def _judged(
    pod: Pod, watch: Watch, state: Probation, peers: Peers, workload: WorkloadSnapshot
) -> Watch | Probation:
    """Its watch from now on or, if it is rolled back, the whole state."""
    harm, cause = signs.harm_to(pod, watch, workload), ""
    if harm or watch.delay or not pod.ready:
        since = watch.since - workload.cluster.flags.updater_interval
        cause = signs.other_cause(
            pod, workload, larger_ones_fail=peers.are_failing(watch.size, since)
        )
    if harm and not cause:
        cause = _why_not_rolled_back(harm, state, pod, workload)
        if not cause:
            return rollback.begin(state, pod, watch, harm, peers.larger_than(watch.size), workload)
    if cause and (harm or not pod.ready):
        if cause == signs.FAIL_ALIKE and state.is_canary(watch):
            watch = replace(watch, excused_at=watch.excused_at or workload.cluster.now)
            if rollback.has_been_excused_too_long(watch, workload):
                return rollback.in_case(state, pod, watch, workload)
        return watches.begun_again(
            watch, pod, f"it {harm.text if harm else 'is not Ready'}, but {cause}", workload
        )
    return watches.advanced(watch, pod, workload)


def _why_not_rolled_back(harm: Harm, state: Probation, pod: Pod, workload: WorkloadSnapshot) -> str:
    watch = state.watches[pod.uid]
    if watch.failed_before and not watch.passed:
        return "it was failing before"
    if not rollback.suspects_of(harm, watch):
        return "that resource was not lowered"
    if ROLLBACK in workload.cluster.flags.disable_guards:
        return f"the guard {ROLLBACK} is off"
    return ""


def _with_late_harm(
    state: Probation, pod: Pod, peers: Peers, workload: WorkloadSnapshot
) -> Probation:
    if (watch := late.as_watched(pod, state, peers, workload)) is None:
        return state
    harm = late.kill_of(pod, watch, workload)
    # While a probation is open, or has run into an outage, that has the say on failed starts.
    watched = pod.uid in state.watches and not state.watches[pod.uid].failed_before
    if not (harm or watched or state.rollback or peers.are_recovering):
        harm = late.failed_start_of(pod, watch, workload)
    if harm is None:
        return state
    # Whatever else is going on, a container that is killed needs no less than its template gave.
    killed = harm.sign is Sign.OOM_KILL
    others = [] if killed else peers.larger_than(watch.size)
    since = workload.cluster.now - watches.probation_seconds(workload)
    failing = not killed and peers.are_failing(watch.size, since)
    if signs.other_cause(pod, workload, larger_ones_fail=failing):
        return state
    return rollback.begin(state, pod, watch, harm, others, workload)


def _with_proven(
    state: Probation, pods: Sequence[Pod], workload: WorkloadSnapshot, *, keeps: bool = False
) -> Probation:
    unproven = {uid for uid, each in state.watches.items() if not each.passed}
    well = (p for p in pods if p.ready and p.uid not in unproven and watches.has_its_size(p))
    sizes = [asked_by(pod, workload) for pod in {id(pod.spec): pod for pod in well}.values()]
    proven = state.watches.keys() - unproven
    passed = (p for p in pods if p.resize and p.ready and p.uid in proven)
    sizes += [sizes_of(pod.actual, workload) for pod in passed if not pod.boosted]
    sizes += [state.proven] if keeps else []
    sizes = [each for each in sizes if not (state.held and lowered(each, state.held.size))]
    return replace(state, proven={**state.proven, **min(sizes, key=bulk)}) if sizes else state
