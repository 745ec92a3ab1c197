"""Nodes and pods, with what the estimate needs beyond what the three programs keep."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from kubectl_vpa.output.terminal import amount
from vpa.kube.wire.common import Wire, WireResourceList, resource_list
from vpa.kube.wire.node import decode_node
from vpa.kube.wire.pod import decode_pod
from vpa.model.node import Node
from vpa.model.node_pool import POOL_LABEL
from vpa.model.pod import DO_NOT_DISRUPT_ANNOTATION, SAFE_TO_EVICT_ANNOTATION, Pod
from vpa.model.resources import CPU, MEMORY, amount_of

# The first that a node has names its pool.
POOL_LABELS = (
    POOL_LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "worker.gardener.cloud/pool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/instance-type",
)
_CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Constraint(StrEnum):
    """What may keep a pod from where the estimate puts it."""

    ANTI_AFFINITY = "pod-anti-affinity"
    AFFINITY = "pod-affinity"
    SPREAD = "topology-spread"
    HOST_PORTS = "host-ports"
    VOLUMES = "persistent-volumes"
    HOST_PATHS = "host-paths"
    CLAIMS = "resource-claims"
    DO_NOT_EVICT = "do-not-evict"
    NO_CONTROLLER = "no-controller"
    SCHEDULER = "other-scheduler"


class Pool(Struct, frozen=True, order=True, gc=False):
    """A node pool."""

    name: str
    # The label that named it, or empty where the nodes' size did.
    label: str


class PoolNode(Struct, frozen=True, gc=False):
    """A node, with its pool and all that it offers."""

    name: str
    node: Node
    pool: Pool
    # Millicores, and whole units of everything else.
    allocatable: Mapping[str, int]
    control_plane: bool
    namespace: str = ""


class PlacedPod(Struct, frozen=True, gc=False):
    """A pod, with the scheduling constraints that the packing leaves out."""

    namespace: str
    name: str
    pod: Pod
    constraints: tuple[Constraint, ...]

    @property
    def static(self) -> bool:
        return bool(self.pod.owner and self.pod.owner.kind == "Node")

    @property
    def daemon(self) -> bool:
        return bool(self.pod.owner and self.pod.owner.kind == "DaemonSet")

    @property
    def node(self) -> str:
        """A DaemonSet's pod has its node before it is scheduled, in its node affinity."""
        if self.pod.node or not self.daemon:
            return self.pod.node
        fields = (each for term in self.pod.placement.terms for each in term.fields.requirements)
        return next((each.values[0] for each in fields if each.values), "")


class _NodeStatus(Wire):
    allocatable: WireResourceList = None


class _Node(Wire):
    status: _NodeStatus = field(default_factory=_NodeStatus)


class _Port(Wire):
    host_port: int = 0


class _Container(Wire):
    ports: list[_Port] | None = None


class _Spread(Wire):
    when_unsatisfiable: str = ""


class _Spec(Wire):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    affinity: dict[str, dict[str, Any] | None] | None = None
    topology_spread_constraints: list[_Spread] | None = None
    volumes: list[dict[str, Raw]] | None = None
    resource_claims: list[Raw] | None = None
    scheduler_name: str = ""


class _Pod(Wire):
    spec: _Spec


_decode_node = msgspec.json.Decoder(_Node).decode
_decode_pod = msgspec.json.Decoder(_Pod).decode


def decode_pool_node(raw: Raw | bytes) -> PoolNode:
    node = decode_node(raw)
    listed = resource_list(_decode_node(raw).status.allocatable)
    allocatable = {name: amount_of(name, quantity) for name, quantity in listed.items()}
    role = next((each for each in _CONTROL_PLANE_LABELS if each in node.labels), "")
    pool = Pool("control-plane", _CONTROL_PLANE_LABELS[0]) if role else _pool_of(node)
    return PoolNode(node.name, node, pool, allocatable, control_plane=bool(role))


def decode_placed_pod(raw: Raw | bytes) -> PlacedPod:
    pod = decode_pod(raw)
    return PlacedPod(pod.namespace, pod.name, pod, _constraints(pod, _decode_pod(raw).spec))


def _pool_of(node: Node) -> Pool:
    for label in POOL_LABELS:
        if name := node.labels.get(label):
            return Pool(name, label)
    # Rounded, since nodes of one make differ by a few pages of memory.
    size = node.allocatable
    return Pool(f"{amount(CPU, size.cpu_millis)} CPU, {amount(MEMORY, size.memory_bytes)}", "")


def _constraints(pod: Pod, spec: _Spec) -> tuple[Constraint, ...]:
    affinity = spec.affinity or {}
    containers = (spec.containers or []) + (spec.init_containers or [])
    sources = {key for volume in spec.volumes or () for key in volume}
    spread = spec.topology_spread_constraints or ()
    uses = {
        Constraint.ANTI_AFFINITY: (affinity.get("podAntiAffinity") or {}).get(_REQUIRED),
        Constraint.AFFINITY: (affinity.get("podAffinity") or {}).get(_REQUIRED),
        Constraint.SPREAD: any(each.when_unsatisfiable == "DoNotSchedule" for each in spread),
        Constraint.HOST_PORTS: any(port.host_port for c in containers for port in c.ports or ()),
        Constraint.VOLUMES: sources & {"persistentVolumeClaim", "ephemeral"},
        Constraint.HOST_PATHS: "hostPath" in sources,
        Constraint.CLAIMS: spec.resource_claims,
        Constraint.DO_NOT_EVICT: pod.annotations.get(SAFE_TO_EVICT_ANNOTATION) == "false"
        or pod.annotations.get(DO_NOT_DISRUPT_ANNOTATION) == "true",
        Constraint.NO_CONTROLLER: pod.owner is None,
        Constraint.SCHEDULER: spec.scheduler_name not in ("", "default-scheduler"),
    }
    return tuple(constraint for constraint, used in uses.items() if used)
