"""The updater's passes over all workloads, played in memory until nothing moves."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from kubectl_vpa.cluster.programs import ROLLOUTS_ASSUMED, StandIns
from kubectl_vpa.output.terminal import span
from kubectl_vpa.plan.caches import suppose
from kubectl_vpa.plan.course import Course, is_served
from updater.plan import queue, surge
from updater.plan.actions import Action, Candidate, Evict, Resize, Rollout
from updater.plan.budgets import Budgets
from updater.plan.guards import budgets as scheduled_budgets
from updater.plan.rules import decide
from updater.snapshot.cluster import ClusterSnapshot, WebhookHealth
from updater.snapshot.nodes import Nodes
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.model.budgets import parse_budgets
from vpa.model.footprint import footprint, size_of
from vpa.model.node import Size
from vpa.model.pod import Pod
from vpa.model.quota import Allowance
from vpa.model.reasons import Hold, Reason
from vpa.runtime.backlog import Backlog

_MOST_PASSES = 100
_WINDOW = "disruption-budgets allows no update at this hour"
# Other workloads may yet make room.
_FOR_ROOM = (Reason.NO_ROOM, Reason.QUOTA, Reason.RESIZE_INFEASIBLE)


class Rehearsal:
    def __init__(self, cluster: Cluster, pods_on_nodes: list[Pod]) -> None:
        self.notes: list[str] = []
        self._cluster = cluster
        self._pods = {(pod.namespace, pod.name): pod for pod in pods_on_nodes}
        self._used: defaultdict[str, Size] = defaultdict(Size)
        for pod in pods_on_nodes:
            self._used[pod.node] += size_of(pod.actual)
        self._snapshots: dict[StandIns, ClusterSnapshot] = {}
        self._can_add_node = False
        self._budgets = Budgets()
        # This pass's, each as the pod before and after.
        self._changes: list[tuple[Course, Pod, Pod]] = []
        self._waits_for: dict[Course, str] = {}

    async def play(self, courses: Sequence[Course]) -> None:
        for acting in dict.fromkeys(course.acting for course in courses):
            snapshot = await acting.observer.cluster(())
            if problem := snapshot.webhook.lease_problem or snapshot.webhook.problem:
                self.notes.append(f"The webhook is taken to be working. At the moment: {problem}")
            flags = replace(snapshot.flags, dry_run=False)
            self._snapshots[acting] = replace(snapshot, flags=flags, webhook=WebhookHealth())
            self._can_add_node = self._can_add_node or await acting.observer.can_add_node()
        await self._until_still(courses)
        self._waits_for = {each: why for each in courses if (why := _waits_for(each))}
        await self._until_still(list(self._waits_for))

    async def _until_still(self, due: Sequence[Course]) -> None:
        patient = True
        for _ in range(_MOST_PASSES):
            moved = await self._pass(due, patient=patient)
            due = [each for each in due if each in moved or _lacks_room(each)]
            if not (moved or (due and patient)):
                return
            patient = patient and bool(moved)
        self.notes.append(f"Only the first {_MOST_PASSES} steps of each pod are shown.")

    async def _pass(self, due: Sequence[Course], *, patient: bool) -> set[Course]:
        """While it is `patient`, a resize that its node has no room for waits for other pods."""
        nodes = {acting: Nodes(acting.view, self._pods.values()) for acting in self._snapshots}
        for course in due:
            snapshot = replace(self._snapshots[course.acting], nodes=nodes[course.acting])
            await course.look(_once_over(self._waits_for.get(course, ""), snapshot))
            course.holds = {}
        due = [each for each in due if each.selection.candidates and _is_updated(each)]
        tickets = [queue.ticket(each.selection, Backlog(), Backlog()) for each in due]
        self._budgets, self._changes = Budgets(1, can_add_node=self._can_add_node), []
        for course in (due[n] for n in queue.order(tickets, short=True)):
            for candidate in course.selection.candidates:
                verdict = self._verdict(candidate, course, patient=patient)
                if isinstance(verdict, Hold):
                    course.holds[candidate.pod.name] = verdict
                elif not course.fates[candidate.pod.name].repeats(verdict):
                    for each in _for_each_pod(verdict):
                        self._carry_out(each, course)
                    if _decides_for_the_others(verdict):
                        break
        for change in self._changes:
            self._charge_quotas(*change)
        return {course for course, *_ in self._changes}

    def _verdict(self, candidate: Candidate, course: Course, *, patient: bool) -> Action | Hold:
        """As if it were this pod's turn, with no other pod down."""
        context = structs.replace(course.selection.context, budgets=self._budgets)
        verdict, pod = decide(candidate, context), candidate.pod
        if isinstance(verdict, Action) and context.workload.settings.dry_run:
            return Hold(Reason.DRY_RUN, "the setting dry-run is on")
        node = context.workload.cluster.nodes.by_name.get(pod.node)
        if not (node and isinstance(verdict, Resize)):
            return verdict
        has, gets = size_of(pod.actual), size_of(verdict.after)
        if has.holds(gets) or node.allocatable.holds(self._used[node.name] + gets - has):
            return verdict
        refusal = Hold(Reason.RESIZE_INFEASIBLE, "a pod's node has no room for its resize")
        return refusal if patient else decide(replace(candidate, obstacle=refusal), context)

    def _carry_out(self, action: Action, course: Course) -> None:
        old, workload = action.pod, course.selection.context.workload
        node = workload.cluster.nodes.node_for(old, action.after, self._budgets.of_nodes)
        new = course.carry_out(action, node.name if node else "", self._waits_for.get(course, ""))
        # Room is used up. The budgets that only set the pace are not.
        if isinstance(action, Rollout):
            self.notes += [] if ROLLOUTS_ASSUMED in self.notes else [ROLLOUTS_ASSUMED]
            action = Evict(action.candidate, action.after, action.held)  # Its surge is over too.
        taken = self._budgets.after(action, workload)
        self._budgets = structs.replace(
            self._budgets, of_nodes=taken.of_nodes, of_quotas=taken.of_quotas
        )
        self._used[old.node] -= size_of(old.actual)
        self._used[new.node] += size_of(new.actual)
        self._pods[old.namespace, old.name] = new
        self._changes.append((course, old, new))

    def _charge_quotas(self, course: Course, old: Pod, new: Pod) -> None:
        for quota in course.acting.observer.view.quotas(old.namespace):
            sides = [(s, p.spec) for s, p in ((-1, old), (1, new)) if quota.covers(p.spec)]
            allowances = {
                key: Allowance(was.hard, was.used + sum(s * footprint(p, *key) for s, p in sides))
                for key, was in quota.allowances.items()
            }
            suppose(self._cluster, kinds.QUOTA, structs.replace(quota, allowances=allowances))


