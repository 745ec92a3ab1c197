"""From the last pass's state and this pass's snapshot to the state that is planned with."""

from collections.abc import Iterator

from msgspec.structs import replace

from updater.progress import back_off, growth, replacements, rollouts, rounds, running, savings
from updater.progress.journal import outcomes
from updater.progress.probation import review as probation
from updater.progress.probation import watches
from updater.progress.probation.floors import floors_of, spared_pods
from updater.progress.state import LastGood, PendingReplacement, UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Mode
from vpa.model.comparison import asks_less, requests_of
from vpa.model.guards import size_hold
from vpa.model.pod import UPDATES_ANNOTATION, Pod
from vpa.model.reasons import Reason
from vpa.model.resources import MEMORY, quantity_of
from vpa.model.state import Bounds
from vpa.model.workload import REPORT_FAILURES

# Each empty set of its own takes over 200 bytes.
_NONE: frozenset[str] = frozenset()


def review(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    if workload.problem:
        quiet = replace(state.probation, passes=0, harms=())
        state = _with_savings(state, state, workload)
        return replace(state, resizes=replace(state.resizes, finished=()), probation=quiet)
    before = state = _afresh_if_edited(state, workload)
    new = [pod for pod in workload.pods if pod.uid not in state.known and not pod.deleting]
    state = replace(
        state,
        proven=state.proven and bool(state.pending),
        gets_through=state.gets_through and bool(state.pending),
        resizes=state.resizes.reviewed(workload.pods, workload.cluster),
        back_off=state.back_off and back_off.review(state.back_off, new, workload),
        rounds=state.rounds and rounds.review(state.rounds, workload),
    )
    if state.pending:
        state = replacements.review(state, new, workload)
    for step in (rollouts.review, _with_adopted, _with_refusal, _with_bounds, _as_far_as_enabled):
        state = step(state, workload)
    state = replace(state, journal=outcomes.review(before, state, workload))
    state = replace(state, running=running.review(state.running, workload))
    state = _with_savings(before, state, workload)
    follows_pods = state.pending or state.back_off
    return replace(state, known=frozenset(p.uid for p in workload.pods) if follows_pods else _NONE)


def expiries(state: UpdateState, workload: WorkloadSnapshot) -> Iterator[float]:
    """When a review of a state that is not `busy` comes to another by the time alone."""
    yield from (watches.ends_at(each, workload) for each in state.probation.watches.values())
    yield from state.probation.restored.values()
    now = workload.cluster.now  # A growth that has been stopped outlasts that instant.
    yield from (each.forgotten_at for each in state.growth.values() if each.forgotten_at > now)


def _afresh_if_edited(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    """A VPA that was deleted and created again has not been edited, whatever its generation."""
    vpa, revision = workload.vpa, workload.revision or state.revision
    if state.target not in (None, vpa.target):
        state = UpdateState()
    edited = vpa.uid == state.uid and vpa.generation != state.generation
    reverted_at = int(workload.override.since) if workload.override and workload.reverting else 0
    edited |= reverted_at not in (0, state.reverted_at)
    if revised := state.revision not in (0, revision):
        created_at = state.last_good and state.last_good.created_at
        state = replace(state, outdated_at=created_at or workload.cluster.now)
        # The rollout is now that of whoever changed the template, and not ours to undo.
        state = replace(state, probation=probation.afresh(state.probation, workload), rollout=None)
    if edited or revised:
        state = _with_patience_anew(state, workload)
        resizes = replace(state.resizes, refused={}, limits_refused={})
        state = replace(state, back_off=None, rounds=None, resizes=resizes)
    state = replace(state, target=vpa.target, uid=vpa.uid, generation=vpa.generation)
    return replace(state, revision=revision, reverted_at=reverted_at)


def _with_patience_anew(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    """A pod that is still missing is waited for again, since only that shows a second refusal."""
    pending = [replace(each, waited=0) for each in state.pending]
    failure, good = state.back_off and state.back_off.failure, state.last_good
    if failure and failure.hold.reason is Reason.REFUSED and failure.size and good and not pending:
        owner, since = failure.short or good.owner, workload.cluster.now
        if owner and owner.kind not in REPORT_FAILURES:
            pending = [PendingReplacement("", owner, good.size, failure.size, since)]
    return replace(state, pending=tuple(pending))


def _with_adopted(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    """Follow pods that got a new size without our asking, or before there was a record."""
    first_look, now = state.last_good is None, workload.cluster.now
    staying = [pod for pod in workload.pods if not pod.deleting]
    ready = [pod for pod in staying if pod.ready]
    # A pod in a crash loop is the latest to become Ready, over and over.
    never_killed = [pod for pod in ready if not pod.killed]
    if best := max(never_killed or ready, key=lambda pod: pod.ready_since or 0, default=None):
        state = replace(state, last_good=LastGood(best.owner, best.actual, best.created_at))
    if state.last_good is None or state.back_off or state.rollout:
        return state
    good, followed = state.last_good.size, {each.replacement for each in state.pending}
    adopted = [
        PendingReplacement("", pod.owner, good, pod.spec, now, replacement=pod.uid)
        for pod in staying
        if not pod.ready and UPDATES_ANNOTATION in pod.annotations and pod.uid not in followed
        if (pod.unschedulable and asks_less(good, pod.spec))
        or (first_look and requests_of(good) != requests_of(pod.spec))
    ]
    return replace(state, pending=(*state.pending, *adopted))


def _with_refusal(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    """A controller cannot create a pod that we did not evict. Its size may be the cause."""
    good, owner = state.last_good, workload.failing_controller
    idle = (
        not (state.pending or state.rollout or state.back_off) and workload.vpa.mode is not Mode.OFF
    )
    if not (good and owner and idle):
        return state
    missing = Pod(owner.namespace, "", "", good.size, good.size, owner.placement, owner=owner.ref)
    attempted = workload.sizer.predict(missing).after
    if not asks_less(good.size, attempted):
        return state
    failure = replacements.refusal("a pod", owner, attempted)
    return back_off.begin(state, failure, good.size, workload)


def _with_bounds(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    learned, grown = (
        probation.review(state.probation, workload, rolling=state.rollout is not None),
        growth.review(state.growth, workload),
    )
    grown_from = {name: quantity_of(MEMORY, each.first) for name, each in grown.items()}
    bounds = Bounds(
        floors_of(learned, workload), grown_from, spared_pods(learned, workload) or _NONE
    )
    return replace(state, probation=learned, growth=grown, bounds=bounds)


def _with_savings(
    before: UpdateState, state: UpdateState, workload: WorkloadSnapshot
) -> UpdateState:
    counted = savings.review(state.savings, workload, before.journal, state.journal)
    return replace(state, savings=counted)


def _as_far_as_enabled(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    flags, kept = workload.cluster.flags, state.back_off
    if kept and size_hold.NAME in flags.disable_guards:
        kept = replace(kept, size_hold=None)
    # With no canary to hold pods back, a back-off is only there to time the size's hold.
    idle = "canary" in flags.disable_guards and not (kept and kept.size_hold)
    # A rollout that began before a dry run has failed for real, and is undone only after it.
    rehearsed = workload.dry_run and not (state.rollout and state.rollout.failure)
    return replace(state, back_off=None if idle or rehearsed else kept)
