"""Harm that comes long after probation: tonight's batch, or the first start since a resize."""

from msgspec.structs import replace

from updater.progress.probation import rollback, signs, watches
from updater.progress.probation.sizes import (
    Sizes,
    asked_by,
    lowered,
    lowered_limits,
    only,
    raised,
    sizes_of,
)
from updater.progress.probation.state import Harm, Probation, Sign, Watch
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.pod import Pod
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import DAY

# The guard oom-rescue lowers no limit for as long, so such a kill was under the present limit.
_RECENT_KILL_SECONDS = DAY


def as_watched(pod: Pod, state: Probation, workload: WorkloadSnapshot) -> Watch | None:
    """For a pod in trouble: as if its size had just been lowered, if we have lowered it."""
    if not (watches.is_sized_by_us(pod) and watches.has_its_size(pod)):
        return None
    size, stated = asked_by(pod, workload), rollback.template_limits(pod, workload)
    held = lowered_limits(size, state.held.size) if state.held else frozenset()
    keys = lowered_limits(size, stated) - held - state.restored.keys()
    before = raised(
        raised(size, only(stated, keys)), _cpu_to_start_with(pod, size, state, workload)
    )
    if before == size:
        return None
    seconds = signs.start_seconds(workload.quickest_start, workload)
    return Watch(pod.name, before, size, pod.created_at, seconds)


def _cpu_to_start_with(
    pod: Pod, size: Sizes, state: Probation, workload: WorkloadSnapshot
) -> Sizes:
    """Without a limit, a busy node gives a start no more than its request.

    That is seldom why a pod fails, so it is suspected only of a new pod beside well ones.
    """
    never_ready = not pod.ready and pod.unready_since is None and signs.restarts_of(pod)
    if state.held or not (never_ready and (template := workload.sizer.template_of(pod))):
        return {}
    stated = sizes_of(template, workload)
    keys = [key for key in lowered(size, stated) if key[1] == CPU and not size[key].limit]
    others = [each for each in workload.pods if each is not pod] if keys else []
    alone = any(each.ready for each in others) and not signs.are_failing(others, pod.created_at)
    return only(stated, keys) if alone else {}


def kill_of(pod: Pod, watch: Watch, workload: WorkloadSnapshot) -> Harm | None:
    keys, since = (
        lowered_limits(watch.size, watch.before),
        workload.cluster.now - _RECENT_KILL_SECONDS,
    )
    for each in pod.statuses:
        if each.kill and each.kill.finished_at > since and (each.name, MEMORY) in keys:
            return signs.oom_kill(each.name)
    return None


def failed_start_of(pod: Pod, watch: Watch, workload: WorkloadSnapshot) -> Harm | None:
    # A kill under the template's limit is for the rescue.
    if pod.ready or pod.killed:
        return None
    if pod.unready_since is None:
        return signs.harm_to(pod, watch, workload)
    if any(each.stopped_for == "CrashLoopBackOff" for each in pod.statuses):
        return Harm(Sign.RESTART, "keeps being restarted")
    # It has served, so only a start since then counts.
    restarted = any(
        each.restarts and (each.running_since or 0) >= pod.unready_since - 1
        for each in pod.statuses
    )
    again = replace(watch, since=pod.unready_since, recovering=True)
    return signs.harm_to(pod, again, workload) if restarted else None