def _for_each_pod(action: Action) -> list[Action]:
    return [replace(action, candidate=replace(action.candidate, pod=pod)) for pod in action.pods]


def _decides_for_the_others(action: Action) -> bool:
    """A rollout takes them along, and so does the one that follows a pod on probation."""
    first = isinstance(action, Evict) and action.no_rollout == surge.FIRST_TRY
    return first or isinstance(action, Rollout)


def _is_updated(course: Course) -> bool:
    return is_served(course.selection.context.vpa.namespace, course.acting.updating)


def _lacks_room(course: Course) -> bool:
    capped = any(each.reason is Reason.QUOTA for each in course.selection.held)
    return capped or any(each.reason in _FOR_ROOM for each in course.holds.values())


def _waits_for(course: Course) -> str:
    """What time alone will bring."""
    if _awaits_a_window(course):
        return _WINDOW
    if course.selection.context.timer.next_at == math.inf:
        return ""
    age = span(course.acting.updating.in_recommendation_bounds_eviction_lifetime_threshold)
    return f"a pod within its bounds is updated once it is {age} old"


def _awaits_a_window(course: Course) -> bool:
    held = any(each.reason is Reason.SCHEDULED_BUDGET for each in course.holds.values())
    text = course.selection.context.workload.settings.disruption_budgets
    return held and all(each.schedule or each.allows(1) for each in parse_budgets(text))


def _once_over(wait: str, snapshot: ClusterSnapshot) -> ClusterSnapshot:
    """Moving the clock instead would also end floors and holds that may well be renewed."""
    if not wait:
        return snapshot
    flags = snapshot.flags
    disabled = flags.disable_guards | ({scheduled_budgets.NAME} if wait == _WINDOW else set())
    flags = replace(
        flags, in_recommendation_bounds_eviction_lifetime_threshold=0, disable_guards=disabled
    )
    return replace(snapshot, flags=flags)
