"""What a pass comes to for one VPA, as the one reason that its user is told."""

from collections.abc import Iterable

from updater.plan.actions import Evict
from updater.plan.candidates import Selection
from updater.plan.planner import Plan
from updater.progress import rollouts
from updater.progress.state import IN_FLIGHT_PASSES
from updater.snapshot.workload import WorkloadSnapshot
from updater.status import probation
from vpa.model.autoscaler import Mode
from vpa.model.override import Override
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason
from vpa.model.settings import OPT_OUT_ANNOTATION
from vpa.model.times import format_instant

# While our own changes are settling, these are just the pace of the rollout.
_PACING = (
    Reason.SCHEDULED_BUDGET,
    Reason.NOT_READY,
    Reason.EVICTION_TOLERANCE,
    Reason.DISRUPTION_BUDGET,
)
_NOTHING_TO_DO = (Reason.UP_TO_DATE, Reason.NO_PODS)


def left_alone(workload: WorkloadSnapshot) -> Hold | None:
    """Why the VPA as a whole is not acted on."""
    if workload.settings.opt_out and (target := workload.vpa.target) and not workload.problem:
        where = f"{target.kind} {target.name}, or the setting from wherever else it is given"
        message = f"no pod is sized, running or new; to end that, remove {OPT_OUT_ANNOTATION} from"
        return Hold(Reason.OPTED_OUT, f"{message} {where}")
    if (override := workload.override) and workload.stopped:
        since = format_instant(override.since)
        message = f"{override.subject} has been stopped since {since}, so no pod is touched"
        return Hold(Reason.STOPPED, f"{message}; `{override.resume_command}` ends that")
    if workload.settings.paused and not workload.problem:
        return Hold(Reason.PAUSED, "running pods are left alone while the setting paused is on")
    if workload.rival and not (workload.pods or workload.problem):
        message = f"the older VPA {workload.rival} sizes these pods; delete one of the two"
        return Hold(Reason.SUPERSEDED, message)
    return workload.problem


def summarize(selection: Selection, plan: Plan) -> Hold:
    return _as_published(_summarize(selection, plan), plan.after.workload)


def all_up_to_date(workload: WorkloadSnapshot) -> Hold:
    return _as_published(_up_to_date(workload), workload)


def _up_to_date(workload: WorkloadSnapshot) -> Hold:
    count = sum(not pod.deleting for pod in workload.all_pods)
    return Hold(Reason.UP_TO_DATE, f"{count} of {count} pods are up to date")


def _as_published(hold: Hold, workload: WorkloadSnapshot) -> Hold:
    if (override := workload.override) and workload.reverting:
        reason = Reason.REVERTED if hold.reason in _NOTHING_TO_DO else hold.reason
        return Hold(reason, f"{revert_heading(override)}: {hold.message}")
    if workload.settings.dry_run and hold.reason in _NOTHING_TO_DO:
        return Hold(Reason.DRY_RUN, "no running pod would be changed, and no new pod is sized")
    return hold


def revert_heading(override: Override) -> str:
    """How each message begins that tells of this very revert."""
    size = "an earlier size" if override.size else "the template's size"
    since, resume = format_instant(override.since), override.resume_command
    return f"Held at {size} from {since} until `{resume}`"


def _summarize(selection: Selection, plan: Plan) -> Hold:
    workload, vpa, state = plan.after.workload, plan.after.vpa, plan.after.state
    pods = [pod for pod in workload.pods if not pod.deleting]
    if hold := left_alone(workload):
        return hold
    if vpa.mode is Mode.OFF and not plan.holds:
        return Hold(Reason.UPDATE_MODE, "in mode Off the advice is only shown")
    if not vpa.status.advice and not plan.holds:
        return Hold(Reason.NO_RECOMMENDATION, "there is no advice yet; see RecommendationProvided")
    if not (pods or state.pending or state.back_off):
        return Hold(Reason.NO_PODS, "there are no pods; new ones will be sized")
    hold = probation.rolled_back(plan) or _main_hold(selection, plan)
    if hold is None or (hold.reason.routine and hold.reason is not Reason.RESIZE_PENDING):
        hold = probation.on_probation(plan) or hold
    unexplained = hold is None or (hold.reason is Reason.PROBATION and not state.probation.canaries)
    if unexplained and (down := probation.out_of_service(plan)):
        return down
    if hold is None:
        return _up_to_date(workload)
    done = _count_up_to_date(pods, selection)
    said = "; ".join(filter(None, (rollouts.standstill(state, workload), hold.message)))
    return Hold(hold.reason, f"{done} of {len(pods)} pods are up to date; {said}")


def _count_up_to_date(pods: Iterable[Pod], selection: Selection) -> int:
    """A pod that has all that it may have for now, such as a step on the way, does not count."""
    workload, state = selection.context.workload, selection.context.state
    behind = {each.pod.uid for each in selection.candidates} | {each.uid for each in state.pending}
    behind.update(selection.unsettled, selection.held_pods)
    rest = (pod for pod in pods if pod.node and pod.uid not in behind)
    return sum(not (pod.annotations and workload.sizer.keeps_boost(pod)) for pod in rest)


def boost_hold(gate: bool) -> Hold:
    until = "a pod is Ready and has a CPU request to return to"
    if not gate:
        until = "the updater has the feature gate CPUStartupBoost, as the webhook had"
    return Hold(Reason.BOOSTED, f"the startup boost stays until {until}")


def _main_hold(selection: Selection, plan: Plan) -> Hold | None:
    workload, state, flags = plan.after.workload, plan.after.state, plan.after.flags
    if state.back_off:
        return state.back_off.failure.hold
    if state.rollout:
        return rollouts.as_hold(state.rollout)
    stuck = next((pod for pod in workload.pods if pod.unschedulable and not pod.deleting), None)
    if stuck and any(each.replacement == stuck.uid for each in state.pending):
        message = f"pod {stuck.name} waits for a node; if its size is at fault, the old one is"
        message += f" restored after {flags.patience_passes} passes"
        return Hold(Reason.UNSCHEDULABLE, message)
    if queued := next(filter(workload.sizer.waits_for_our_sake, workload.pods), None):
        message = f"pod {queued.name} waits for Kueue's quota at more than its template's size"
        return Hold(Reason.KUEUE, f"{message}; if it can never get that, set maxAllowed")
    ages = [each.age for each in state.pending]
    ages += [each.age for each in state.resizes.under_way.values()]
    settling = bool(plan.actions) or any(age < IN_FLIGHT_PASSES for age in ages)
    holds = [hold for hold in plan.holds.values() if not (settling and hold.reason in _PACING)]
    holds.sort(key=lambda hold: hold.reason.routine)
    if holds and not (plan.actions and holds[0].reason.routine):
        return holds[0]
    unsettled = sorted(selection.unsettled.values(), key=lambda hold: hold.reason.routine)
    if unsettled and not (plan.actions and unsettled[0].reason.routine):
        return unsettled[0]
    if settling:
        under_way = Hold(Reason.IN_PROGRESS, "the update is under way")
        eviction = next((each for each in plan.actions if isinstance(each, Evict)), None)
        return eviction.explained(under_way) if eviction else under_way
    if state.pending or state.resizes.restarting():
        return Hold(Reason.NOT_READY, "an updated pod has not become Ready; see its events")
    if selection.held:
        return Hold(selection.held[0].reason, selection.held[0].message)
    if any(pod.annotations and workload.sizer.keeps_boost(pod) for pod in workload.pods):
        return boost_hold(flags.feature_gates.cpu_startup_boost)
    return None
