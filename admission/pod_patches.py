"""The patch that gives a new pod its size."""

from collections import OrderedDict
from hashlib import sha256

import msgspec
from msgspec import Struct

from admission.pods import GuardedPod
from vpa.kube.wire.pod import WirePod
from vpa.model.autoscaler import Autoscaler
from vpa.model.originals import as_annotations
from vpa.model.patches import Operation, add, escaped, resource_operations
from vpa.model.pod import BOOST_ANNOTATION_PREFIX, OBSERVED_ANNOTATION, UPDATES_ANNOTATION, Role
from vpa.model.quantity import MAX_INT64
from vpa.model.resources import RESOURCES, amount_of
from vpa.model.resources_json import dump_resources
from vpa.model.settings import Settings
from vpa.model.sizing import Resized, Sizing

# A patch for two containers has under 2 KiB.
MOST_PATCHES, _MOST_BYTES_A_PATCH = 1024, 8 * 2**10

_decode = msgspec.json.Decoder(list[Operation]).decode


class _Written(Struct, frozen=True, gc=False):
    """What a patch must know of the pod's JSON."""

    has_annotations: bool
    observed: str | None
    updated: bool
    has_resources: list[bool]
    init_has_resources: list[bool]


class PodPatches:
    """Remembers the latest patches by all that went into them, so replicas are sized once."""

    def __init__(self) -> None:
        # Settings count by their identity, and are held so that no others can take it.
        self._known: OrderedDict[bytes, tuple[bytes, Settings]] = OrderedDict()

    def patch_for(self, wire: WirePod, pod: GuardedPod) -> list[Operation]:
        written, settings = _written(wire), pod.request.settings
        # As JSON, since 1Ki equals 1024 but is written otherwise.
        key = sha256(msgspec.json.encode((written, pod.inputs, id(settings)))).digest()
        if known := self._known.get(key):
            self._known.move_to_end(key)
            return _decode(known[0])
        patch = _pod_patch(written, pod.request.vpa.real, pod.size())
        if len(text := msgspec.json.encode(patch)) <= _MOST_BYTES_A_PATCH:
            self._known[key] = text, settings
            if len(self._known) > MOST_PATCHES:
                self._known.popitem(last=False)
        return patch


def _written(wire: WirePod) -> _Written:
    annotations = wire.metadata.annotations or {}
    return _Written(
        wire.metadata.annotations is not None,
        annotations.get(OBSERVED_ANNOTATION),
        UPDATES_ANNOTATION in annotations,
        [each.resources is not None for each in wire.spec.containers or ()],
        [each.resources is not None for each in wire.spec.init_containers or ()],
    )


def _pod_patch(written: _Written, vpa: Autoscaler, sizing: Sizing) -> list[Operation]:
    # Ordinary containers first, which is where readers of upstream's annotations expect them.
    containers = sorted(sizing.before.lasting, key=lambda each: each.role is not Role.MAIN)
    observed = ", ".join([container.name for container in containers])
    if written.observed == observed and not sizing.changed:
        return []
    patch = [] if written.has_annotations else [add("/metadata/annotations", {})]
    parts = []
    for container in containers:
        if (resized := sizing.containers.get(container.name)) is None:
            continue
        main = container.role is Role.MAIN
        if resized.boosted:
            key = BOOST_ANNOTATION_PREFIX + container.name
            patch.append(_annotate(key, dump_resources(container.resources)))
        if not (written.has_resources if main else written.init_has_resources)[container.index]:
            patch.append(add(f"{container.path}/resources", {}))
        patch += resource_operations(resized, container.resources)
        notes = ", ".join(_notes(resized))
        parts.append(f"{'' if main else 'init '}container {container.index}: {notes}")
    # A second call must not take our own first answer for the original.
    if any(each.off_ratio for each in sizing.containers.values()) and not written.updated:
        before = {each.name: each.resources for each in containers if each.resources.limits}
        patch += [_annotate(*each) for each in as_annotations(before, sizing.after).items()]
    if parts:
        summary = f"Pod resources updated by {vpa.name}: {'; '.join(parts)}"
        patch.append(_annotate(UPDATES_ANNOTATION, summary))
    return [*patch, _annotate(OBSERVED_ANNOTATION, observed)]


def _annotate(key: str, value: str) -> Operation:
    return add(f"/metadata/annotations/{escaped(key)}", value)


def _notes(resized: Resized) -> list[str]:
    """In upstream's words, which people's scripts look for."""
    notes = list(resized.notes)
    for resource in RESOURCES if resized.limits else ():
        limit = resized.limits.get(resource)
        if limit is not None:
            if amount_of(resource, limit) == MAX_INT64:
                notes.append(
                    f"{resource}: failed to keep limit to request ratio; capping limit to int64"
                )
        elif not resized.container.resources.limits.get(resource):
            notes.append(f"{resource}: limit NOT set since originalLimit is nil or 0")
        elif not resized.requests.get(resource) and not resized.boosted:
            notes.append(f"{resource}: limit NOT set since recommendedRequest is nil or 0")
    for what, resources in (
        ("request", resized.requests),
        ("limit", resized.limits),
        ("limit removed", resized.removed_limits),
    ):
        for resource in resources:
            notes.append(f"{resource} {what}")
    return notes
