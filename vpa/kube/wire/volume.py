"""PersistentVolumes."""

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, Wire
from vpa.kube.wire.placement import NodeSelector, node_terms
from vpa.model.volume import Volume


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
    modes = set(wire.spec.access_modes or ())
    # With a choice of modes, a disk is attached for writing unless the pod asks for less.
    shared = "ReadWriteMany" in modes or modes == {"ReadOnlyMany"}
    by_readers = shared or "ReadOnlyMany" in modes
    # A released volume still names its claim, whose name may have been taken again.
    if not (claim and (terms or by_readers)) or wire.status.phase in ("Released", "Failed"):
        return None
    key = claim.namespace, claim.name
    return Volume(wire.metadata.name, key, terms, shared=shared, shared_by_readers=by_readers)
