"""Which pods are watched, and when one has been well for long enough."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from updater.progress.probation import signs
from updater.progress.probation.sizes import (
    Sizes,
    asked_by,
    is_risky,
    lowered,
    lowered_limits,
    only,
    raised,
    sizes_of,
)
from updater.progress.probation.state import Probation, Sign, Watch
from updater.snapshot.readings import Question, Reading
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.comparison import same_size
from vpa.model.pod import RESIZED_ANNOTATION, UPDATES_ANNOTATION, Pod, quickest_start
from vpa.model.resources import CPU
from vpa.model.times import MINUTE

# A pod that has passed holds up nobody, and is watched for so many times as long.
_LONGER_WATCH = 6
_LONGEST_CRASH_BACK_OFF_SECONDS = 5 * MINUTE
_PODS_ASKED_ABOUT = 3
_UNASKED = Reading(doubt="it has not been asked")


def probation_seconds(workload: WorkloadSnapshot) -> float:
    """Less half a pass, since no two passes are equally far apart."""
    return (workload.settings.probation_passes - 0.5) * workload.cluster.flags.updater_interval


def watch_seconds(workload: WorkloadSnapshot) -> float:
    return _LONGER_WATCH * probation_seconds(workload)


def ends_at(watch: Watch, workload: WorkloadSnapshot) -> float:
    """Of one that has passed."""
    risky = is_risky(watch.size, watch.before)
    return (watch.well_since or watch.since) + watch_seconds(workload) if risky else -math.inf


def current(state: Probation, pods: Sequence[Pod], workload: WorkloadSnapshot) -> dict[str, Watch]:
    """Those that go on, and one for each pod that has got a smaller size since the last review."""
    watches, seen = {}, state.seen or {}
    # A thousand replicas may make the same change at once.
    by_change: dict[object, Watch | None] = {}
    for pod in pods:
        watch, earlier = state.watches.get(pod.uid), seen.get(pod.uid)
        if earlier is not pod and not (earlier and _asks_the_same(earlier, pod)):
            size = asked_by(pod, workload)
            was = watch.size if watch else asked_by(earlier, workload) if earlier else {}
            if size.keys() != was.keys() or lowered(size, was) or lowered(was, size):
                was = watch.before if watch and not watch.passed else was
                if (change := (frozenset(size.items()), frozenset(was.items()))) not in by_change:
                    by_change[change] = _watch_for(size, was, state, workload)
                watch = _begin(pod, by_change[change], state, workload)
        if watch and not _is_over(watch, workload):
            watches[pod.uid] = watch
    return watches


def _asks_the_same(earlier: Pod, pod: Pod) -> bool:
    return earlier.spec is pod.spec and earlier.boosted == pod.boosted


def advanced(watch: Watch, pod: Pod, workload: WorkloadSnapshot) -> Watch:
    """For a pod that shows no sign of harm."""
    if watch.passed or not pod.ready:
        return replace(watch, delay="")
    now = workload.cluster.now
    if watch.well_since is None:
        restarts = signs.restarts_of(pod)
        watch = replace(watch, ready_since=pod.ready_since, well_since=now, restarts=restarts)
    asked = _cpu_limited(watch, workload) or workload.settings.health_query
    doubt = workload.readings.get(pod.uid, _UNASKED).doubt if asked else ""
    due = now - (watch.well_since or now) >= probation_seconds(workload)
    delay = f"Prometheus proves nothing yet: {doubt}" if due and doubt else ""
    return replace(watch, passed=due and not doubt, delay=delay)


def begun_again(watch: Watch, pod: Pod, delay: str, workload: WorkloadSnapshot) -> Watch:
    """After a failure that was not its size's doing."""
    extra = 0 if watch.recovering else _LONGEST_CRASH_BACK_OFF_SECONDS
    return replace(
        watch,
        since=workload.cluster.now,
        start_seconds=watch.start_seconds + extra,
        restarts=signs.restarts_of(pod),
        ready_since=None,
        well_since=None,
        recovering=True,
        delay=delay,
    )


def has_its_size(pod: Pod) -> bool:
    return pod.live and not pod.resize and same_size(pod.spec, pod.actual)


