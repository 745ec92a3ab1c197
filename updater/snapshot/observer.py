"""From the caches and the API server to snapshots."""

from collections.abc import Iterable
from functools import partial

from updater.flags import Flags
from updater.snapshot.cluster import ClusterSnapshot
from updater.snapshot.cluster_autoscaler import can_add_a_node
from updater.snapshot.grouping import PodsByVpa, VpaPods
from updater.snapshot.nodes import Nodes
from updater.snapshot.sizer import Sizer
from updater.snapshot.surge import SurgeObserver
from updater.snapshot.webhook import WebhookStatus
from updater.snapshot.workload import WorkloadSnapshot, template_of
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.policies import Policies
from vpa.kube.wire.pod import decode_pod
from vpa.kube.wire.state import decode_state
from vpa.model import node_class
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.guards import size_hold
from vpa.model.ownership import template_revision
from vpa.model.pin import InEffect, in_effect, running_size
from vpa.model.pod import Pod
from vpa.model.policy import InvalidSettings
from vpa.model.reasons import Hold, Reason
from vpa.model.reference import Ref
from vpa.model.settings import Settings
from vpa.model.unconfirmed import UnconfirmedLimits
from vpa.model.workload import REPORT_FAILURES, Workload, has_current_size
from vpa.runtime.workers import in_slices

_GROUPED_A_SLICE = 5000
_SIZED_A_SLICE = 250
_NO_TEMPLATE = Hold(
    Reason.INVALID_SETTINGS, "its pods' template cannot be read, so a revert needs `--to`"
)


