"""Sizing pods as the installed webhook and updater would, if the report's VPAs were switched on."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass

from msgspec import structs

from updater.flags import Flags
from updater.snapshot.cluster import ClusterSnapshot, WebhookHealth
from updater.snapshot.nodes import Nodes
from updater.snapshot.sizer import Sizer
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import NODE_GUARDS, CachedClusterView
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.guards import SizingRequest, restrictions_for
from vpa.model.guards.floors import MAX_DECREASE, PROBATION
from vpa.model.guards.kueue import booking_of
from vpa.model.guards.ledger import Ledger
from vpa.model.ownership import owner_chain
from vpa.model.pin import InEffect
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.resources import MEMORY, rounded_up
from vpa.model.settings import Settings
from vpa.model.sizing import Restriction, Sizing
from vpa.model.state import StateRecord
from vpa.model.workload import Workload

# These fit a pod to the room that the cluster has today. A patch is applied some other day, and
# the node estimate asks how much room a pod takes, not how much there is.
_ROOM_GUARDS = frozenset({"quota", "size-hold", *NODE_GUARDS})


def switched_on(vpa: Autoscaler) -> Autoscaler:
    """In the mode that `vpa plan` takes for `Off`."""
    return structs.replace(vpa, mode=Mode.IN_PLACE_OR_RECREATE) if vpa.mode is Mode.OFF else vpa


@dataclass(frozen=True, slots=True)
class _Directory:
    """The cluster, with these VPAs in place of those that it has."""

    cluster: Cluster
    acting: Mapping[Ref, InEffect]

    def workload(self, ref: Ref) -> Workload | None:
        return self.cluster.workload(ref)

    def autoscalers_for(self, target: Ref) -> list[Autoscaler]:
        own = self.acting.get(target)
        return [own.vpa] if own else self.cluster.autoscalers_for(target)

    def custom_targets(self, namespace: str) -> Iterable[Ref]:
        return self.cluster.custom_targets(namespace)


class _View(CachedClusterView):
    """The caches as they would be by then. They themselves stay as they are."""

    def __init__(self, cluster: Cluster, flags: Flags, policies: Policies) -> None:
        super().__init__(cluster, flags.disable_guards, flags.largest_node, policies)
        self.acting: dict[Ref, InEffect] = {}
        self._policies, self._shares = policies, dict[str, Ledger]()
        self._record: StateRecord | None = None

    def of(self, vpa: Autoscaler, peaks: Mapping[str, float], without: Sequence[str]) -> "_View":
        """For one VPA, whose record has at least these memory peaks, and not some floors."""
        view, stored = copy(self), self.record(vpa)
        known = dict(stored.memory_peaks)
        for name, used in peaks.items():
            peak = rounded_up(MEMORY, used)
            known[name] = max(peak, known.get(name, peak))
        floors = tuple(each for each in stored.bounds.floors if each.guard not in without)
        bounds = structs.replace(stored.bounds, floors=floors)
        view._record = structs.replace(stored, memory_peaks=known, bounds=bounds)
        return view

    def record(self, vpa: Autoscaler) -> StateRecord:
        return self._record or super().record(vpa)

    def ledger(self, namespace: str) -> Ledger:
        """A VPA that is `Off` neither frees any of a quota nor claims a share of it."""
        if namespace not in self._shares:
            cluster = self.directory
            ledger = self._shares[namespace] = Ledger(
                _Directory(cluster, self.acting),
                self.limit_range(namespace),
                lambda ref: bool(self.horizontal_autoscalers(ref)),
                self._settings_of,
                cluster.clock.now,
            )
            for workloads in cluster.workloads.values():
                for each in workloads.where(namespace):
                    ledger.follow(None, each)
        return self._shares[namespace]

    def _settings_of(self, vpa: Autoscaler) -> Settings:
        own = self.acting.get(vpa.target) if vpa.target else None
        return own.settings if own else self._policies.settings_of(vpa)


class PodSizer:
    """One updater and its webhook, which size by the same function. Peaks are by container."""

    def __init__(self, cluster: Cluster, flags: Flags, policies: Policies) -> None:
        """Adds caches, which have yet to be filled."""
        self.flags = flags
        self.view = _View(cluster, flags, policies)
        self._nodes = Nodes(self.view, ())

    def switch_on(self, target: Ref, vpa: Autoscaler, settings: Settings) -> None:
        """Before any pod is sized, since the workloads of a namespace share its quotas."""
        self.view.acting[target] = InEffect(switched_on(vpa), settings)

    def for_running_pods(
        self, vpa: Autoscaler, settings: Settings, peaks: Mapping[str, float], *, now: float
    ) -> Sizer:
        """With no recorded step or probation, so that each step starts from the pod's own size."""
        view = self.view.of(vpa, peaks, (PROBATION, MAX_DECREASE))
        cluster = ClusterSnapshot(self.flags, now, 0, view, self._nodes, WebhookHealth())
        return Sizer(InEffect(switched_on(vpa), settings), cluster)

    def lasting(
        self,
        vpa: Autoscaler,
        settings: Settings,
        pod: Pod,
        peaks: Mapping[str, float],
        more: Sequence[Restriction] = (),
        *,
        now: float,
    ) -> Sizing:
        """A new pod, with no startup boost and without the guards that look for room."""
        view = self.view.of(vpa, peaks, (PROBATION,))
        chain = owner_chain(pod.owner, view.directory)
        booking = booking_of(pod.labels, pod.gates, chain, view.directory)
        request = SizingRequest(
            switched_on(vpa), settings, pod.spec, pod.placement, chain, view, now, booking=booking
        )
        disabled = self.flags.disable_guards | _ROOM_GUARDS
        return request.size([*restrictions_for(request, disabled), *more])
