"""The parts of a pod template that keep two of its pods from running side by side."""

from typing import Any

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector
from vpa.model.deployment import Coexistence

_DISKS = frozenset(
    {"awsElasticBlockStore", "azureDisk", "cinder", "fc", "gcePersistentDisk", "iscsi"}
    | {"photonPersistentDisk", "portworxVolume", "rbd", "vsphereVolume"}
)
_NOTHING = Coexistence()


class _Port(Wire):
    host_port: int = 0


class _Container(Wire):
    ports: list[_Port] | None = None


class _Term(Wire):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class _AntiAffinity(Wire):
    required_during_scheduling_ignored_during_execution: list[_Term] | None = None


class _Affinity(Wire):
    pod_anti_affinity: _AntiAffinity | None = None


class _Spec(Wire):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    host_network: bool = False
    node_name: str = ""
    volumes: list[dict[str, Any]] | None = None
    affinity: _Affinity | None = None


class _Template(Wire):
    metadata: Meta | None = None
    spec: _Spec = field(default_factory=_Spec)


_decode = msgspec.json.Decoder(_Template).decode


def decode_coexistence(template: Raw, namespace: str) -> Coexistence:
    wire = _decode(template)
    spec, labels = wire.spec, (wire.metadata or Meta()).labels or {}
    containers = (spec.containers or []) + (spec.init_containers or [])
    ports = (port.host_port for each in containers for port in each.ports or ())
    disks = (str(each.get("name")) for each in spec.volumes or () if not _DISKS.isdisjoint(each))
    apart = spec.affinity.pod_anti_affinity if spec.affinity else None
    terms = apart.required_during_scheduling_ignored_during_execution if apart else None
    found = Coexistence(
        spec.host_network,
        max(ports, default=0),
        next(disks, ""),
        tuple(term.topology_key for term in terms or () if _selects(term, labels, namespace)),
        spec.node_name,
        _read_only_claims(spec),
    )
    return _NOTHING if found == _NOTHING else found


def _read_only_claims(spec: _Spec) -> frozenset[str]:
    """A container's `readOnly` does not count, since it has no say in how a disk is attached."""
    sources = (each.get("persistentVolumeClaim") for each in spec.volumes or ())
    uses = {(str(each.get("claimName")), bool(each.get("readOnly"))) for each in sources if each}
    return frozenset(claim for claim, _ in uses if (claim, False) not in uses)


def _selects(term: _Term, labels: dict[str, str], namespace: str) -> bool:
    """Whether it is sure to select a pod that differs only by its ReplicaSet."""
    return (
        term.label_selector is not None
        and selector(term.label_selector).matches(labels)
        and namespace in (term.namespaces or [namespace])
        and "pod-template-hash" not in (term.match_label_keys or ())
        and labels.keys().isdisjoint(term.mismatch_label_keys or ())
    )
