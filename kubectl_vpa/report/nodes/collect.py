"""Reading the cluster for the node estimate, and sizing its pods."""

from collections.abc import Iterable, Iterator

from kubectl_vpa.cluster.next_pod import replacement_of
from kubectl_vpa.report.nodes.estimate import Advised, Estimate, estimate
from kubectl_vpa.report.nodes.records import decode_placed_pod, decode_pool_node
from kubectl_vpa.report.targets import TargetWorkload
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.model.pod import Pod, PodSpec
from vpa.runtime.errors import FatalError


class Estimator:
    """Holds every node and pod of the cluster, and packs them with and without the advice."""

    def __init__(self, cluster: Cluster) -> None:
        """Adds caches, so it must be made before the cluster is filled."""
        self._cluster = cluster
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
            advised |= self.sized(target, now=now)
        return estimate(self._hosts, self._pods, advised)

    def sized(self, target: TargetWorkload, *, now: float) -> Advised:
        """What would take the place of each of its pods."""
        vpa, sizer, peaks = target.vpa, target.sizer, target.memory_peaks
        if not (sizer and vpa.status.advice and target.follows_advice):
            return {}
        advised: dict[tuple[str, str], PodSpec] = {}
        sized: dict[object, PodSpec] = {}
        for pod in target.pods:
            alike = id(pod.spec), id(pod.labels), pod.owner, pod.gates  # Replicas share theirs.
            if alike not in sized:
                new = replacement_of(pod, sizer.view)
                sized[alike] = sizer.lasting(vpa, target.settings, new, peaks, now=now).after
            advised[pod.namespace, pod.name] = sized[alike]
        return advised
