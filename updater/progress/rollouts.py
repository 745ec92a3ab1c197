"""Following a rollout that we have started, until it is over or has been undone."""

from msgspec.structs import replace

from updater.progress import back_off, replacements
from updater.progress.journal.entry import withdrawn
from updater.progress.probation import rollback
from updater.progress.probation.sizes import asked_by, lowered
from updater.progress.state import Failure, PendingReplacement, PendingRollout, UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.deployment import RESTARTED_ANNOTATION, Deployment
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason
from vpa.model.times import MINUTE

# The API server gives up on a request after a minute, and a watch may lag for as long.
_UNANSWERED_SECONDS = 2 * MINUTE


def review(state: UpdateState, workload: WorkloadSnapshot) -> UpdateState:
    rollout, deployment = state.rollout, workload.deployment
    if not (rollout and deployment):
        return replace(state, rollout=None) if rollout else state
    rollout = replace(rollout, awaited=replace(rollout.awaited, age=rollout.awaited.age + 1))
    state = replace(state, rollout=rollout)
    if deployment.restarted_at != rollout.restarted_at:
        return _without_our_annotation(state, rollout, deployment, workload)
    rollout = replace(rollout, confirmed=True)
    state = replace(state, rollout=rollout)
    staying = [pod for pod in workload.pods if not pod.deleting]
    new = [pod for pod in staying if pod.owner != rollout.awaited.owner]
    over = deployment.rolled_out and len(new) == len(staying)
    if not rollout.failure:
        state = _followed(state, rollout, new, workload, over=over)
    if not over:
        return state
    # Even if it had failed: with the old pods gone, there is nothing left to return to.
    return replace(state, rollout=None, failures=state.failures if state.back_off else 0)


def to_undo(state: UpdateState, workload: WorkloadSnapshot) -> PendingRollout | None:
    """One that has failed, and whose annotation is still in the template."""
    rollout, deployment = state.rollout, workload.deployment
    if not (rollout and rollout.failure and deployment):
        return None
    hands_off = workload.stopped or workload.dry_run or workload.problem
    return None if hands_off or deployment.restarted_at != rollout.restarted_at else rollout


def standstill(state: UpdateState, workload: WorkloadSnapshot) -> str:
    """Why our rollout will not end until someone steps in; empty if it will, or there is none."""
    rollout, deployment = state.rollout, workload.deployment
    if rollout and rollout.undo_error:
        return f"the rollout could not be undone ({rollout.undo_error})"
    if rollout and deployment and deployment.paused:
        return "the Deployment is paused in mid-rollout, until `kubectl rollout resume`"
    return ""


def as_hold(rollout: PendingRollout) -> Hold:
    doing = f"is to be undone, since {rollout.failure}" if rollout.failure else "is under way"
    return Hold(Reason.IN_PROGRESS, f"the Deployment's rollout {doing}")


def _without_our_annotation(
    state: UpdateState, rollout: PendingRollout, deployment: Deployment, workload: WorkloadSnapshot
) -> UpdateState:
    if rollout.failure:
        return replace(state, rollout=None) if deployment.observed else state
    # A scale raises the generation too, so alone that does not show that the patch was stored.
    if rollout.confirmed and deployment.generation > rollout.generation:
        # Whatever has done that would do so again, each time with a rollout of its own.
        what = f"something has taken {RESTARTED_ANNOTATION} out of the Deployment's template"
        failure = Failure(replacements.backing_off(Reason.NO_EFFECT, what))
        state = back_off.begin(state, failure, rollout.awaited.before, workload)
        return replace(state, rollout=None)
    if workload.cluster.now - rollout.awaited.since < _UNANSWERED_SECONDS:
        return state
    return replace(state, rollout=None, journal=withdrawn(state.journal))


def _followed(
    state: UpdateState,
    rollout: PendingRollout,
    new: list[Pod],
    workload: WorkloadSnapshot,
    *,
    over: bool,
) -> UpdateState:
    awaited, failure = rollout.awaited, None
    newest = max(new, key=lambda pod: (pod.created_at, pod.uid), default=None)
    if newest and newest.uid != awaited.replacement:
        failure = replacements.missed(awaited, newest, state, workload)
        awaited = replace(awaited, replacement=newest.uid, waited=0)
    if not (failure or over):
        stuck, patience = _stuck(awaited, new, workload), workload.cluster.flags.patience_passes
        awaited = replace(awaited, waited=awaited.waited + 1 if stuck else 0)
        harm, overdue = _harmed(state, awaited, new, workload), _overdue(awaited, new, workload)
        if harm:
            # No new pod will come to show whether a larger size cures it. The old one is well.
            state = replace(state, probation=rollback.blamed_at_once(state.probation, workload))
        failure = harm or (stuck if stuck and (overdue or awaited.waited >= patience) else overdue)
    if failure:
        state = back_off.begin(state, failure, awaited.before, workload)
    why = failure.hold.message.removesuffix(f"; {back_off.WAY_OUT}") if failure else ""
    return replace(state, rollout=replace(rollout, awaited=awaited, failure=why))


def _stuck(
    awaited: PendingReplacement, new: list[Pod], workload: WorkloadSnapshot
) -> Failure | None:
    """What it would fail of, if this lasts."""
    if any(pod.node and not pod.ready for pod in new):
        return None  # Once that one is Ready an old pod goes, which makes room.
    if pod := next((each for each in new if each.unschedulable), None):
        # The undo itself frees room, which must not pass for the end of the lack.
        return replace(replacements.without_a_node(pod, workload), lacked_room=False)
    owner = workload.failing_controller
    if owner and owner.ref != awaited.owner:
        # Once undone, that ReplicaSet wants no pod, which must not pass for having got it.
        return replace(replacements.refusal("the new pod", owner, awaited.after), short=None)
    return None


def _harmed(
    state: UpdateState, awaited: PendingReplacement, new: list[Pod], workload: WorkloadSnapshot
) -> Failure | None:
    held = state.probation.held
    if not (held and int(held.since) > int(awaited.since)):
        return None
    if not any(lowered(asked_by(pod, workload), held.size) for pod in new):
        return None
    return Failure(replacements.backing_off(Reason.NOT_READY, held.message))


def _overdue(
    awaited: PendingReplacement, new: list[Pod], workload: WorkloadSnapshot
) -> Failure | None:
    deployment = workload.deployment
    assert deployment
    seconds, now = deployment.progress_deadline_seconds, workload.cluster.now
    unready = [pod for pod in new if not pod.ready]
    killed = next((pod for pod in unready if pod.killed), None)
    if killed and awaited.was_down:  # Nothing serves meanwhile, and the rescue's next step waits.
        what = f"pod {killed.name} was OOM-killed too"
    elif late := next((pod for pod in unready if now - _down_since(pod) > seconds), None):
        what = f"pod {late.name} was not Ready within the progress deadline of {seconds}s"
    elif deployment.observed and deployment.stalled:
        what = f"the rollout has stalled ({deployment.stalled})"
    else:
        return None
    return Failure(replacements.backing_off(Reason.NOT_READY, what))


def _down_since(pod: Pod) -> float:
    """One that is Ready on and off for good is left to the controller's own deadline."""
    return pod.unready_since or pod.created_at
