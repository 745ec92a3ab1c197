"""Reads the cluster, supposes what was asked, and has the programs' own code work out the rest."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from kubectl_vpa.cluster.budgets import DISRUPTION_BUDGET, decode_spent_budget
from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.cluster.installation import Installation, find_installation
from kubectl_vpa.cluster.names import autoscaler_named, names
from kubectl_vpa.cluster.programs import Programs, StandIns
from kubectl_vpa.plan.caches import suppose
from kubectl_vpa.plan.course import Course, size_of_next_pod
from kubectl_vpa.plan.document import FleetPlan
from kubectl_vpa.plan.hypothesis import (
    Hypothesis,
    carry_out,
    lift_stops,
    policy_writes,
    settings_if_valid,
)
from kubectl_vpa.plan.outcome import Subject, totals, workload_plan
from kubectl_vpa.plan.rehearsal import Rehearsal
from updater.snapshot.grouping import PodsByVpa, VpaPods
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.wire.pod import decode_pod
from vpa.kube.wire.policy import decode_namespace
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.ownership import autoscalers_of, serves
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason
from vpa.model.selector import Selector
from vpa.model.settings import Settings

VERSION = 1


async def make_plan(
    cluster: Cluster, hypothesis: Hypothesis, selector: Selector, name: str | None
) -> FleetPlan:
    """`name` is a workload's or a VPA's."""
    await fill(cluster)
    if name and not hypothesis.policies:
        autoscaler_named(cluster, name)  # Before all else is read.
    planning = _Planning(cluster, hypothesis, await find_installation(cluster.client))
    return await planning.run(selector, name)


class _Planning:
    def __init__(self, cluster: Cluster, hypothesis: Hypothesis, found: Installation) -> None:
        self._cluster, self._hypothesis, self._found = cluster, hypothesis, found
        self._programs = Programs(cluster, found)
        self._acting: dict[str, StandIns] = {}
        self._notes: list[str] = []

    async def run(self, selector: Selector, name: str | None) -> FleetPlan:
        cluster, programs, hypothesis = self._cluster, self._programs, self._hypothesis
        for namespace in self._namespaces():
            self._acting[namespace] = await programs.stand_ins(namespace)
        spent = cluster.watch(
            DISRUPTION_BUDGET, decode_spent_budget, index=lambda b: b.namespace, needed_for="plan"
        )
        # A CronJob may have no other pod whose labels could be selected.
        ended = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
        finished = cluster.watch(kinds.POD, decode_pod, fields=ended) if str(selector) else ()
        await programs.fill()
        # All stand-ins see the same objects.
        seeing = next(iter(self._acting.values()))
        pods = list(seeing.observer.pods)

        groups = seeing.observer.by_node_class(_with_pods(cluster.autoscalers, pods, cluster))
        # Where a VPA's pods are in classes of nodes, only those that have some are worth a line.
        subjects = [self._subject(each) for each in groups if each.pods or not each.replicas]
        if hypothesis.policies:
            await self._read_own_namespace(seeing)
            subjects = self._apply_policies(subjects, seeing, pods)
        subjects = self._chosen(subjects, selector, name, [*pods, *finished])
        unlifted = [self._switch_on(each) for each in subjects]
        lift_stops(cluster, seeing.observer.view.overrides)

        courses = self._courses(subjects, pods)
        advised = any(each.group.vpa.status.advice for each in subjects)
        if advised and any(seeing.view.nodes()):
            pods = await programs.pods_on_nodes(seeing.observer)
        rehearsal = Rehearsal(cluster, pods)
        await rehearsal.play(courses)
        plans = [
            workload_plan(
                subject,
                course,
                size_of_next_pod(subject.group, subject.acting, cluster),
                settings,
                spent.where(subject.group.vpa.namespace),
            )
            for subject, course, settings in zip(subjects, courses, unlifted, strict=True)
        ]
        return FleetPlan(
            VERSION,
            cluster.scope.namespace,
            [each.name for each in hypothesis.policies],
            sorted(plans, key=lambda each: (each.namespace, each.workload, each.autoscaler)),
            totals(plans, courses),
            self._notes + rehearsal.notes + programs.notes,
        )

    def _namespaces(self) -> list[str]:
        cluster = self._cluster
        found = {each.namespace for each in cluster.autoscalers}
        for cache in cluster.workloads.values() if self._hypothesis.policies else ():
            found |= {each.namespace for each in cache}
        return sorted(found) or [cluster.scope.namespace]

    def _subject(self, group: VpaPods, write: str = "") -> Subject:
        acting = self._acting[group.vpa.namespace]
        settings = settings_if_valid(group.vpa.real, acting.observer.policies)
        new_pod = size_of_next_pod(group, acting, self._cluster)
        return Subject(group, acting, settings, new_pod.after if new_pod else None, write)

    async def _read_own_namespace(self, seeing: StandIns) -> None:
        """The role `view` lets a person get it, though not list all."""
        cluster = self._cluster
        if seeing.observer.policies.namespaces.available:
            return
        try:
            own = await cluster.client.get(kinds.NAMESPACE.path(name=cluster.scope.namespace))
        except ApiError as error:
            if not error.denied:
                raise
            self._notes.append("A namespaceSelector is given no label but the namespace's name.")
        else:
            suppose(cluster, kinds.NAMESPACE, decode_namespace(own))

    def _apply_policies(
        self, subjects: list[Subject], seeing: StandIns, pods: list[Pod]
    ) -> list[Subject]:
        """Gives those that the policies select, or did in the versions that they replace."""
        cluster, policies = self._cluster, seeing.observer.policies
        given = {each.name for each in self._hypothesis.policies}

        def is_selected(vpa: Autoscaler) -> bool:
            return any(each.name in given for each in policies.selecting(vpa.target))

        def is_served(namespace: str) -> bool:
            default = Autoscaler(namespace, "")
            found = [
                e for e in self._found.recommenders if serves(e.flags.recommender_name, default)
            ]
            return not found or any(namespace in each.scope for each in found)

        affected = {each.group.vpa.uid for each in subjects if is_selected(each.group.vpa)}
        for policy in self._hypothesis.policies:
            # Applying it again keeps its UID, by which its VPAs name their owner.
            stored = policies.cache.get("", policy.name) or policy
            suppose(cluster, kinds.POLICY, structs.replace(policy, uid=stored.uid))
        affected |= {each.group.vpa.uid for each in subjects if is_selected(each.group.vpa)}
        found = {each.group.vpa.uid: each for each in subjects if each.group.vpa.uid in affected}
        writes = policy_writes(cluster, policies, is_served)
        created = [vpa for write, vpa in writes if write == "create" and is_selected(vpa)]
        for write, vpa in writes:
            carry_out(cluster, write, vpa)
            if vpa.uid in found:
                found[vpa.uid].write = write
        if namespace := cluster.scope.namespace:
            self._notes.append(f"A policy may reach beyond namespace {namespace}; -A shows all.")
        new = [self._subject(group, "create") for group in _with_pods(created, pods, cluster)]
        return [*found.values(), *new]

    def _chosen(
        self, subjects: list[Subject], selector: Selector, name: str | None, pods: list[Pod]
    ) -> list[Subject]:
        cluster = self._cluster
        if name:
            # A VPA that a policy deletes is in no cache any more.
            gone = [each for each in subjects if each.write == "delete"]
            gone = [e for e in gone if (ref := e.group.vpa.target) and names(name, ref)]
            uid = gone[0].group.vpa.uid if gone else autoscaler_named(cluster, name).uid
            subjects = [each for each in subjects if each.group.vpa.real.uid == uid]
        if not selector.requirements:
            return subjects
        every = {
            g.vpa.uid: g for g in _with_pods((s.group.vpa.real for s in subjects), pods, cluster)
        }

        def labels(subject: Subject, group: VpaPods) -> dict[str, str]:
            newest = sorted(group.pods or subject.group.pods, key=lambda pod: pod.created_at)[-1:]
            workload = group.vpa.target and cluster.workload(group.vpa.target)
            return {k: v for each in (*newest, workload) if each for k, v in each.labels.items()}

        return [s for s in subjects if selector.matches(labels(s, every[s.group.vpa.real.uid]))]

    def _switch_on(self, subject: Subject) -> Settings | None:
        """Gives the settings that it would have, with nothing lifted."""
        hypothesis, observer, today = (
            self._hypothesis,
            subject.acting.observer,
            subject.group.vpa.real,
        )
        if (vpa := self._cluster.autoscalers.get(today.namespace, today.name)) is None:
            return subject.settings
        settings = settings_if_valid(hypothesis.with_settings(vpa), observer.policies)
        subject.lifted += hypothesis.lifts(settings) if settings else ()
        if subject.acting.updating.dry_run:
            subject.lifted.append(Hold(Reason.DRY_RUN, "the updater runs with --dry-run"))
        if (stop := observer.view.override(vpa)) and not stop.reverts:
            message = f"{stop.subject} is stopped until `{stop.resume_command}`"
            subject.lifted.append(Hold(Reason.STOPPED, message))
        suppose(self._cluster, kinds.VPA, hypothesis.switched_on(vpa))
        return settings

    def _courses(self, subjects: list[Subject], pods: list[Pod]) -> list[Course]:
        """A VPA that is switched on may take pods from a younger one."""
        grouping = PodsByVpa(self._cluster, self._cluster.autoscalers)
        grouping.add(pods)
        observer, courses = next(iter(self._acting.values())).observer, []
        by_uid = {each.vpa.uid: each for each in observer.by_node_class(grouping.by_uid.values())}
        for each in subjects:
            group = by_uid.get(each.group.vpa.uid)
            whole = by_uid.get(each.group.vpa.real.uid)
            if each.group.replicas and whole and not whole.replicas:  # It would lose its classes.
                group = replace(each.group, vpa=whole.vpa)
            if group is None:
                group = replace(each.group, vpa=structs.replace(each.group.vpa, mode=Mode.OFF))
            courses.append(Course(group, each.acting, self._cluster))
        return courses


def _with_pods(vpas: Iterable[Autoscaler], pods: list[Pod], cluster: Cluster) -> list[VpaPods]:
    """Also with those that another VPA sizes."""
    groups = {vpa.uid: VpaPods(vpa) for vpa in vpas}
    for pod in pods:
        for vpa in autoscalers_of(pod.owner, pod.labels, cluster):
            if vpa.uid in groups:
                groups[vpa.uid].pods.append(pod)
    return list(groups.values())
