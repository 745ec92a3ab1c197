"""The updater's plan for one VPA, as an updater that has just started would make it."""

from typing import NamedTuple

from kubectl_vpa.cluster.programs import ROLLOUTS_ASSUMED, Programs
from kubectl_vpa.explain.document import Amounts, PodAction, Safety, amounts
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
from updater.status.node_classes import ClassHolds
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
    # The VPA itself comes last, after any classes of nodes.
    groups = [each for each in await observer.pods_by_vpa() if each.vpa.real.name == name][::-1]
    notes = []

    async def selected(pods_on_nodes: list[Pod]) -> list[Selection]:
        snapshot, states = (
            await observer.cluster(pods_on_nodes),
            StateStore(cluster, observer.records),
        )
        workloads = [await observer.workload(group, snapshot) for group in groups]
        return [select(each, review(states.of(each), each)) for each in workloads]

    selections = await selected(list(observer.pods))
    # Only if room matters, since all pods of a large cluster take long to read.
    if any(
        s.candidates or s.context.state.busy or s.context.workload.size_hold for s in selections
    ):
        selections = await selected(await programs.pods_on_nodes(observer))
    contexts = [each.context for each in selections]
    budgets = Budgets.left_by(
        [(each.vpa, each.state) for each in contexts],
        contexts[0].flags.max_pods_in_flight.of(len(contexts[0].workload.all_pods)),
        can_add_node=any(map(queue.lacks_a_node, selections)) and await observer.can_add_node(),
    )
    if any(questions(each.state.probation, each.workload) for each in contexts):
        notes.append("Prometheus was not asked how the watched pods fare; the updater asks it.")
    shown, class_holds, kinds = [], ClassHolds(), set[type]()
    for selection in selections:
        made = plan(selection, budgets)
        budgets, kinds = made.after.budgets, kinds | set(map(type, made.actions))
        verdicts: dict[str, Action | Hold] = {
            **made.holds,
            **{pod.uid: action for action in made.actions for pod in action.pods},
        }
        pods = selection.context.workload.pods
        shown += [_shown(pod, verdicts.get(pod.uid), selection) for pod in pods]
        summary = class_holds.note(made.after, summarize(selection, made))
    if Rollout in kinds:
        notes.insert(0, ROLLOUTS_ASSUMED)
    elif kinds:
        notes.insert(0, "No PodDisruptionBudget was asked; one may still hold a pod back.")
    return NextPass(sorted(shown, key=lambda pod: pod.name), summary, notes, safety_of(contexts))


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
