"""What deserves a second look before a workload is switched on."""

from collections.abc import Iterator, Sequence

from kubectl_vpa.cluster.budgets import SpentBudget
from kubectl_vpa.plan.course import Course
from kubectl_vpa.plan.document import Remark
from updater.plan.actions import Rollout
from vpa.model.comparison import limits_of
from vpa.model.footprint import qos_of
from vpa.model.pod import PodSpec
from vpa.model.resources import CPU, MEMORY
from vpa.model.settings import CLASSIC_SETTINGS
from vpa.model.status import LOW_CONFIDENCE, history_start
from vpa.model.times import DAY

_LOWER_LIMIT = {
    MEMORY: Remark("LowerMemoryLimit", "a memory limit falls, and usage above it is an OOM kill"),
    CPU: Remark("LowerCPULimit", "a CPU limit falls, and usage above it is throttled"),
}
_ONLY_REPLICA = Remark("OnlyReplica", "the only Ready pod is taken down, so there is an outage")
_LITTLE_HISTORY = Remark(
    "LittleHistory", "the advice has low confidence, or less than a day of history"
)
_OF_THE_RECOMMENDER = {
    name.replace("_", "-") for name in (*CLASSIC_SETTINGS, "strategy", "pod_minimums")
}


def of_sizes(changes: Sequence[tuple[PodSpec, PodSpec]]) -> Iterator[Remark]:
    """Each is a pod before and after."""
    for before, after in changes:
        had = limits_of(before)
        for key, limit in limits_of(after).items():
            if 0 < limit < had.get(key, 0) - 1:
                yield _LOWER_LIMIT[key[1]]
        if (old := qos_of(before)) is not (new := qos_of(after)):
            yield Remark("QoSClassChanged", f"the QoS class goes from {old} to {new}")


def of_disruptions(course: Course, spent: Sequence[SpentBudget]) -> Iterator[Remark]:
    ready = [fate for fate in course.fates.values() if fate.before.ready]
    down = [
        fate.before
        for fate in ready
        if any(e.disrupts and not isinstance(e, Rollout) for e in fate.actions)
    ]
    if down and len(ready) == 1:
        yield _ONLY_REPLICA
    for budget in spent:
        if any(budget.selector.matches(pod.labels) for pod in down):
            message = f"PodDisruptionBudget {budget.name} allows no disruption at the moment"
            yield Remark("DisruptionBudget", f"{message}, and no pod goes down until it does")


def of_history(course: Course) -> Iterator[Remark]:
    workload = course.selection.context.workload
    status = workload.vpa.status
    young = (history_start(status) or 0) > workload.cluster.now - DAY
    if (young or status.says(LOW_CONFIDENCE, True)) and not workload.reverting:
        yield _LITTLE_HISTORY


def of_settings(changed: Sequence[str]) -> Iterator[Remark]:
    if named := [name for name in changed if name in _OF_THE_RECOMMENDER]:
        message = f"the advice may change with {', '.join(named)}, and the plan has today's"
        yield Remark("AdviceMayChange", f"{message}; `vpa simulate` compares the two")
