"""One workload on its way to where it ends, with its controller and its nodes played by us.

Every change is taken to go well and to be over at once. That is all it takes to leave pacing out:
the rules then find no pod down, no replacement awaited and no probation open.
"""

from dataclasses import dataclass, field, replace

from msgspec import structs

from admission.pods import size_new_pod
from kubectl_vpa.cluster.next_pod import next_pod, replacement_of
from kubectl_vpa.cluster.programs import StandIns
from kubectl_vpa.plan.caches import suppose
from updater.plan.actions import Action, Resize
from updater.plan.candidates import Selection, select
from updater.progress.probation.sizes import is_risky, is_unproven, sizes_of
from updater.progress.review import review
from updater.progress.state import IN_FLIGHT_PASSES, PendingRollout, UpdateState
from updater.record.store import StateStore
from updater.snapshot.cluster import ClusterSnapshot
from updater.snapshot.grouping import VpaPods
from updater.snapshot.workload import WorkloadSnapshot
from vpa.kube import kinds
from vpa.kube.cluster import Cluster, Scope
from vpa.model.comparison import limits_of, requests_of
from vpa.model.guards.floors import PROBATION
from vpa.model.pod import RESIZED_ANNOTATION, UPDATES_ANNOTATION, Pod, PodSpec, ResizeState
from vpa.model.reasons import Hold
from vpa.model.sizing import Sizing
from vpa.runtime.common_flags import CommonFlags


@dataclass(slots=True)
class Fate:
    """What becomes of one pod, or of the pods that take its place."""

    before: Pod
    pod: Pod
    actions: list[Action] = field(default_factory=list)
    # How many of them wait, and for what.
    later: int = 0
    waits_for: str = ""

    def repeats(self, action: Action) -> bool:
        return any(_aim(each) == _aim(action) for each in self.actions)


