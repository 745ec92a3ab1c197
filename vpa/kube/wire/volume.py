"""PersistentVolumes."""

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, Wire
from vpa.kube.wire.placement import NodeSelector, node_terms
from vpa.model.volume import Volume

_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class _Claim(Wire):
    namespace: str = ""
    name: str = ""


class _NodeAffinity(Wire):
    required: NodeSelector | None = None


class _Spec(Wire):
    access_modes: list[str] | None = None
    claim_ref: _Claim | None = None
    node_affinity: _NodeAffinity = field(default_factory=_NodeAffinity)


class _Status(Wire):
    phase: str = ""


class _Volume(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Volume).decode


def decode_volume(raw: Raw | bytes) -> Volume | None:
    """None unless it limits where some claim's pods can run, or lets them run side by side."""
    wire = _decode(raw)
    claim, terms = wire.spec.claim_ref, node_terms(wire.spec.node_affinity.required)
    shared = not _SHARED_MODES.isdisjoint(wire.spec.access_modes or ())
    # A released volume still names its claim, whose name may have been taken again.
    if not (claim and (terms or shared)) or wire.status.phase in ("Released", "Failed"):
        return None
    return Volume(wire.metadata.name, (claim.namespace, claim.name), terms, shared=shared)