class Observer:
    """Holds the updater's caches. It only reads, so `vpa explain` uses it too."""

    def __init__(self, flags: Flags, cluster: Cluster) -> None:
        self._flags, self._cluster = flags, cluster
        unfinished = "status.phase!=Succeeded,status.phase!=Failed"
        self.pods = cluster.watch(kinds.POD, decode_pod, fields=unfinished)
        need, group = "remembering rollouts and back-offs across a restart", kinds.STATE.group
        self.records = cluster.watch(kinds.STATE, decode_state, needed_for=need, when=group)
        disabled, largest = flags.disable_guards, flags.largest_node
        self.policies = policies = Policies(cluster, flags.settings)
        self.view = CachedClusterView(cluster, disabled, largest, policies, states=self.records)
        self.unconfirmed = UnconfirmedLimits(writes_annotation=True)
        self.pods.listen(self.unconfirmed.follow)
        # The controllers that cannot create pods, each with its owner.
        self._failing: dict[Ref, Ref | None] = {}
        for kind in REPORT_FAILURES:
            cluster.workloads[kind].listen(self._on_controller)
            for each in cluster.workloads[kind]:  # The command line has read them by now.
                self._on_controller(None, each)
        self._webhook = WebhookStatus(flags, cluster)
        self._surge = SurgeObserver(cluster, self.view, self.records)

    async def pods_by_vpa(self) -> list[VpaPods]:
        grouping = PodsByVpa(self._cluster, self._cluster.autoscalers)
        async for some in in_slices(self.pods, _GROUPED_A_SLICE):
            grouping.add(some)
        return self.by_node_class(grouping.by_uid.values())

    def by_node_class(self, groups: Iterable[VpaPods]) -> list[VpaPods]:
        """With each class of nodes as a group of its own, after that of its VPA."""
        recorded, found = node_class.by_vpa(self.records), []
        for group in groups:
            vpa = group.vpa
            classes, label = recorded.get((vpa.namespace, vpa.name), []), ""
            if classes:
                settings, problem = self._settings(group)
                label = (
                    node_class.last_label(classes)
                    if problem
                    else node_class.label_for(vpa, settings)
                )
            if label:
                parts = node_class.split(vpa, label, group.pods, self.view.node, classes)
                found += [VpaPods(each, pods, group.rival, group.pods) for each, pods in parts]
            else:
                found.append(group)
        return found

    async def cluster(self, pods_on_nodes: Iterable[Pod]) -> ClusterSnapshot:
        clock, nodes = self._cluster.clock, Nodes(self.view, pods_on_nodes)
        webhook = await self._webhook.health()
        await self.view.resize_discovery.refresh()
        now, monotonic = clock.now(), clock.monotonic()
        return ClusterSnapshot(self._flags, now, monotonic, self.view, nodes, webhook)

    async def workload(self, group: VpaPods, cluster: ClusterSnapshot) -> WorkloadSnapshot:
        vpa, pods, (settings, problem) = group.vpa, group.pods, self._settings(group)
        sizer, owners = Sizer(InEffect(vpa, settings), cluster), {pod.owner for pod in pods}
        if (override := self.view.override(vpa)) or settings.opt_out:
            template, running = template_of(vpa, pods, sizer), running_size(vpa, self.view.record)
            effect_for = partial(in_effect, vpa, settings, override, running=running)
            sizer = Sizer(effect := effect_for(template), cluster, effect_for)
            if override and override.reverts:
                vpa, settings = effect.vpa, effect.settings
                problem = _NO_TEMPLATE if pods and not vpa.status.advice else None
            elif settings.opt_out:
                vpa = effect.vpa
        if vpa.mode is not Mode.OFF and not (problem or settings.paused):
            await self._refresh_scales(owners, pods, sizer)
        holds = size_hold.NAME not in self._flags.disable_guards
        return WorkloadSnapshot(
            cluster,
            vpa,
            group.vpa.real,
            pods,
            settings,
            sizer,
            quotas=self.view.quotas(vpa.namespace),
            revision=template_revision(vpa, owners, self._cluster),
            failing_controller=self._failing_controller(vpa, owners, sizer),
            size_hold=size_hold.published(vpa, self.view, now=cluster.now) if holds else None,
            unconfirmed={pod.uid: found for pod in pods if (found := self.unconfirmed.of(pod))},
            problem=problem,
            rival=group.rival,
            override=override,
            replicas=group.replicas,
            surge=await self._surge.support(settings, pods),
        )

    async def can_add_node(self) -> bool:
        client, where = self._cluster.client, self._flags.cluster_autoscaler_namespace
        return "room" not in self._flags.disable_guards and await can_add_a_node(client, where)

    async def _refresh_scales(self, owners: set[Ref | None], pods: list[Pod], sizer: Sizer) -> None:
        """A custom kind's size is not watched, and an old reading could let too many pods go."""
        custom, behind = {owner for owner in owners if owner and not owner.built_in}, set()
        async for some in in_slices(pods if custom else (), _SIZED_A_SLICE):
            behind |= {pod.owner for pod in some if sizer.assess(pod).priority.changes}
        if outdated := custom & behind:
            await self._cluster.scales.refresh(outdated, force=True)

    def _failing_controller(
        self, vpa: Autoscaler, owners: set[Ref | None], sizer: Sizer
    ) -> Workload | None:
        # A new ReplicaSet may have no pod to lead us to it.
        refs = owners | {ref for ref, owner in self._failing.items() if vpa.target in (ref, owner)}
        target = sizer.controller(vpa.target)
        found = (each for ref in refs if (each := sizer.controller(ref)) and each.failure)
        return min(
            (e for e in found if has_current_size(e, target)), key=lambda e: e.name, default=None
        )

    def _on_controller(self, old: Workload | None, new: Workload | None) -> None:
        if new and new.failure:
            self._failing[new.ref] = new.owner
        elif old:
            self._failing.pop(old.ref, None)

    def _settings(self, group: VpaPods) -> tuple[Settings, Hold | None]:
        vpa, defaults = group.vpa.real, self._flags.settings
        if group.pods and vpa.target and self.policies.lacks_labels(vpa.target):
            message = "its target is missing, so there is no telling which policies apply"
            return defaults, Hold(Reason.IN_PROGRESS, message)
        try:
            settings = self.policies.settings_of(vpa)
        except InvalidSettings as error:
            message = f"nothing is sized until this is mended: {error}"
            return error.fallback, Hold(Reason.INVALID_SETTINGS, message)
        return settings, Hold(Reason.INVALID_SETTINGS, vpa.problem) if vpa.problem else None
