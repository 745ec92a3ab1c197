"""How much may still be disturbed, of one controller's pods and in the whole cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from updater.plan import turns as class_turns
from updater.plan.actions import Action, Resize, Rollout
from updater.progress.answers import is_running
from updater.progress.state import IN_FLIGHT_PASSES, UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Autoscaler
from vpa.model.footprint import Side, footprint, size_of
from vpa.model.node import Size
from vpa.model.pod import Pod
from vpa.model.reference import Ref

_QuotaKey = tuple[str, str, str, Side]


class Replicas(Struct, frozen=True):
    """The live pods of one direct controller. Each ReplicaSet of a Deployment is its own."""

    pods: list[Pod]
    # The size that it is meant to have; 0 if that is unknown, which allows nothing.
    configured: int
    # A DaemonSet's `configured` is its Ready pods, which fall with each eviction. This does not.
    desired: int
    # By UID. Disturbed are those evicted or resized in this pass, or still resizing.
    running: frozenset[str]
    ready: frozenset[str]
    disturbed: frozenset[str]

    def can_spare(self, pod: Pod, tolerance: float, *, ready_only: bool = False) -> bool:
        """Upstream counts a pod that runs as up, Ready or not."""
        up = self.ready if ready_only else self.running
        taken = len(up & self.disturbed) - (pod.uid in up and pod.uid in self.disturbed)
        size = max(self.configured, self.desired) if ready_only else self.configured
        spare = int(size * tolerance)
        if spare == 0 and len(up) == size and taken == 0:
            return True  # One at a time, or a small group could never be updated.
        return len(up) - taken > size - spare


def replicas_by_owner(
    staying: list[Pod], workload: WorkloadSnapshot, state: UpdateState
) -> dict[Ref | None, Replicas]:
    by_owner, found, resizes = defaultdict(list), {}, state.resizes
    for pod in (each for each in staying if each.live):
        by_owner[pod.owner].append(pod)
    for ref, pods in by_owner.items():
        owner, configured, desired = workload.sizer.controller(ref), 0, 0
        if owner and owner.replicas is not None:
            configured, desired = owner.replicas, owner.desired
        elif owner or (ref and not ref.built_in):
            # With only the live pods to go by, those that we took away still count.
            away = sum(each.owner == ref and not each.replacement for each in state.pending)
            configured = len(pods) + away
        running = frozenset(pod.uid for pod in pods if not pod.pending)
        ready = frozenset(pod.uid for pod in pods if pod.ready)
        resizing = frozenset(
            pod.uid
            for pod in (pods if resizes.under_way else ())
            if is_running(resizes.state(pod), resizes.waited(pod, workload.cluster.monotonic))
        )
        found[ref] = Replicas(pods, configured, desired, running, ready, resizing)
    return found


class Budgets(Struct, frozen=True):
    """What all workloads share in one pass. What an action frees counts once it is free."""

    # How many more Ready pods may be taken down.
    spare_pods: int = 0
    # Resizes under way that restart a container, by namespace.
    restarting: Mapping[str, int] = {}
    # Whether Cluster Autoscaler may add a node like those that there are.
    can_add_node: bool = False
    # What this pass's actions have taken, and where they were.
    of_nodes: Mapping[str, Size] = {}
    of_quotas: Mapping[_QuotaKey, int] = {}
    busy_namespaces: frozenset[str] = frozenset()
    turns: class_turns.Turns = {}

    @classmethod
    def left_by(
        cls,
        states: Sequence[tuple[Autoscaler, UpdateState]],
        most_in_flight: int,
        *,
        can_add_node: bool,
    ) -> "Budgets":
        restarting: Counter[str] = Counter()
        for vpa, state in states:
            restarting[vpa.namespace] += state.resizes.restarting(younger_than=IN_FLIGHT_PASSES)
        in_flight = sum(state.in_flight for _, state in states)
        return cls(
            most_in_flight - in_flight, restarting, can_add_node, turns=class_turns.left_by(states)
        )

    def short_quota(self, action: Action, workload: WorkloadSnapshot) -> str:
        """The name of a quota that has no room for the change at the moment, if there is one."""
        needs = self._quota_needs(action, workload)
        return next((key[1] for key, growth, free in needs if growth > max(0, free)), "")

    def after(self, action: Action, workload: WorkloadSnapshot) -> "Budgets":
        pod, has, gets = action.displaced, size_of(action.displaced.actual), size_of(action.after)
        of_nodes, of_quotas, restarting = self.of_nodes, dict(self.of_quotas), self.restarting
        for key, growth, _ in self._quota_needs(action, workload):
            of_quotas[key] = of_quotas.get(key, 0) + max(0, growth)
        nodes = workload.cluster.nodes
        if not has.holds(gets) and (node := nodes.node_for(pod, action.after, of_nodes)):
            taken = gets - has if node.name == pod.node else gets
            of_nodes = {**of_nodes, node.name: of_nodes.get(node.name, Size()) + taken}
        if isinstance(action, Resize) and action.disrupts:
            restarting = {**restarting, pod.namespace: restarting.get(pod.namespace, 0) + 1}
        spare_pods = self.spare_pods - (action.disrupts and pod.ready)
        busy = self.busy_namespaces | {pod.namespace}
        turns = class_turns.after(self.turns, action, workload)
        return Budgets(spare_pods, restarting, self.can_add_node, of_nodes, of_quotas, busy, turns)

    def _quota_needs(
        self, action: Action, workload: WorkloadSnapshot
    ) -> Iterator[tuple[_QuotaKey, int, int]]:
        pod, after = action.displaced, action.after
        for quota in workload.quotas:
            for (resource, side), each in quota.allowances.items() if quota.covers(after) else ():
                key = pod.namespace, quota.name, resource, side
                gets = footprint(after, resource, side)
                growth = gets - _charged(pod, resource, side)
                if isinstance(action, Rollout):
                    # Each old pod but the last gives way to a new one, in any order.
                    old = sorted(_charged(one, resource, side) for one in action.pods)
                    growth += sum(max(0, gets - had) for had in old[:-1])
                yield key, growth, each.hard - each.used - self.of_quotas.get(key, 0)


def _charged(pod: Pod, resource: str, side: Side) -> int:
    return max(footprint(spec, resource, side) for spec in pod.charged)
