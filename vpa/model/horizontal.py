"""HorizontalPodAutoscalers, which is also what KEDA creates, and the CPU advice under them."""

from collections.abc import Mapping

from msgspec import Struct

from vpa.model.reference import Ref

# The HPA controller's defaults. Its flags may differ, but cannot be read.
DEFAULT_TOLERANCE = 0.1
DEFAULT_STABILIZATION_SECONDS = 300


class CpuMetric(Struct, frozen=True, gc=False):
    """One CPU utilisation target, with what its HPA says of the replicas."""

    # "" for all of a pod's containers together.
    container: str
    # Usage over request, such as 0.7.
    utilization: float
    min_replicas: int
    max_replicas: int
    # By how much of its target the utilisation may exceed it before a replica is added.
    tolerance: float = DEFAULT_TOLERANCE
    stabilization_seconds: int = DEFAULT_STABILIZATION_SECONDS

    def measures(self, container: str) -> bool:
        return self.container in ("", container)

    @property
    def percent(self) -> int:
        return round(self.utilization * 100)

    @property
    def full(self) -> float:
        """The utilisation up to which demand counts as served. A target may be above 100%."""
        return max(1.0, self.utilization)

    @property
    def scales_up_at(self) -> float:
        return self.utilization * (1 + self.tolerance)


class HorizontalAutoscaler(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    target: Ref
    # Each resource that it measures against its requests, with the container; "" for all of them.
    by_utilization: tuple[tuple[str, str], ...]
    cpu_metrics: tuple[CpuMetric, ...] = ()


class TotalDemandAdvice(Struct, frozen=True, gc=False):
    """The CPU targets that come from a workload's total demand, or why there are none."""

    reason: str
    message: str
    # When the reason or the targets last changed.
    since: float
    # Millicores, by container.
    targets: Mapping[str, int] = {}
    # Those that the VPA's status had then. It is written later, and seen through another watch.
    previous: Mapping[str, int] = {}

    def covers(self, container: str, cpu_millis: int) -> bool:
        """Whether this target in a VPA's status is one of these, and so not a per-replica one."""
        return container in self.targets and cpu_millis in (
            self.targets[container],
            self.previous.get(container),
        )
