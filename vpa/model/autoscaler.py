"""VerticalPodAutoscalers."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from vpa.model.node import NodeClass
from vpa.model.quantity import Quantity
from vpa.model.reference import Ref
from vpa.model.resources import ResourceList
from vpa.model.status import Status

INTEGER_CPU_ANNOTATION_PREFIX = "vpa-post-processor.kubernetes.io/"
# An instant. Each new value makes the recommender forget what it has learned so far.
RESET_ANNOTATION = "snug.vpa/reset"


class Mode(StrEnum):
    OFF = "Off"
    INITIAL = "Initial"
    RECREATE = "Recreate"
    AUTO = "Auto"
    IN_PLACE_OR_RECREATE = "InPlaceOrRecreate"
    IN_PLACE = "InPlace"

    @property
    def evicts(self) -> bool:
        return self in (Mode.RECREATE, Mode.AUTO, Mode.IN_PLACE_OR_RECREATE)

    @property
    def resizes(self) -> bool:
        return self in (Mode.IN_PLACE_OR_RECREATE, Mode.IN_PLACE)


class Boost(Struct, frozen=True, gc=False):
    """CPU at start-up is the base times `factor`, plus `extra_millis`."""

    factor: int = 1
    extra_millis: int = 0
    duration_seconds: int | None = None


class ContainerPolicy(Struct, frozen=True, gc=False):
    name: str = "*"
    off: bool = False
    # Zero and negative bounds mean nothing, and are left out.
    min_allowed: ResourceList = {}
    max_allowed: ResourceList = {}
    controlled: tuple[str, ...] | None = None
    requests_only: bool = False
    boost: Boost | None = None
    # Behind the gate PerVPAConfig.
    oom_bump_ratio: float | None = None
    oom_min_bump: Quantity | None = None
    memory_interval_seconds: int | None = None
    memory_interval_count: int | None = None

    def controls(self, resource: str) -> bool:
        return not self.off and (self.controlled is None or resource in self.controlled)


class EvictionRequirement(Struct, frozen=True, gc=False):
    resources: tuple[str, ...]
    target_higher: bool


_NO_POLICY = ContainerPolicy()


class Autoscaler(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    created_at: float = 0.0
    # If a policy is among its owners: those and its spec as JSON, for the policy to build on.
    manifest: bytes = b""
    # Only those that Snug reads.
    annotations: Mapping[str, str] = {}
    target: Ref | None = None
    target_api_version: str = ""
    mode: Mode = Mode.RECREATE
    min_replicas: int | None = None
    eviction_requirements: tuple[EvictionRequirement, ...] = ()
    evict_after_oom_seconds: int | None = None
    policies: tuple[ContainerPolicy, ...] = ()
    boost: Boost | None = None
    recommenders: tuple[str, ...] = ()
    status: Status = Status()
    # Why the spec cannot be followed. Such a VPA is held still.
    problem: str = ""
    # Of one that stands for a VPA's pods on some nodes. See `vpa.model.node_class`.
    node_class: NodeClass | None = None
    parent: "Autoscaler | None" = None

    @property
    def real(self) -> "Autoscaler":
        """The VPA that the API server has."""
        return self.parent or self

    def policy_for(self, container: str) -> ContainerPolicy:
        """The first entry with this name, else the last `*`. Entries are never merged."""
        fallback = _NO_POLICY
        for policy in self.policies:
            if policy.name == container:
                return policy
            if policy.name == "*":
                fallback = policy
        return fallback

    def boost_for(self, container: str) -> Boost | None:
        policy = self.policy_for(container)
        return None if policy.off else policy.boost or self.boost

    @property
    def boosts(self) -> bool:
        return self.boost is not None or any(policy.boost for policy in self.policies)

    @property
    def reset(self) -> str:
        return self.annotations.get(RESET_ANNOTATION, "")

    @property
    def age_order(self) -> tuple[float, str]:
        return self.created_at, self.name

    def __str__(self) -> str:
        return (
            f"{self.parent} ({self.node_class})" if self.parent else f"{self.namespace}/{self.name}"
        )
