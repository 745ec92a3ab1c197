"""The updater's plan for one VPA, as an updater that has just started would make it."""

from typing import NamedTuple

from kubectl_vpa.cluster.programs import ROLLOUTS_ASSUMED, Programs
from kubectl_vpa.explain.record import Amounts, PodAction, Safety, amounts
from kubectl_vpa.explain.safety import safety_of
from kubectl_vpa.output.terminal import span
from updater.plan import queue
from updater.plan.actions import Action, Evict, Resize, Rollout
from updater.plan.budgets import Budgets
from updater.plan.candidates import Selection, select
from updater.plan.planner import plan
from updater.progress.probation.watches import questions
from updater.progress.review import review
from updater.record.store import StateStore
from updater.snapshot.observer import Observer
from updater.status.summary import boost_hold, left_alone, summarize
from vpa.kube.cluster import Cluster
from vpa.model.autoscaler import Mode
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Hold, Reason


class NextPass(NamedTuple):
    """What the updater would do to each pod, and say."""

    pods: list[PodAction]
    # What the condition RecommendationApplied would say.
    summary: Hold
    notes: list[str]
    safety: Safety


async def next_pass(
    name: str, observer: Observer, cluster: Cluster, programs: Programs
) -> NextPass:
    (group,) = (each for each in await observer.pods_by_vpa() if each.vpa.name == name)
    notes = []

    async def selected(pods_on_nodes: list[Pod]) -> Selection:
        workload = await observer.workload(group, await observer.cluster(pods_on_nodes))
        return select(
            workload, review(StateStore(cluster, observer.records).of(workload), workload)
        )

    selection = await selected(list(observer.pods))
    # Only if room matters, since all pods of a large cluster take long to read.
    if selection.candidates or selection.context.state.busy or selection.context.workload.size_hold:
        selection = await selected(await programs.pods_on_nodes(observer))
    budgets = Budgets.left_by(
        [(group.vpa.namespace, selection.context.state)],
        selection.context.flags.max_pods_in_flight.of(len(group.pods)),
        can_add_node=queue.lacks_a_node(selection) and await observer.can_add_node(),
    )
    if questions(selection.context.state.probation, selection.context.workload):
        notes.append("Prometheus was not asked how the watched pods fare; the updater asks it.")
    made = plan(selection, budgets)
    if any(isinstance(each, Rollout) for each in made.actions):
        notes.insert(0, ROLLOUTS_ASSUMED)
    elif made.actions:
        notes.insert(0, "No PodDisruptionBudget was asked; one may still hold a pod back.")
    verdicts: dict[str, Action | Hold] = {
        **made.holds,
        **{pod.uid: action for action in made.actions for pod in action.pods},
    }
    pods = sorted(group.pods, key=lambda pod: pod.name)
    shown = [_shown(pod, verdicts.get(pod.uid), selection) for pod in pods]
    return NextPass(shown, summarize(selection, made), notes, safety_of(selection.context))


def _shown(pod: Pod, verdict: Action | Hold | None, selection: Selection) -> PodAction:
    has = _requests(pod.actual)
    if isinstance(verdict, Action):
        restarts = "; that restarts it" if isinstance(verdict, Resize) and verdict.disrupts else ""
        why = Hold(Reason.IN_PROGRESS, f"{verdict.candidate.cause}{restarts}")
        if isinstance(verdict, Evict):
            why = verdict.explained(why)
        elif pod.uid not in {each.pod.uid for each in selection.candidates}:
            why = Hold(Reason.IN_PROGRESS, "a rollout replaces every pod")
        return PodAction(pod.name, has, verdict.verb, *why, _requests(verdict.after))
    if verdict:
        return PodAction(pod.name, has, "wait", *verdict)
    hold = left_alone(selection.context.workload) or _why_kept(pod, selection)
    return PodAction(pod.name, has, "keep", *hold)


def _why_kept(pod: Pod, selection: Selection) -> Hold:
    """A plan has nothing to say of a pod that is no candidate."""
    vpa, flags, sizer = (
        selection.context.vpa,
        selection.context.flags,
        selection.context.workload.sizer,
    )
    if pod.deleting:
        return Hold(Reason.IN_PROGRESS, "it is on its way out")
    if vpa.mode is Mode.OFF:
        return Hold(Reason.UPDATE_MODE, "in mode Off the advice is only shown")
    if not pod.live:
        return Hold(Reason.NOT_READY, "it is on no node yet")
    if not vpa.status.advice:
        return Hold(Reason.NO_RECOMMENDATION, "there is no advice yet")
    if pod.uid in selection.unsettled:
        return selection.unsettled[pod.uid]
    if sizer.keeps_boost(pod):
        return boost_hold(flags.feature_gates.cpu_startup_boost)
    sizing, priority = sizer.assess(pod)
    if priority.changes:
        age = span(flags.in_recommendation_bounds_eviction_lifetime_threshold)
        return Hold(
            Reason.UP_TO_DATE,
            f"within the bounds and {priority.diff:.0%} off the target; "
            f"an update takes {flags.pod_update_threshold:.0%} and an age of {age}",
        )
    if sizing.held:
        return Hold(sizing.held[0].reason, sizing.held[0].message)
    return Hold(Reason.UP_TO_DATE, "it has the advised requests")


def _requests(spec: PodSpec) -> dict[str, Amounts]:
    return {each.name: amounts(each.resources.requests) for each in spec.lasting}
