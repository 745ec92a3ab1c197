"""From the last pass's state and this pass's snapshot to the state that is planned with."""

from msgspec.structs import replace

from updater.progress import back_off, replacements, rounds
from updater.progress.state import LastGood, PendingReplacement, UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Mode
from vpa.model.comparison import asks_less, larger_of, requests_of
from vpa.model.guards import size_hold
from vpa.model.pod import UPDATES_ANNOTATION, Pod


def review(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    if workload.problem:
        return replace(state, resizes=replace(state.resizes, finished=()))
    state = _afresh_if_edited(state, workload)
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
    for step in (_with_adopted, _with_refusal, _as_far_as_enabled):
        state = step(state, workload)
    follows_pods = state.pending or state.back_off
    return replace(state, known=frozenset(p.uid for p in workload.pods if follows_pods))


def _afresh_if_edited(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    """A VPA that was deleted and created again has not been edited, whatever its generation."""
    vpa, revision = workload.vpa, workload.revision or state.revision
    if state.target not in (None, vpa.target):
        state = UpdateState()
    edited = vpa.uid == state.uid and vpa.generation != state.generation
    if revised := state.revision not in (0, revision):
        good, now = state.last_good, workload.cluster.now
        outdated_at = min(good.created_at, now) if good else now
        good = good and _for_new_template(good, workload)
        state = replace(state, pending=(), outdated_at=outdated_at, last_good=good)
    if edited or revised:
        resizes = replace(state.resizes, refused={}, limits_refused={})
        state = replace(state, back_off=None, rounds=None, resizes=resizes)
    state = replace(state, target=vpa.target, uid=vpa.uid, generation=vpa.generation)
    return replace(state, revision=revision)


def _with_adopted(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    """Follow pods that got a new size without our asking, or before there was a record."""
    first_look, now = state.last_good is None, workload.cluster.now
    staying = [pod for pod in workload.pods if not pod.deleting]
    if best := max((pod for pod in staying if pod.ready), key=_goodness, default=None):
        seen = LastGood(best.owner, best.actual, best.created_at)
        outdated = state.outdated_at is not None and best.created_at <= state.outdated_at
        state = replace(state, last_good=_for_new_template(seen, workload) if outdated else seen)
    if state.last_good is None or state.back_off:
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
    good = state.last_good
    owner = workload.sizer.controller(good.owner) if good else None
    idle = not (state.pending or state.back_off) and workload.vpa.mode is not Mode.OFF
    if not (good and owner and owner.failure and idle):
        return state
    missing = Pod(owner.namespace, "", "", good.size, good.size, owner.placement, owner=owner.ref)
    attempted = workload.sizer.predict(missing).after
    if not asks_less(good.size, attempted):
        return state
    failure = replacements.refusal("a pod", owner, attempted)
    return back_off.begin(state, failure, good.size, workload)


def _as_far_as_enabled(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    flags, kept = workload.cluster.flags, state.back_off
    if kept and size_hold.NAME in flags.disable_guards:
        kept = replace(kept, size_hold=None)
    # With no canary to hold pods back, a back-off is only there to time the size's hold.
    idle = "canary" in flags.disable_guards and not (kept and kept.size_hold)
    return replace(state, back_off=None if idle or flags.dry_run else kept)


def _for_new_template(good: LastGood, workload: WorkloadSnapshot) -> LastGood:
    """The new template may need all that it asks for, and the old controller is no witness."""
    target = workload.sizer.controller(workload.vpa.target)
    size = larger_of(target.template, good.size) if target and target.template else good.size
    return replace(good, owner=None, size=size)


def _goodness(pod: Pod) -> tuple[bool, float]:
    """A pod in a crash loop is the latest to become Ready, over and over."""
    return not any(each.kill for each in pod.statuses), pod.ready_since or 0
