"""Which entry a pod's change belongs to, when a workload's pods are at different steps.

The pod that is furthest behind is served first. So it skips steps to try the newest size, and the
others catch up with the step before while that is on probation.
"""

from itertools import takewhile

from updater.progress.journal.entry import (
    NEAR,
    Entry,
    Journal,
    Outcome,
    Why,
    are_near,
    counting,
    with_pod,
)
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.override import PodSize
from vpa.model.pin import size_in


def with_step(journal: Journal, change: Entry, workload: WorkloadSnapshot) -> Journal:
    """As `with_pod`, but an entry is a step of the workload, wherever its first pod came from."""
    # A whole step must not pass for advice that has moved a little.
    near = min(NEAR, (workload.settings.max_decrease or 100) / 100 / 2)
    if not journal or change.why is not Why.ADVICE or are_near(change.before, journal[-1].after):
        return with_pod(journal, change, near)
    *earlier, last = journal
    if is_a_step_behind(journal, change.after, near):
        if earlier and are_near(change.after, earlier[-1].after, near):
            return (*earlier[:-1], counting(earlier[-1], change), last)
    elif last.is_routine and (last.is_open or some_pod_has(last.after, workload)):
        return with_pod(journal, change, near, start=last.after)
    return with_pod(journal, change, near)


def is_a_step_behind(journal: Journal, size: PodSize, near: float = 0) -> bool:
    """Whether that is the size which the change under way began from."""
    if not (journal and (last := journal[-1]).is_open):
        return False
    return are_near(size, last.before, near) and not are_near(size, last.after, near)


def starting_sizes(journal: Journal) -> list[PodSize]:
    """What a pod may have that is yet to get the latest change."""
    overtaken = takewhile(lambda each: each.outcome is Outcome.SUPERSEDED, journal[-2::-1])
    return [each.before for each in (journal[-1], *overtaken)]


def some_pod_has(size: PodSize, workload: WorkloadSnapshot) -> bool:
    specs = {id(pod.actual): pod.actual for pod in workload.pods if pod.live}
    return any(are_near(size_in(spec), size) for spec in specs.values())
