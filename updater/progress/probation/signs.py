"""The signs of harm, and what else than its size could explain one."""

from collections.abc import Sequence

from updater.progress.probation.sizes import lowered_limits
from updater.progress.probation.state import Harm, Sign, Watch
from updater.snapshot.readings import Reading
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.pod import Pod
from vpa.model.resources import CPU, MEMORY

_CANNOT_START = ("CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun")
# A pod whose sandbox is killed says no more than this. It says the same of a slow pull.
_BEING_CREATED = "ContainerCreating"
FAIL_ALIKE = "pods at the old size fail alike"
_MOST_THROTTLED = 0.25
_LEAST_EXTRA_START_SECONDS = 30.0


def harm_to(pod: Pod, watch: Watch, workload: WorkloadSnapshot) -> Harm | None:
    started_anew = watch.recovering and watch.ready_since is None
    if not started_anew and (harm := _ended(pod, watch, workload)):
        return harm
    if watch.ready_since is not None and pod.ready_since != watch.ready_since:
        return Harm(Sign.NOT_READY, "was Ready, and then not")
    if watch.ready_since is None and _is_overdue(pod, watch, workload):
        return Harm(Sign.SLOW_START, f"was not Ready within {watch.start_seconds:.0f}s")
    reading = workload.readings.get(pod.uid, Reading())
    if reading.throttled > max(_MOST_THROTTLED, 2 * reading.throttled_before):
        suspects = frozenset(k for k in lowered_limits(watch.size, watch.before) if k[1] == CPU)
        return Harm(
            Sign.THROTTLED, f"was throttled in {reading.throttled:.0%} of periods", suspects
        )
    return Harm(Sign.HEALTH_QUERY, "made the health-query true") if reading.unhealthy else None


def other_cause(pod: Pod, workload: WorkloadSnapshot, *, larger_ones_fail: bool) -> str:
    node = workload.cluster.nodes.by_name.get(pod.node)
    if node and node.in_trouble:
        return f"its node {node.name} is in trouble"
    reading = workload.readings.get(pod.uid, Reading())
    if reading.others_unhealthy or larger_ones_fail:
        return FAIL_ALIKE
    return ""


def are_failing(pods: Sequence[Pod], since: float) -> bool:
    """Half of those that have served, since one broken pod must not hide what a size does."""
    served = [pod for pod in pods if pod.ready or pod.unready_since is not None]
    return 2 * sum(not is_well(pod, since) for pod in served) >= len(served) > 0


def are_unwell(pods: Sequence[Pod], since: float) -> bool:
    """A smaller size could then not be judged, and must not come along with a rescue."""
    killed = (pod for pod in pods if pod.killed)
    return are_failing(pods, since) or not all(is_well(pod, since) for pod in killed)


def has_failed_to_start(pod: Pod, workload: WorkloadSnapshot) -> bool:
    if any(each.restarts or each.stopped_for in _CANNOT_START for each in pod.statuses):
        return True
    watch = Watch(
        pod.name, {}, {}, pod.created_at, start_seconds(workload.quickest_start, workload)
    )
    return _is_overdue(pod, watch, workload)


def is_well(pod: Pod, since: float) -> bool:
    for each in pod.statuses:
        if each.restarts and (each.running_since or 0) > since:
            return False
    return pod.ready


def restarts_of(pod: Pod) -> int:
    return sum(each.restarts for each in pod.statuses)


def start_seconds(usual: float | None, workload: WorkloadSnapshot) -> float:
    """Far slower than the quickest start, since a pod that has flapped makes its own look long."""
    flags = workload.cluster.flags
    if usual is None:
        return max(flags.patience_passes * flags.updater_interval, _LEAST_EXTRA_START_SECONDS)
    return round(usual + max(2 * usual, 2 * flags.updater_interval, _LEAST_EXTRA_START_SECONDS))


def _ended(pod: Pod, watch: Watch, workload: WorkloadSnapshot) -> Harm | None:
    changed_at = watch.since - workload.cluster.flags.updater_interval
    for each in pod.statuses:
        if each.kill and each.kill.finished_at >= changed_at and not watch.recovering:
            return oom_kill(each.name)
        if each.stopped_for in _CANNOT_START:
            return Harm(
                Sign.CANNOT_START, f"could not start container {each.name} ({each.stopped_for})"
            )
    return Harm(Sign.RESTART, "was restarted") if restarts_of(pod) > watch.restarts else None


def oom_kill(container: str) -> Harm:
    text = f"had its container {container} OOM-killed"
    return Harm(Sign.OOM_KILL, text, frozenset({(container, MEMORY)}))


def _is_overdue(pod: Pod, watch: Watch, workload: WorkloadSnapshot) -> bool:
    flags, seconds = workload.cluster.flags, watch.start_seconds
    if pod.pending:
        if not any(each.stopped_for == _BEING_CREATED for each in pod.statuses):
            return False
        seconds += flags.patience_passes * flags.updater_interval
    # A container in a crash loop is always young.
    began_at = watch.since if watch.recovering else max(watch.since, pod.last_started_at)
    return (pod.ready_since or workload.cluster.now) - began_at > seconds