def has_the_decrease(pod: Pod, watch: Watch, workload: WorkloadSnapshot) -> bool:
    """An increase of the other resource may wait for room on the node for days."""
    return pod.live and not lowered(watch.size, sizes_of(pod.actual, workload))


def is_sized_by_us(pod: Pod) -> bool:
    return UPDATES_ANNOTATION in pod.annotations or RESIZED_ANNOTATION in pod.annotations


def questions(state: Probation, workload: WorkloadSnapshot) -> dict[str, Question]:
    """For Prometheus, by pod UID."""
    watches = {**state.canaries, **state.watches}
    if (rollback := state.rollback) and rollback.check and rollback.sign is Sign.HEALTH_QUERY:
        watches = {rollback.check_uid: rollback.check, **watches}
    query, asked = workload.settings.health_query, {}
    for uid, watch in watches.items():
        containers = _cpu_limited(watch, workload)
        if watch.well_since is not None and not watch.passed and (query or containers):
            others = (pod.name for pod in workload.pods if pod.ready and pod.uid not in watches)
            asked[uid] = Question(
                workload.vpa.namespace,
                watch.pod_name,
                watch.well_since,
                query,
                containers,
                watch.since - workload.cluster.flags.updater_interval,
                watch.earlier_pods,
                tuple(sorted(others)[:_PODS_ASKED_ABOUT]),
            )
        if len(asked) == _PODS_ASKED_ABOUT:
            break
    return asked


def _watch_for(
    size: Sizes, was: Sizes, state: Probation, workload: WorkloadSnapshot
) -> Watch | None:
    """All of a new watch that does not depend on its pod."""
    # A new pod in a rollout comes from the size that the pods before it came from.
    origins = [was] if was else [each.before for each in state.watches.values()]
    before = next((each for each in (state.proven, *origins) if lowered(size, each)), None)
    if before is None:
        return None
    # A size that is itself still watched is nothing to return to.
    for each in state.watches.values():
        if each.passed and not _is_over(each, workload):
            before = raised(before, only(each.before, lowered(each.size, each.before)))
    seen, now = state.seen or {each.uid: each for each in workload.pods}, workload.cluster.now
    untried = {
        uid for uid, each in state.watches.items() if not (each.passed and lowered(size, each.size))
    }
    at_old_size = [each for uid, each in seen.items() if uid not in untried and each.ready]
    return Watch(
        "",
        before,
        size,
        now,
        signs.start_seconds(quickest_start(seen.values()), workload),
        earlier_pods=tuple(sorted(each.name for each in at_old_size)[:_PODS_ASKED_ABOUT]),
    )


def _begin(
    pod: Pod, watch: Watch | None, state: Probation, workload: WorkloadSnapshot
) -> Watch | None:
    template = workload.sizer.template_of(pod)
    # A resize is annotated only afterwards.
    if watch is None or not (
        is_sized_by_us(pod) or (template and watch.size != sizes_of(template, workload))
    ):
        return None
    watch = replace(watch, pod_name=pod.name)
    earlier = state.seen.get(pod.uid) if state.seen else None
    if earlier is None:
        # An instant that is not the pod's own says that it has been Ready, and is no longer.
        restarts = signs.restarts_of(pod) if state.seen is None else 0
        return replace(watch, restarts=restarts, ready_since=pod.unready_since)
    restarted = sum(
        any(new.resources.amounts(name) != old.resources.amounts(name) for name in new.restarts_for)
        for new, old in zip(pod.spec.lasting, earlier.actual.lasting, strict=True)
    )
    return replace(
        watch,
        restarts=signs.restarts_of(earlier) + restarted,
        ready_since=None if restarted else earlier.ready_since,
        failed_before=not earlier.ready,
    )


def _is_over(watch: Watch, workload: WorkloadSnapshot) -> bool:
    return watch.passed and workload.cluster.now > ends_at(watch, workload)


def _cpu_limited(watch: Watch, workload: WorkloadSnapshot) -> tuple[str, ...]:
    if not workload.cluster.flags.prometheus_address.shown:
        return ()
    keys = lowered_limits(watch.size, watch.before)
    return tuple(sorted(container for container, resource in keys if resource == CPU))
