"""What a pass shows of the journal's changes, and of those that the webhook made by itself."""

from collections.abc import Iterable

from msgspec.structs import replace

from updater.progress.journal.entry import (
    NEAR,
    Entry,
    Journal,
    Method,
    Outcome,
    Why,
    are_near,
    begun,
    with_pod,
)
from updater.progress.journal.steps import is_a_step_behind, some_pod_has, starting_sizes
from updater.progress.probation.sizes import Key
from updater.progress.probation.state import Probation
from updater.progress.state import UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.pin import size_in
from vpa.model.pod import RESIZED_ANNOTATION, UPDATES_ANNOTATION, Pod
from vpa.model.resources import Resources

_LONGEST_MESSAGE = 300


def review(before: UpdateState, state: UpdateState, workload: WorkloadSnapshot) -> Journal:
    """`before` is the state before this pass's review, and `state` after it."""
    journal = _with_new_pod(before, state, workload)
    if state.probation.harms and (held := state.probation.held):
        smaller = [n for n, each in enumerate(journal) if _lowered(each, held.size)]
        # The harmed pod may be a step behind the latest.
        tried = [n for n in smaller if _has_failed(journal[n], state.probation)]
        if blamed := tried or smaller:
            return _ended(journal, blamed[-1], Outcome.ROLLED_BACK, held.message)
    if not (journal and journal[-1].is_open):
        return journal
    if state.back_off and state.failures > before.failures:
        return _ended(journal, -1, Outcome.FAILED, state.back_off.failure.hold.message)
    if (
        state.pending
        or state.rollout
        or any(each.after for each in state.resizes.under_way.values())
    ):
        return journal
    if state.probation.canaries:
        return _ended(journal, -1, Outcome.PROBATION)
    behind = _has_pods_left(journal, workload.within(state.bounds))
    return _ended(journal, -1, Outcome.IN_PROGRESS if behind else Outcome.DONE)


def _has_pods_left(journal: Journal, workload: WorkloadSnapshot) -> bool:
    """Any other kind of change is for the pods that need it, and not for all."""
    entry = journal[-1]
    if entry.why not in (Why.ADVICE, Why.REVERT) or entry.method is Method.NEW_POD:
        return False
    oldest_last = sorted(workload.pods, key=lambda pod: -(pod.started_at or 0))
    unlike = {id(pod.actual): pod for pod in oldest_last if pod.live}.values()
    # No pod is updated for so little, so the change would never end.
    enough = NEAR if entry.why is Why.ADVICE else 0
    starts = starting_sizes(journal)

    def is_behind(pod: Pod) -> bool:
        has = size_in(pod.actual)
        return not are_near(has, entry.after, enough) and any(are_near(has, s) for s in starts)

    return any(is_behind(pod) and not _may_stay(pod, workload) for pod in unlike)


def _may_stay(pod: Pod, workload: WorkloadSnapshot) -> bool:
    """It is within its bounds, and too young to be fine-tuned."""
    if not workload.updating or workload.reverting:
        return False
    sizing, priority = workload.sizer.assess(pod)
    least_age = workload.cluster.flags.in_recommendation_bounds_eviction_lifetime_threshold
    young = workload.cluster.now < (pod.started_at or 0) + least_age
    return young and not (priority.outside or sizing.held)


def _with_new_pod(before: UpdateState, state: UpdateState, workload: WorkloadSnapshot) -> Journal:
    journal, last = state.journal, state.journal[-1] if state.journal else None
    pod = max(workload.pods, key=lambda each: each.created_at, default=None)
    if pod is None or (last and pod.created_at <= last.last_at) or before.pending or before.rollout:
        return journal
    as_admitted = (
        UPDATES_ANNOTATION in pod.annotations and RESIZED_ANNOTATION not in pod.annotations
    )
    if not as_admitted or workload.stopped or workload.sizer.boosted(pod):
        return journal
    template = workload.sizer.template_of(pod)
    had = last.after if last else size_in(template) if template else None
    if had is None or are_near(had, gets := size_in(pod.spec)):
        return journal
    if before.running and are_near(before.running.size, gets):
        return journal  # A stop or a probation has had it born like the others.
    ahead = last and some_pod_has(last.after, workload)
    if ahead and is_a_step_behind(journal, gets) and not workload.reverting:
        return journal  # It has the proven size, while the next is on probation.
    if last and _was_undone(last, workload) and are_near(had := last.before, gets):
        return journal  # The old ReplicaSet has made up for a pod that it had given up.
    why = Why.REVERT if workload.reverting else Why.ADVICE
    if last and last.outcome is Outcome.ROLLED_BACK:
        why = Why.ROLLBACK
    return with_pod(journal, begun(pod.created_at, had, gets, why, Method.NEW_POD))


def _was_undone(entry: Entry, workload: WorkloadSnapshot) -> bool:
    in_part = entry.method is Method.MIXED and workload.surge is not None
    return entry.outcome is Outcome.FAILED and (entry.method is Method.ROLLOUT or in_part)


def _lowered(entry: Entry, keys: Iterable[Key]) -> bool:
    return any(
        0 < gets < had
        for container, resource in keys
        if (old := entry.before.get(container)) and (new := entry.after.get(container))
        for had, gets in zip(old.amounts(resource), new.amounts(resource), strict=True)
    )


def _has_failed(entry: Entry, probation: Probation) -> bool:
    """Whether it led to the size that the latest rollback is from."""
    suspected = probation.rollback.failed if probation.rollback else probation.failed
    return bool(suspected) and all(
        amount in (0, gets)
        for (name, resource), each in suspected.items()
        for amount, gets in zip(
            (each.request, each.limit),
            entry.after.get(name, Resources()).amounts(resource),
            strict=True,
        )
    )


def _ended(journal: Journal, index: int, outcome: Outcome, message: str = "") -> Journal:
    entries = list(journal)
    entries[index] = replace(entries[index], outcome=outcome, message=message[:_LONGEST_MESSAGE])
    return tuple(entries)
