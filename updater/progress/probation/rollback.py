"""From a sign of harm to a rollback, and from its outcome to what is learned."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from updater.progress import back_off
from updater.progress.probation import signs, watches
from updater.progress.probation.sizes import (
    Amounts,
    Key,
    Sizes,
    asked_by,
    lowered,
    lowered_limits,
    only,
    raised,
    sizes_of,
)
from updater.progress.probation.state import (
    FailedSize,
    Harm,
    HeldSize,
    Probation,
    Rollback,
    Sign,
    Watch,
)
from updater.snapshot.readings import Reading
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.guards.floors import RESTORE_LIMIT, ROLLBACK
from vpa.model.pod import RESIZED_ANNOTATION, Pod
from vpa.model.resources import quantity_of, readable
from vpa.model.times import DAY

_OTHERS_KEPT = 10
# So many probations in a row do not each run into an outage by chance.
_MOST_COINCIDENCES = 2
# The recommender's defaults, which a VPA may override.
_MEMORY_INTERVAL_SECONDS, _MEMORY_INTERVALS = DAY, 8


def suspects_of(harm: Harm, watch: Watch) -> frozenset[Key]:
    changed = lowered(watch.size, watch.before)
    return changed if harm.suspects is None else changed & harm.suspects


def begin(
    state: Probation,
    pod: Pod,
    watch: Watch,
    harm: Harm,
    others: Sequence[Pod],
    workload: WorkloadSnapshot,
) -> Probation:
    size, before, suspects = watch.size, watch.before, suspects_of(harm, watch)
    killed, stated = harm.sign is Sign.OOM_KILL, template_limits(pod, workload)
    failed_start = watch.ready_since is None and not pod.ready
    restores = (
        lowered_limits(only(size, suspects), stated) if killed or failed_start else frozenset()
    )
    # There the request is tried again by itself. A limit frees no capacity, and a request does.
    by_limit = lowered_limits(size, before) if killed else restores
    failed = {
        key: Amounts(
            each.request * (each.request < before[key].request and key not in by_limit),
            each.limit * (each.limit < before[key].limit),
        )
        for key, each in only(size, suspects).items()
    }
    least = raised(only(before, lowered(size, before)), only(stated, restores))
    least = raised(least, state.held.size) if state.held else least
    at = ", ".join(_described(key, each) for key, each in failed.items())
    # Pods that have had the size for long are no more at risk than they were yesterday.
    spares = pod.uid not in state.watches and (state.held is None or state.held.spares_well)
    # A restarted updater finds the harm anew, and the pod's successor may be there by now.
    again = state.rollback is not None and state.rollback.uid == pod.uid
    since = state.held.since if again and state.held else workload.cluster.now
    held = HeldSize(least, f"pod {pod.name} {harm.text} at {at}", since, None, spares)
    uids = frozenset(sorted(each.uid for each in others)[:_OTHERS_KEPT])
    rollback = Rollback(
        pod.uid, harm.sign, failed, restores, watch.start_seconds, failed_start and not killed, uids
    )
    state = replace(
        state,
        proven=raised(state.proven, least),
        watches={uid: w for uid, w in state.watches.items() if not lowered(w.size, least)},
        rollback=rollback,
        held=held,
        harms=(*state.harms, harm.sign),
    )
    return _blamed(state, rollback, held, workload) if killed else state


def has_been_excused_too_long(watch: Watch, workload: WorkloadSnapshot) -> bool:
    flags, now = workload.cluster.flags, workload.cluster.now
    patience = flags.patience_passes * flags.updater_interval
    return ROLLBACK not in flags.disable_guards and now - (watch.excused_at or now) >= patience


def in_case(state: Probation, pod: Pod, watch: Watch, workload: WorkloadSnapshot) -> Probation:
    """The other pods may be failing under the load that this one has dropped."""
    harm = Harm(Sign.NOT_READY, f"kept failing while {signs.FAIL_ALIKE},")
    state = begin(state, pod, replace(watch, ready_since=watch.since), harm, (), workload)
    assert state.rollback and state.held
    # No query is asked before a probation, so it may have been true all along.
    if workload.readings.get(pod.uid, Reading()).others_unhealthy:
        return _cleared(state, state.held, workload)
    return _failed_alike(state, state.rollback, state.held, workload)


def follow(state: Probation, pods: Sequence[Pod], workload: WorkloadSnapshot) -> Probation:
    """The size was to blame only if the larger one cures the pod."""
    rollback, held, now = state.rollback, state.held, workload.cluster.now
    if not (rollback and held):
        return state
    by_uid = {pod.uid: pod for pod in pods}
    if signs.are_failing([by_uid[uid] for uid in rollback.others & by_uid.keys()], held.since):
        return _failed_alike(state, rollback, held, workload)
    pod = by_uid.get(rollback.uid) or by_uid.get(rollback.check_uid) or _newcomer(state, pods)
    size = asked_by(pod, workload) if pod else {}
    if not (pod and watches.has_its_size(pod) and lowered(_as_it_was(rollback, size), size)):
        # Nothing may change the pod, or none has come. If it gets well so, it was not the size.
        since = now - watches.watch_seconds(workload)
        over = held.since < since and (pod is None or signs.is_well(pod, since))
        return _cleared(state, held, workload) if over else state
    resized, check = pod.uid == rollback.uid, rollback.check
    if check is None or rollback.check_uid != pod.uid:
        # A resize in a crash loop may take effect only with the run after next.
        seconds = rollback.start_seconds * (1 + resized)
        check = Watch(pod.name, size, size, now, seconds, recovering=resized)
        rollback = replace(rollback, check_uid=pod.uid, uncured=False)
    harm = signs.harm_to(pod, check, workload)
    if harm and resized and not pod.ready and check.ready_since is None:
        return replace(state, rollback=replace(rollback, check=check, uncured=True))
    if harm:
        return _cleared(state, held, workload)
    check = watches.advanced(check, pod, workload)
    asks = rollback.sign is Sign.HEALTH_QUERY
    if check.passed or (check.delay and not asks):
        return _blamed(state, rollback, held, workload)
    return replace(state, rollback=replace(rollback, check=check))


def blamed_at_once(state: Probation, workload: WorkloadSnapshot) -> Probation:
    """For a rollback that ends without a pod that could show its outcome."""
    rollback, held = state.rollback, state.held
    return _blamed(state, rollback, held, workload) if rollback and held else state


def is_uncured(pod: Pod, state: Probation, workload: WorkloadSnapshot) -> bool:
    """A resize has not brought it back. Pods that followed wait for the blame."""
    if state.rollback:
        return state.rollback.uncured and state.rollback.uid == pod.uid
    if pod.ready or not (state.held and state.failed and RESIZED_ANNOTATION in pod.annotations):
        return False
    blamed_at = max(each.at for each in state.failed.values())
    down_since = pod.unready_since or pod.created_at
    if not down_since <= blamed_at >= int(state.held.since):
        return False
    waited = workload.cluster.now - max(down_since, state.held.since)
    return waited > 2 * signs.start_seconds(workload.quickest_start, workload)


def template_limits(pod: Pod, workload: WorkloadSnapshot) -> Sizes:
    template = workload.sizer.template_of(pod)
    if template is None or RESTORE_LIMIT in workload.cluster.flags.disable_guards:
        return {}
    return {key: Amounts(0, each.limit) for key, each in sizes_of(template, workload).items()}


def window_seconds(container: str, workload: WorkloadSnapshot) -> float:
    policy = workload.vpa.policy_for(container)
    seconds = policy.memory_interval_seconds or _MEMORY_INTERVAL_SECONDS
    return seconds * (policy.memory_interval_count or _MEMORY_INTERVALS)


def _blamed(
    state: Probation, rollback: Rollback, held: HeldSize, workload: WorkloadSnapshot
) -> Probation:
    now, alone = int(workload.cluster.now), len({key[1] for key in rollback.failed}) == 1
    failed = {
        key: FailedSize(*each, now, alone, rollback.at_start)
        for key, each in rollback.failed.items()
    }
    restored = {key: now + window_seconds(key[0], workload) for key in rollback.restores}
    until = now + math.ceil(back_off.duration(state.blamed, workload.cluster.flags))
    return replace(
        state,
        rollback=None,
        held=replace(held, until=until, spares_well=False),
        failed={**state.failed, **failed},
        restored={**state.restored, **restored},
        blamed=state.blamed + 1,
    )


def _failed_alike(
    state: Probation, rollback: Rollback, held: HeldSize, workload: WorkloadSnapshot
) -> Probation:
    if state.outages >= _MOST_COINCIDENCES:
        return _blamed(state, rollback, held, workload)
    return _cleared(replace(state, outages=state.outages + (not held.spares_well)), held, workload)


def _cleared(state: Probation, held: HeldSize, workload: WorkloadSnapshot) -> Probation:
    """The size is held a little longer each time, in case this verdict is wrong."""
    flags = workload.cluster.flags
    passes = min(flags.patience_passes * 2**state.cleared, back_off.LONGEST_BACK_OFF_PASSES)
    until = math.ceil(workload.cluster.now + passes * flags.updater_interval)
    held = replace(held, message=f"{held.message}, which seems to have another cause", until=until)
    return replace(state, rollback=None, held=held, cleared=state.cleared + 1)


def _newcomer(state: Probation, pods: Sequence[Pod]) -> Pod | None:
    since = int(state.held.since) if state.held else 0
    new = (p for p in pods if p.created_at >= since or (state.seen and p.uid not in state.seen))
    return min(new, key=lambda pod: pod.created_at, default=None)


def _as_it_was(rollback: Rollback, size: Sizes) -> Sizes:
    return {
        key: Amounts(each.request or size[key].request, each.limit or size[key].limit)
        for key, each in rollback.failed.items()
        if key in size
    }


def _described(key: Key, amounts: Amounts) -> str:
    container, resource = key
    amount = readable(resource, quantity_of(resource, amounts.limit or amounts.request))
    return f"{container} {resource} {'limit' if amounts.limit else 'request'} {amount}"
