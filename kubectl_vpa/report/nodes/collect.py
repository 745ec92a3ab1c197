"""Reading the cluster for the node estimate, and sizing its pods."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from kubectl_vpa.report.nodes.estimate import Advised, Estimate, estimate
from kubectl_vpa.report.nodes.records import decode_placed_pod, decode_pool_node
from kubectl_vpa.report.patches import ROOM_GUARDS
from kubectl_vpa.report.targets import TargetWorkload
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import CachedClusterView
from vpa.model.autoscaler import Mode
from vpa.model.guards import SizingRequest, restrictions_for
from vpa.model.ownership import owner_chain
from vpa.model.pod import Pod, PodSpec
from vpa.runtime.errors import FatalError


class Estimator:
    def __init__(self, cluster: Cluster) -> None:
        """Adds caches, so it must be made before the cluster is filled."""
        self._cluster = cluster
        # The question is how much room a pod takes, not how much there is.
        self._view = CachedClusterView(cluster, ROOM_GUARDS, None)
        # Pods take room on a node from whichever namespace they are in.
        self._pods = cluster.watch(kinds.POD, decode_placed_pod, scoped=False, needed_for="--nodes")
        self._hosts = cluster.watch(
            kinds.NODE, decode_pool_node, scoped=False, needed_for="--nodes"
        )

    def pods(self) -> Iterator[Pod]:
        """Those that the report is about, so that it need not list them a second time."""
        for cache, where in ((self._hosts, ""), (self._pods, " in all namespaces")):
            if not cache.available:
                raise FatalError(
                    f"you may not list {cache.kind}{where}, which --nodes needs even for "
                    "one namespace; ask for that permission"
                )
        yield from (each.pod for each in self._pods if each.namespace in self._cluster.scope)

    def estimate(self, targets: Iterable[TargetWorkload], *, now: float) -> Estimate:
        advised: dict[tuple[str, str], PodSpec] = {}
        for target in targets:
            advised |= self._sized(target, now=now)
        return estimate(self._hosts, self._pods, advised)

    def _sized(self, target: TargetWorkload, *, now: float) -> Advised:
        # The question is what the advice would be worth, so `Off` counts as well.
        vpa = structs.replace(target.vpa, mode=Mode.INITIAL)
        if vpa.problem or not vpa.status.advice:
            return {}
        advised: dict[tuple[str, str], PodSpec] = {}
        sized: dict[int, PodSpec] = {}
        for pod in target.pods:
            if id(pod.spec) not in sized:  # Replicas share one record.
                chain = owner_chain(pod.owner, self._cluster)
                request = SizingRequest(
                    vpa, target.settings, pod.spec, pod.placement, chain, self._view, now
                )
                sizing = request.size(restrictions_for(request, ROOM_GUARDS))
                sized[id(pod.spec)] = sizing.after
            advised[pod.namespace, pod.name] = sized[id(pod.spec)]
        return advised
