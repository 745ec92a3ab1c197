"""The patch for a new pod."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from admission.flags import Flags
from vpa.kube.wire.pod import WirePod, WirePodSpec
from vpa.model.autoscaler import Autoscaler
from vpa.model.boosts import boosted_containers
from vpa.model.footprint import successor
from vpa.model.guards import ClusterView, SizingRequest, obstacle_to_resizing, restrictions_for
from vpa.model.guards.kueue import booking_of
from vpa.model.node_class import for_pod, label_for, last_label
from vpa.model.originals import as_annotations
from vpa.model.ownership import autoscalers_of, controlling, owner_chain
from vpa.model.patches import Operation, add, escaped, resource_operations
from vpa.model.pin import InEffect, in_effect, running_size, unless_edited
from vpa.model.pod import (
    BOOST_ANNOTATION_PREFIX,
    OBSERVED_ANNOTATION,
    UNCONFIRMED_ANNOTATION,
    UPDATES_ANNOTATION,
    Container,
    Pod,
    PodSpec,
    Role,
)
from vpa.model.policy import InvalidSettings
from vpa.model.quantity import MAX_INT64
from vpa.model.resources import CPU, RESOURCES, Resources, amount_of
from vpa.model.saved import dump_resources
from vpa.model.settings import Settings
from vpa.model.sizing import Resized, Sizing

_MOST_CONTAINERS = 1000


def check_container_count(spec: WirePodSpec) -> None:
    """A pod comes to us before the API server has validated it, and all others wait meanwhile."""
    if len(spec.containers or ()) + len(spec.init_containers or ()) > _MOST_CONTAINERS:
        raise ValueError(f"it has more than {_MOST_CONTAINERS} containers")


def size_new_pod(
    pod: Pod,
    flags: Flags,
    view: ClusterView,
    settings_of: Callable[[Autoscaler], Settings],
    *,
    now: float,
    is_first: Callable[[Autoscaler], bool] = lambda _: True,
) -> tuple[Autoscaler, Sizing] | None:
    vpas = autoscalers_of(pod.owner, pod.labels, view.directory)
    owner = view.directory.workload(pod.owner) if pod.owner and pod.owner.built_in else None
    written = owner.template if owner else None
    if (effect := to_follow(vpas, pod.spec, written, view, settings_of, pod)) is None:
        return None
    return effect.vpa.real, size_by(effect, pod, flags, view, now=now, first=is_first(effect.vpa))


def to_follow(
    vpas: list[Autoscaler],
    spec: PodSpec,
    written: PodSpec | None,
    view: ClusterView,
    settings_of: Callable[[Autoscaler], Settings],
    pod: Pod | None = None,
) -> InEffect | None:
    """Of a new pod's VPAs, oldest first. None if the pod is to be left as it is.

    `written` is its controller's template.
    """
    if (vpa := controlling(vpas) or next(iter(vpas), None)) is None:
        return None
    override = view.override(vpa)
    try:
        settings = settings_of(vpa)
        label = label_for(vpa, settings)
    except InvalidSettings as error:  # The updater reports it.
        if override is None:
            return None
        settings, label = error.fallback, last_label(view.node_classes(vpa))
    if pod:
        vpa = for_pod(vpa, label, pod, view.node, view.record)
    running = running_size(vpa, view.record) if override else None
    effect = in_effect(vpa, settings, override, spec, running and unless_edited(running, written))
    acts = controlling([effect.vpa]) and not (effect.vpa.problem or effect.settings.dry_run)
    return effect if acts and not effect.settings.opt_out else None


def size_by(
    effect: InEffect,
    pod: Pod,
    flags: Flags,
    view: ClusterView,
    *,
    now: float,
    first: bool = True,
) -> Sizing:
    """Also for `vpa report`, which asks what a VPA would do that is `Off` or does not exist."""
    (vpa, settings, pin), directory = effect, view.directory
    chain = owner_chain(pod.owner, directory)
    # We are called again when a later webhook changes the pod. A boost is never added twice.
    boosted = _boosted_by_us(pod, view)
    seen = pod.annotations.get(OBSERVED_ANNOTATION, "").split(", ") if boosted else []
    request = SizingRequest(
        vpa,
        settings,
        pod.spec,
        view.with_volumes(pod.placement, pod.namespace, pod.claims),
        chain,
        view,
        now,
        boosted=boosted,
        booking=booking_of(pod.labels, pod.gates, chain, directory),
        first=first,
        pin=pin,
    )
    gate = flags.feature_gates.cpu_startup_boost
    may_boost = gate and not obstacle_to_resizing(pod, request.booking, view, flags.disable_guards)
    boosts = {
        container.name: boost
        for container in (pod.spec.lasting if may_boost else ())
        if container.name not in (*seen, *boosted) and (boost := vpa.boost_for(container.name))
    }

    def size(request: SizingRequest) -> Sizing:
        restrictions = restrictions_for(request, flags.disable_guards)
        return request.size(restrictions, boosts=boosts, max_boost=flags.max_allowed_cpu_boost)

    if rewound := _before_first_call(pod, request):
        again = size(replace(request, spec=rewound))
        if again.held:
            return _from(pod.spec, again)
    return size(request)


def _boosted_by_us(pod: Pod, view: ClusterView) -> list[str]:
    if not (pod.owner and pod.boosted):
        return []
    owner, ranges = view.directory.workload(pod.owner), view.limit_range(pod.namespace)
    return boosted_containers(pod, owner, ranges)


def without_inherited_annotations(pod: Pod, view: ClusterView) -> list[Operation]:
    """A template that was copied from a running pod tells of what was done to that pod."""
    ours = _boosted_by_us(pod, view)
    keys = [BOOST_ANNOTATION_PREFIX + name for name in pod.boosted if name not in ours]
    keys += pod.annotations.keys() & {UNCONFIRMED_ANNOTATION}
    return [{"op": "remove", "path": f"/metadata/annotations/{escaped(key)}"} for key in keys]


def _before_first_call(pod: Pod, request: SizingRequest) -> PodSpec | None:
    """If a container was injected after we sized the pod, the pod with our changes undone.

    Sizing never goes back beyond what a pod came with, and the newcomer may need that room.
    """
    if UPDATES_ANNOTATION not in pod.annotations:
        return None
    seen = pod.annotations.get(OBSERVED_ANNOTATION, "").split(", ")
    if all(container.name in seen for container in pod.spec.lasting):
        return None
    owner = request.view.directory.workload(request.chain[0])
    fresh = successor(pod.spec, owner.template if owner else None, request.ranges)

    def rewound(now: Container, was: Container) -> Container:
        requests, limits = dict(now.resources.requests), dict(now.resources.limits)
        for name in was.resources.requests.keys() & set(RESOURCES):
            boosted = name == CPU and now.name in request.boosted
            # A limit that only one of them has came from someone else, whose values must stay.
            if not boosted and (name in limits) == (name in was.resources.limits):
                requests[name] = was.resources.requests[name]
                limits |= {name: was.resources.limits[name]} if name in limits else {}
        return structs.replace(now, resources=Resources(requests, limits))

    containers = tuple(map(rewound, pod.spec.containers, fresh.containers))
    return structs.replace(pod.spec, containers=containers)


def _from(spec: PodSpec, sizing: Sizing) -> Sizing:
    """The same result, as a change to `spec`."""
    containers = {}
    for old, new in zip(spec.containers, sizing.after.containers, strict=True):
        resized = sizing.containers.get(old.name) or Resized(old)
        if old.name in sizing.containers or new.resources != old.resources:
            requests, limits = dict(new.resources.requests), dict(new.resources.limits)
            containers[old.name] = structs.replace(
                resized, container=old, requests=requests, limits=limits
            )
    return Sizing(spec, containers, sizing.held)


def pod_patch(wire: WirePod, vpa: Autoscaler, sizing: Sizing) -> list[Operation]:
    # Ordinary containers first, which is where readers of upstream's annotations expect them.
    containers = sorted(sizing.before.lasting, key=lambda each: each.role is not Role.MAIN)
    observed = ", ".join([container.name for container in containers])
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
            patch.append(_annotate(key, dump_resources(container.resources)))
        siblings = (wire.spec.containers if main else wire.spec.init_containers) or []
        if siblings[container.index].resources is None:
            patch.append(add(f"{container.path}/resources", {}))
        patch += resource_operations(resized, container.resources)
        notes = ", ".join(_notes(resized))
        parts.append(f"{'' if main else 'init '}container {container.index}: {notes}")
    # A second call must not take our own first answer for the original.
    if any(each.off_ratio for each in sizing.containers.values()) and UPDATES_ANNOTATION not in (
        annotations or {}
    ):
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