class Course:
    def __init__(self, group: VpaPods, acting: StandIns, cluster: Cluster) -> None:
        self.acting, self._group, self._cluster = acting, group, cluster
        # By name, which a pod's replacement keeps here.
        self.fates = {pod.name: Fate(pod, pod) for pod in group.pods if not pod.deleting}
        # What the latest look came to, and by pod name why each candidate was not acted on.
        self.selection: Selection
        self.holds: dict[str, Hold] = {}
        self.probation = False
        self._leaving = [pod for pod in group.pods if pod.deleting]
        self._reviewed: tuple[UpdateState, WorkloadSnapshot] | None = None
        self._new_pods: dict[object, PodSpec] = {}

    async def look(self, cluster: ClusterSnapshot) -> None:
        """The first steps of a pass."""
        if self._reviewed is None:
            workload = await self._observe(cluster)
            stored = StateStore(self._cluster, self.acting.observer.records).of(workload)
            state = review(stored, workload)
            if state.rollout and not state.rollout.failure:
                self._finish(state.rollout, workload)
                state = self._with_changes_over(structs.replace(state, rollout=None))
                state = self._reviewed_again(state, workload)
            elif state.pending or state.resizes.under_way or state.probation.watches:
                state = self._reviewed_again(self._with_changes_over(state), workload)
        else:
            state = self._reviewed_again(*self._reviewed)
        # The webhook knows of floors only by the record.
        record, vpa = self.acting.observer.view.record(self._group.vpa), self._group.vpa
        if record.bounds != state.bounds:
            named = structs.replace(record, namespace=vpa.namespace, name=vpa.name)
            suppose(self._cluster, kinds.STATE, structs.replace(named, bounds=state.bounds))
        workload = await self._observe(cluster)
        self._reviewed, self.selection = (state, workload), select(workload, state)
        self._new_pods.clear()

    def _reviewed_again(self, state: UpdateState, earlier: WorkloadSnapshot) -> UpdateState:
        """A pod that has been seen at its size is not put on probation."""
        workload = replace(earlier, pods=self._pods())
        learned = structs.replace(state.probation, seen={pod.uid: pod for pod in workload.pods})
        return review(structs.replace(state, probation=learned), workload)

    def _pods(self) -> list[Pod]:
        return [*(fate.pod for fate in self.fates.values()), *self._leaving]

    def carry_out(self, action: Action, node: str, waits_for: str) -> Pod:
        """Gives the pod as it is afterwards. A replacement runs on the `node`."""
        pod, workload = action.pod, self.selection.context.workload
        fate = self.fates[pod.name]
        fate.actions.append(action)
        if waits_for:
            fate.later, fate.waits_for = fate.later + 1, fate.waits_for or waits_for
        self.probation = self.probation or self._is_on_probation(action, workload)
        if isinstance(action, Resize):
            notes = {**pod.annotations, **action.patch.annotations, RESIZED_ANNOTATION: "true"}
            ended = tuple(f"/{name}" for name in action.candidate.unboosts)
            notes = {key: text for key, text in notes.items() if not key.endswith(ended)}
            fate.pod = structs.replace(_resized(pod, action.after), annotations=notes)
        else:
            fate.pod = self._replacement(pod, node)
        return fate.pod

    def _is_on_probation(self, action: Action, workload: WorkloadSnapshot) -> bool:
        if PROBATION in workload.cluster.flags.disable_guards or action.candidate.undoes_our_own:
            return False
        old, new = sizes_of(action.pod.spec, workload), sizes_of(action.after, workload)
        proven = self.selection.context.state.probation.proven
        return is_risky(new, old) and is_unproven(new, old, proven)

    async def _observe(self, cluster: ClusterSnapshot) -> WorkloadSnapshot:
        group = replace(self._group, pods=self._pods())
        if group.replicas:
            others = (pod for pod in group.replicas if pod.name not in self.fates)
            group.replicas = [*group.pods, *(pod for pod in others if not pod.deleting)]
        workload = await self.acting.observer.workload(group, cluster)
        if not workload.unconfirmed:
            return workload
        done = {fate.pod.uid for fate in self.fates.values() if fate.actions}
        doubts = {uid: each for uid, each in workload.unconfirmed.items() if uid not in done}
        return replace(workload, unconfirmed=doubts)

    def _with_changes_over(self, state: UpdateState) -> UpdateState:
        """Those that the real updater has under way. What is stuck stays so."""
        by_uid = {fate.pod.uid: fate for fate in self.fates.values()}
        leaving, stuck = {pod.uid: pod for pod in self._leaving}, []
        for each in state.pending:
            new = by_uid.get(each.replacement)
            if not each.uid or each.age >= IN_FLIGHT_PASSES or state.back_off:
                stuck.append(each)
            elif new and not new.pod.unschedulable:
                new.pod = self._started(new.pod, new.pod.node)
            elif not each.replacement and (old := leaving.pop(each.uid, None)):
                self.fates[old.name] = Fate(old, self._replacement(old, old.node))
            else:
                stuck.append(each)
        self._leaving, under_way = list(leaving.values()), dict(state.resizes.under_way)
        for uid, resize in state.resizes.under_way.items():
            fate, young = by_uid.get(uid), resize.age < IN_FLIGHT_PASSES
            if fate and young and fate.pod.resize in (None, ResizeState.IN_PROGRESS):
                fate.pod = _resized(fate.pod, state.resizes.asked(fate.pod))
                fate.pod = self._started(fate.pod, fate.pod.node) if resize.restarts else fate.pod
                del under_way[uid]
        self.probation = bool(state.probation.canaries)
        return structs.replace(
            state,
            pending=tuple(stuck),
            resizes=structs.replace(state.resizes, under_way=under_way),
            probation=structs.replace(state.probation, watches={}),
        )

    def _finish(self, rollout: PendingRollout, workload: WorkloadSnapshot) -> None:
        """As many pods stay as the Deployment wants, all of one ReplicaSet and at the new size."""
        target, deployment, awaited = workload.target, workload.deployment, rollout.awaited
        assert target and deployment
        pods = sorted((f.pod for f in self.fates.values()), key=lambda p: p.owner != awaited.owner)
        self.fates = {}
        for pod in pods[: target.desired]:
            new = _resized(self._replacement(pod, pod.node), awaited.after)
            self.fates[pod.name] = Fate(pod, structs.replace(new, owner=pods[0].owner))
        done = structs.replace(deployment, observed=True, half_rolled=False)
        suppose(self._cluster, kinds.DEPLOYMENT, structs.replace(target, deployment=done))

    def _replacement(self, pod: Pod, node: str) -> Pod:
        if (key := (id(pod.spec), pod.owner, id(pod.placement), pod.claims)) not in self._new_pods:
            new = replacement_of(pod, self.acting.view)
            self._new_pods[key] = admitted(new, self.acting, self._cluster).after
        now = self._cluster.clock.now()
        # Its template gives it the annotations that the rules ask about.
        notes = {k: v for k, v in pod.annotations.items() if not k.startswith(("vpa", "snug.vpa/"))}
        return structs.replace(
            self._started(_resized(pod, self._new_pods[key]), node),
            uid=f"{pod.uid}+",
            annotations=notes | {UPDATES_ANNOTATION: ""},
            created_at=now,
            started_at=now,
            deleting=False,
            statuses=(),
        )

    def _started(self, pod: Pod, node: str) -> Pod:
        return structs.replace(
            pod,
            node=node or "a new node",
            phase="Running",
            ready_since=pod.ready_since or self._cluster.clock.now(),
            unschedulable=False,
        )


def size_of_next_pod(group: VpaPods, acting: StandIns, cluster: Cluster) -> Sizing | None:
    pod = next_pod(group.vpa, group.pods, acting.view)
    return admitted(pod, acting, cluster) if pod else None


def admitted(pod: Pod, acting: StandIns, cluster: Cluster) -> Sizing:
    """As the webhook sizes it, but for a startup boost, which is taken back again."""
    flags, sized = acting.admitting, None
    if flags.feature_gates.cpu_startup_boost:
        flags = replace(flags, feature_gates=replace(flags.feature_gates, cpu_startup_boost=False))
    if is_served(pod.namespace, flags):
        now = cluster.clock.now()
        sized = size_new_pod(pod, flags, acting.view, acting.policies.settings_of, now=now)
    return sized[1] if sized else Sizing(pod.spec)


def is_served(namespace: str, flags: CommonFlags) -> bool:
    return namespace in Scope(flags.vpa_object_namespace, flags.ignored_vpa_object_namespaces)


def _resized(pod: Pod, size: PodSpec) -> Pod:
    return structs.replace(pod, spec=size, actual=size, resize=None)


def _aim(action: Action) -> object:
    return action.verb, requests_of(action.after), limits_of(action.after)
