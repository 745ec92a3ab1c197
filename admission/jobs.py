"""The patch for a Job that waits for Kueue.

Kueue books quota from the template before any pod exists, so that is what has to be sized.
"""

from collections.abc import Callable

import msgspec
from msgspec import Raw, structs

from admission.flags import Flags
from admission.pods import check_container_count, to_follow
from vpa.kube.wire.common import Meta, Wire
from vpa.kube.wire.placement import placement
from vpa.kube.wire.pod import WirePodSpec, pod_spec
from vpa.model.autoscaler import Autoscaler
from vpa.model.footprint import as_created
from vpa.model.guards import ClusterView, SizingRequest, restrictions_for
from vpa.model.guards.kueue import QUEUE_LABEL
from vpa.model.ownership import owner_chain
from vpa.model.patches import Operation, resource_operations
from vpa.model.reference import Ref
from vpa.model.settings import Settings, opts_out


class _Template(Wire):
    spec: WirePodSpec


class _Spec(Wire):
    template: _Template
    suspend: bool = False


class _Job(Wire):
    metadata: Meta
    spec: _Spec


def job_patch(
    raw: Raw,
    namespace: str,
    flags: Flags,
    view: ClusterView,
    settings_of: Callable[[Autoscaler], Settings],
    *,
    kueue_installed: bool,
    now: float,
) -> list[Operation]:
    job = msgspec.json.decode(raw, type=_Job)
    meta, wire = job.metadata, job.spec.template.spec
    # Without Kueue there is no need: the pods are sized, and the Job stays as it was written.
    if not (job.spec.suspend and (kueue_installed or QUEUE_LABEL in (meta.labels or {}))):
        return []
    if opts_out(meta.annotations or {}):  # No cache has it yet.
        return []
    meta.namespace, directory = namespace, view.directory
    chain = [Ref(namespace, "Job", meta.name), *owner_chain(meta.controller, directory)]
    found = (vpa for ref in chain for vpa in directory.autoscalers_for(ref))
    if not (vpas := sorted(found, key=lambda vpa: vpa.age_order)):
        return []
    check_container_count(wire)
    written = pod_spec(wire)
    where = view.with_volumes(placement(wire), namespace, wire.claims)
    spec = as_created(written, view.limit_range(namespace))
    if (effect := to_follow(vpas, spec, written, view, settings_of)) is None:
        return []
    request = SizingRequest(
        effect.vpa, effect.settings, spec, where, chain, view, now, pin=effect.pin
    )
    sizing = request.size(restrictions_for(request, flags.disable_guards))
    patch: list[Operation] = []
    for container in written.containers:
        if (resized := sizing.containers.get(container.name)) and resized.changed:
            removed = [
                name for name in resized.removed_limits if name in container.resources.limits
            ]
            patch += resource_operations(
                structs.replace(resized, removed_limits=removed), container.resources
            )
    return [operation | {"path": f"/spec/template{operation['path']}"} for operation in patch]
