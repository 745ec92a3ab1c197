"""A plan, as `-o json` prints it. Amounts are millicores of CPU and bytes of memory."""

from msgspec import Struct

Amounts = dict[str, int]


class _Part(Struct, rename="camel"):
    """Anything that is printed as JSON."""


class Remark(Struct, frozen=True):
    reason: str
    message: str


class ContainerSize(_Part):
    requests: Amounts
    limits: Amounts


class ContainerChange(_Part):
    name: str
    before: ContainerSize
    after: ContainerSize


class PodGroup(_Part):
    """Pods that fare alike."""

    names: list[str]
    # `evict`, `rollout`, `resize`, `finish` for a change that is under way, or `keep`.
    action: str
    # Whether a resize restarts a container.
    restarts: bool
    # How often each pod is changed, how many of those times have to wait, and for what.
    steps: int
    later_steps: int
    waits_for: str
    cause: str
    containers: list[ContainerChange]


class WorkloadPlan(_Part, omit_defaults=True):
    namespace: str
    # Such as `Deployment/web`.
    workload: str
    autoscaler: str
    # None where there is no VPA.
    mode_before: str | None
    mode: str | None
    # What a policy does to the VPA: `create`, `change`, `delete` or nothing.
    autoscaler_action: str
    changed_settings: list[str]
    pods: list[PodGroup]
    # What a new pod gets today, and what it would get.
    new_pod: list[ContainerChange]
    probation: bool
    floors: list[Remark]
    holds: list[Remark]
    cautions: list[Remark]
    # In force now, and taken as lifted.
    lifted: list[Remark]
    # Such as `size=large`, where a workload has an entry for each class of nodes.
    node_class: str | None = None

    @property
    def changes(self) -> bool:
        return bool(self.changed_pods) or self.changes_new_pods

    @property
    def changes_new_pods(self) -> bool:
        return any(each.before != each.after for each in self.new_pod)

    @property
    def changed_pods(self) -> list[PodGroup]:
        return [each for each in self.pods if each.action != "keep"]


class Totals(_Part, omit_defaults=True):
    workloads: int
    workloads_changed: int
    pods: int
    pods_evicted: int
    pods_resized: int
    # Of those resized; of all that are changed.
    pods_restarted: int
    pods_later: int
    requests_before: Amounts
    requests_after: Amounts
    pods_rolled_out: int = 0


class FleetPlan(_Part):
    version: int
    # Empty for all.
    namespace: str
    policies: list[str]
    workloads: list[WorkloadPlan]
    totals: Totals
    notes: list[str]
