"""Pods, cut down to what Snug reads. Replicas share their specs, labels and owner."""

from collections.abc import Iterable, Mapping
from enum import Enum

from msgspec import Struct

from vpa.model.node import Placement
from vpa.model.reference import Ref
from vpa.model.resources import ResourceList, Resources
from vpa.model.times import HOUR

OBSERVED_ANNOTATION = "vpaObservedContainers"
UPDATES_ANNOTATION = "vpaUpdates"
RESIZED_ANNOTATION = "vpaInPlaceUpdated"
ORIGINAL_ANNOTATION = "snug.vpa/original-resources"
REQUESTED_ANNOTATION = "snug.vpa/requested-resources"
UNCONFIRMED_ANNOTATION = "snug.vpa/resources-before-unconfirmed-resize"
BOOST_ANNOTATION_PREFIX = "vpaCpuStartupBoost/"
SAFE_TO_EVICT_ANNOTATION = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT_ANNOTATION = "karpenter.sh/do-not-disrupt"
_FINISHED = ("Succeeded", "Failed")


class Role(Enum):
    MAIN = "main"
    SIDECAR = "sidecar"  # An init container with `restartPolicy: Always`.
    INIT = "init"


class Heap(Struct, frozen=True, gc=False):
    """The most that a runtime was told to use."""

    # The option or variable that says so, without its value.
    stated_by: str
    size_bytes: int


class Container(Struct, frozen=True, gc=False):
    name: str
    role: Role = Role.MAIN
    # Its place in `spec.containers` or `spec.initContainers`.
    index: int = 0
    resources: Resources = Resources()
    # The resources whose resize restarts it.
    restarts_for: tuple[str, ...] = ()
    # What its env, command and args say: its heap, and the resources whose limit it reads at start.
    heap: Heap | None = None
    reads_at_start: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return f"/spec/{'containers' if self.role is Role.MAIN else 'initContainers'}/{self.index}"


class PodSpec(Struct, frozen=True, weakref=True):
    # Init containers first, in their order of starting.
    containers: tuple[Container, ...] = ()
    # Pod-level `spec.resources`.
    resources: Resources = Resources()
    overhead: ResourceList = {}
    # These two decide which quotas apply.
    priority_class: str = ""
    has_deadline: bool = False

    @property
    def lasting(self) -> list[Container]:
        """The containers that run for as long as the pod does. These are the ones Snug sizes."""
        return [each for each in self.containers if each.role is not Role.INIT]

    def container(self, name: str) -> Container | None:
        return next((each for each in self.containers if each.name == name), None)


def pod_total(amounts: Iterable[tuple[Role, int]]) -> int:
    """What containers need together: an init container runs beside earlier sidecars only."""
    running = peak = 0
    for role, amount in amounts:
        if role is Role.INIT:
            peak = max(peak, running + amount)
        else:
            running += amount
    return max(peak, running)


class Kill(Struct, frozen=True, gc=False):
    """A run of a container that ended in `OOMKilled`."""

    started_at: float
    finished_at: float
    # Its main process ended some other way, so the kill was of a child, at any time in the run.
    of_child: bool = False


class ContainerStatus(Struct, frozen=True, gc=False):
    name: str
    running_since: float | None = None
    # Its latest run that has ended, if that was an OOM kill.
    kill: Kill | None = None
    restarts: int = 0
    # Why it does not run, in the kubelet's word, such as CrashLoopBackOff or StartError.
    stopped_for: str = ""


class ResizeState(Enum):
    DEFERRED = "Deferred"
    INFEASIBLE = "Infeasible"
    IN_PROGRESS = "InProgress"
    ERROR = "Error"
    UNKNOWN = "Unknown"


class Pod(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    spec: PodSpec
    # The spec with the resources that the node reports. They lag behind during a resize, and
    # `unconfirmed` tells when they are ahead of what the node enforces.
    actual: PodSpec
    placement: Placement = Placement()
    labels: Mapping[str, str] = {}
    # Only those that Snug reads.
    annotations: Mapping[str, str] = {}
    owner: Ref | None = None
    priority: int = 0
    gates: tuple[str, ...] = ()
    created_at: float = 0.0
    deleting: bool = False
    node: str = ""
    phase: str = "Pending"
    started_at: float | None = None
    # None unless it is Ready.
    ready_since: float | None = None
    # None unless it has been Ready, and is no longer.
    unready_since: float | None = None
    unschedulable: bool = False
    resize: ResizeState | None = None
    # What the kubelet says of it.
    resize_message: str = ""
    statuses: tuple[ContainerStatus, ...] = ()
    # The PersistentVolumeClaims that its replacement would mount too.
    claims: tuple[str, ...] = ()

    def status_of(self, container: str) -> ContainerStatus | None:
        return next((each for each in self.statuses if each.name == container), None)

    @property
    def charged(self) -> tuple[PodSpec, ...]:
        """A quota counts the largest of these."""
        return (self.actual,) if self.resize is ResizeState.INFEASIBLE else (self.actual, self.spec)

    @property
    def finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def pending(self) -> bool:
        return self.phase == "Pending"

    @property
    def live(self) -> bool:
        """On a node, and neither finished nor on its way out."""
        return bool(self.node) and self.phase not in _FINISHED and not self.deleting

    @property
    def ready(self) -> bool:
        return self.ready_since is not None

    @property
    def last_started_at(self) -> float:
        """Of the pod or any of its containers."""
        return max([self.started_at or 0, *(each.running_since or 0 for each in self.statuses)])

    @property
    def killed(self) -> tuple[str, ...]:
        """The containers whose latest run that has ended was OOM-killed."""
        names: tuple[str, ...] = ()
        for each in self.statuses:  # This is asked of every pod, and a loop costs the least.
            if each.kill:
                names += (each.name,)
        return names

    @property
    def boosted(self) -> list[str]:
        """The containers whose startup boost has not been removed yet."""
        return [
            key.removeprefix(BOOST_ANNOTATION_PREFIX)
            for key in self.annotations
            if key.startswith(BOOST_ANNOTATION_PREFIX)
        ]


def quickest_start(pods: Iterable[Pod]) -> float | None:
    """The fewest seconds that any of them took to become Ready, if one tells."""
    took = (pod.ready_since - pod.last_started_at for pod in pods if pod.ready_since)
    return min((each for each in took if 0 <= each < HOUR), default=None)


def container_names(pods: Iterable[Pod]) -> set[str]:
    """Of the lasting containers that any of the pods has."""
    specs = {id(pod.spec): pod.spec for pod in pods}  # Replicas share theirs.
    return {container.name for spec in specs.values() for container in spec.lasting}
