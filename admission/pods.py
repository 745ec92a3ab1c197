"""The patch for a new pod."""

from collections.abc import Iterator

from admission.flags import Flags
from vpa.kube.wire.pod import WirePod
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards import Situation, Surroundings, restrictions_for
from vpa.model.ownership import autoscalers_of, controlling, owner_chain
from vpa.model.patches import Operation, add, escaped, resource_operations, save_resources
from vpa.model.pod import (
    BOOST_ANNOTATION_PREFIX,
    OBSERVED_ANNOTATION,
    UPDATES_ANNOTATION,
    Pod,
    Role,
)
from vpa.model.quantity import MAX_INT64
from vpa.model.resources import RESOURCES, amount_of
from vpa.model.settings import settings_for
from vpa.model.sizing import Resized, Sizing, size_pod


def size_new_pod(
    pod: Pod, flags: Flags, surroundings: Surroundings, *, now: float
) -> tuple[Autoscaler, Sizing] | None:
    directory = surroundings.directory
    vpa = controlling(autoscalers_of(pod.owner, pod.labels, directory))
    if vpa is None or vpa.problem:
        return None
    try:
        settings = settings_for(flags.settings, vpa.annotations)
    except ValueError:
        return None  # The updater reports it.
    chain = owner_chain(pod.owner, directory)
    # We are called again when a later webhook changes the pod. A boost is never added twice.
    boosted = pod.boosted
    situation = Situation(
        vpa, settings, pod.spec, pod.placement, chain, surroundings, now, boosted=boosted
    )
    boosts = {
        container.name: boost
        for container in (pod.spec.lasting if flags.feature_gates.cpu_startup_boost else ())
        if container.name not in boosted and (boost := vpa.boost_for(container.name))
    }
    return vpa, size_pod(
        pod.spec,
        vpa,
        situation.ranges,
        settings=settings,
        restrictions=restrictions_for(situation, flags.disable_guards),
        boosts=boosts,
        max_boost=flags.max_allowed_cpu_boost,
        keep_cpu_of=boosted,
    )


def pod_patch(wire: WirePod, vpa: Autoscaler, sizing: Sizing) -> list[Operation]:
    # Ordinary containers first, which is where readers of upstream's annotations expect them.
    containers = sorted(sizing.before.lasting, key=lambda each: each.role is not Role.MAIN)
    observed = ", ".join(container.name for container in containers)
    annotations = wire.metadata.annotations
    if annotations and annotations.get(OBSERVED_ANNOTATION) == observed and not sizing.changed:
        return []
    patch = [] if annotations is not None else [add("/metadata/annotations", {})]
    parts = []
    for container in containers:
        if (resized := sizing.containers.get(container.name)) is None:
            continue
        main = container.role is Role.MAIN
        if resized.boosted:
            key = BOOST_ANNOTATION_PREFIX + container.name
            patch.append(_annotate(key, save_resources(container.resources)))
        siblings = (wire.spec.containers if main else wire.spec.init_containers) or []
        if siblings[container.index].resources is None:
            patch.append(add(f"{container.path}/resources", {}))
        patch += resource_operations(resized, container.resources)
        notes = ", ".join(_notes(resized))
        parts.append(f"{'' if main else 'init '}container {container.index}: {notes}")
    if parts:
        summary = f"Pod resources updated by {vpa.name}: {'; '.join(parts)}"
        patch.append(_annotate(UPDATES_ANNOTATION, summary))
    return [*patch, _annotate(OBSERVED_ANNOTATION, observed)]


def _annotate(key: str, value: str) -> Operation:
    return add(f"/metadata/annotations/{escaped(key)}", value)


def _notes(resized: Resized) -> Iterator[str]:
    """In upstream's words, which people's scripts look for."""
    yield from resized.notes
    for resource in RESOURCES if resized.limits else ():
        limit = resized.limits.get(resource)
        if limit is not None:
            if amount_of(resource, limit) == MAX_INT64:
                yield f"{resource}: failed to keep limit to request ratio; capping limit to int64"
        elif not resized.container.resources.limits.get(resource):
            yield f"{resource}: limit NOT set since originalLimit is nil or 0"
        elif not resized.requests.get(resource) and not resized.boosted:
            yield f"{resource}: limit NOT set since recommendedRequest is nil or 0"
    yield from (f"{resource} request" for resource in resized.requests)
    yield from (f"{resource} limit" for resource in resized.limits)
    yield from (f"{resource} limit removed" for resource in resized.removed_limits)
