"""The size of a new pod."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import Struct, structs

from admission.flags import Flags
from vpa.kube.wire.pod import WirePodSpec
from vpa.model.autoscaler import Autoscaler, Boost
from vpa.model.boosts import boosted_containers
from vpa.model.footprint import successor
from vpa.model.guards import ClusterView, SizingRequest, obstacle_to_resizing, restrictions_for
from vpa.model.guards.kueue import booking_of
from vpa.model.node_class import for_pod, label_for, last_label
from vpa.model.ownership import autoscalers_of, controlling, owner_chain
from vpa.model.patches import Operation, escaped
from vpa.model.pin import InEffect, in_effect, running_size, unless_edited
from vpa.model.pod import (
    BOOST_ANNOTATION_PREFIX,
    OBSERVED_ANNOTATION,
    UNCONFIRMED_ANNOTATION,
    UPDATES_ANNOTATION,
    Container,
    Pod,
    PodSpec,
)
from vpa.model.policy import InvalidSettings
from vpa.model.quantity import Quantity
from vpa.model.resources import CPU, RESOURCES, Resources
from vpa.model.settings import Settings
from vpa.model.sizing import Resized, Restriction, Sizing

_MOST_CONTAINERS = 1000


def check_container_count(spec: WirePodSpec) -> None:
    """A pod comes to us before the API server has validated it, and all others wait meanwhile."""
    if len(spec.containers or ()) + len(spec.init_containers or ()) > _MOST_CONTAINERS:
        raise ValueError(f"it has more than {_MOST_CONTAINERS} containers")


class GuardedPod(Struct, frozen=True):
    """A new pod with what the guards ask of it. Its size depends on nothing but `inputs`."""

    request: SizingRequest
    restrictions: list[Restriction]
    boosts: dict[str, Boost]
    max_boost: Quantity | None
    # The same pod as `_before_first_call` gives it.
    rewound: "GuardedPod | None" = None

    def size(self) -> Sizing:
        if self.rewound and (again := self.rewound.size()).held:
            return _from(self.request.spec, again)
        return self.request.size(self.restrictions, boosts=self.boosts, max_boost=self.max_boost)

    @property
    def inputs(self) -> tuple[object, ...]:
        """Besides the request's settings. The rest of the request is for the guards alone."""
        of, rewound = self.request, self.rewound and self.rewound.inputs
        asked = self.restrictions, self.boosts, self.max_boost
        return of.spec, of.vpa, of.ranges, of.boosted, of.pin, asked, rewound


def size_new_pod(
    pod: Pod,
    flags: Flags,
    view: ClusterView,
    settings_of: Callable[[Autoscaler], Settings],
    *,
    now: float,
) -> tuple[Autoscaler, Sizing] | None:
    guarded = guard_new_pod(pod, flags, view, settings_of, now=now)
    return (guarded.request.vpa.real, guarded.size()) if guarded else None


def guard_new_pod(
    pod: Pod,
    flags: Flags,
    view: ClusterView,
    settings_of: Callable[[Autoscaler], Settings],
    *,
    now: float,
    is_first: Callable[[Autoscaler], bool] = lambda _: True,
) -> GuardedPod | None:
    """None if the pod is to be left as it is."""
    vpas = autoscalers_of(pod.owner, pod.labels, view.directory)
    owner = view.directory.workload(pod.owner) if pod.owner and pod.owner.built_in else None
    written = owner.template if owner else None
    if (effect := to_follow(vpas, pod.spec, written, view, settings_of, pod)) is None:
        return None
    return _guarded(effect, pod, flags, view, now=now, first=is_first(effect.vpa))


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


def _guarded(
    effect: InEffect, pod: Pod, flags: Flags, view: ClusterView, *, now: float, first: bool
) -> GuardedPod:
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

    def guarded(request: SizingRequest, rewound: GuardedPod | None = None) -> GuardedPod:
        restrictions = restrictions_for(request, flags.disable_guards)
        return GuardedPod(request, restrictions, boosts, flags.max_allowed_cpu_boost, rewound)

    before = _before_first_call(pod, request)
    return guarded(request, guarded(replace(request, spec=before)) if before else None)


def _boosted_by_us(pod: Pod, view: ClusterView) -> list[str]:
    if not (pod.owner and pod.boosted):
        return []
    owner, ranges = view.directory.workload(pod.owner), view.limit_range(pod.namespace)
    return boosted_containers(pod, owner, ranges)


def without_inherited_annotations(pod: Pod, view: ClusterView) -> list[Operation]:
    """A template that was copied from a running pod tells of what was done to that pod."""
    if not pod.annotations:
        return []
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
