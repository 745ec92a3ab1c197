"""What an action adds to the journal."""

from msgspec.structs import replace

from updater.plan.actions import Action, Evict, Resize, Rollout
from updater.plan.causes import Cause
from updater.progress.journal.entry import (
    Entry,
    Journal,
    Method,
    Outcome,
    Why,
    are_near,
    begun,
)
from updater.progress.journal.steps import is_a_step_behind, with_step
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.override import PodSize
from vpa.model.pin import size_in

_WHY = {
    Cause.QUICK_OOM: Why.OOM_KILL,
    Cause.STARVED: Why.OOM_KILL,
    Cause.NOT_ENFORCED: Why.OOM_KILL,
    Cause.UNSCHEDULABLE: Why.UNSCHEDULABLE,
    Cause.HARMED: Why.ROLLBACK,
    Cause.NOT_CURED: Why.ROLLBACK,
    Cause.FAILED_SIZE: Why.ROLLBACK,
    Cause.BELOW_FLOOR: Why.FLOOR,
    Cause.REVERT: Why.REVERT,
}
_METHODS = {Evict: Method.EVICTION, Resize: Method.RESIZE, Rollout: Method.ROLLOUT}


def journaled(journal: Journal, action: Action, workload: WorkloadSnapshot) -> Journal:
    candidate, had, gets = action.candidate, size_in(action.pod.actual), size_in(action.after)
    if candidate.revision:
        if is_a_step_behind(journal, size_in(action.pod.spec)):
            return journal  # Its pending resize is no part of the latest change.
        pending = journal and journal[-1].is_open and candidate.cause is not Cause.NOT_ENFORCED
        return (*journal[:-1], _revised(journal[-1], had, gets)) if pending else journal
    if candidate.unboosts:
        # The boost is no change of size. What the pod has without it may be one.
        if is_a_step_behind(journal, gets) and not workload.reverting:
            return journal
        template = workload.sizer.template_of(action.pod)
        had = dict(journal[-1].after) if journal else size_in(template) if template else gets
    if are_near(had, gets) and not action.disrupts:
        return journal
    why = _WHY.get(candidate.cause, Why.ADVICE)
    if workload.reverting and why is not Why.ROLLBACK:
        why = Why.REVERT
    change = begun(workload.cluster.now, had, gets, why, _METHODS[type(action)])
    for pod in action.pods:
        if pod is action.pod or not are_near(size_in(pod.actual), gets):
            journal = with_step(journal, change, workload)
    return journal


def _revised(entry: Entry, had: PodSize, gets: PodSize) -> Entry:
    """A node has refused a part of it, or the advice has moved on before the node has acted."""
    if not are_near(had, gets):
        return replace(entry, after=gets)
    return replace(entry, outcome=Outcome.WITHDRAWN) if entry.pods == 1 else entry
