"""What a workload's pods should have, and what their replacements would get."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from updater.snapshot.cluster import ClusterSnapshot
from updater.snapshot.priority import Priority, observed, priority_of
from updater.snapshot.quota_needs import QuotaNeeds
from vpa.model.boosts import boosted_containers
from vpa.model.comparison import asks_less
from vpa.model.footprint import as_created, successor
from vpa.model.guards import SizingRequest, obstacle_to_resizing, restrictions_for
from vpa.model.guards.floors import for_bound
from vpa.model.guards.kueue import ADMISSION_GATE, booking_of
from vpa.model.node import Size
from vpa.model.originals import originals_of
from vpa.model.ownership import owner_chain
from vpa.model.pin import InEffect
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Hold
from vpa.model.reference import Ref
from vpa.model.resizability import Booking
from vpa.model.sizing import Bound, Restriction, Sizing
from vpa.model.state import Bounds
from vpa.model.workload import Workload


class Assessment(NamedTuple):
    """What a running pod would get, and how far it is from that."""

    sizing: Sizing
    priority: Priority


class Sizer:
    """Reads each fact once and keeps it, so that its answers do not move with the caches.

    Equal records are the very same object, so replicas share an answer by `id`.
    """

    def __init__(
        self,
        effect: InEffect,
        cluster: ClusterSnapshot,
        effect_for: Callable[[PodSpec], InEffect] | None = None,
    ) -> None:
        """`effect_for` is for a revert, which takes each pod to its own controller's template."""
        self._effect, self._effect_for, self._cluster = effect, effect_for, cluster
        self._vpa = vpa = effect.vpa
        self.pin = effect.pin
        self._directory, self._disabled = cluster.view.directory, cluster.flags.disable_guards
        self._placement_of = cluster.nodes.placement_of
        self.ranges = cluster.view.limit_range(vpa.namespace)
        # Those that the webhook knows of, and those that running pods are sized within.
        self._recorded = self.bounds = cluster.view.record(vpa).bounds
        self._controllers: dict[Ref, Workload | None] = {}
        self._assessments: dict[object, Assessment] = {}
        self._predictions: dict[object, Sizing] = {}
        # Nodes differ in many ways, which come to few sets of restrictions.
        self._variants: dict[object, list[tuple[list[Restriction], Assessment]]] = {}
        self._rooms: dict[Ref | None, dict[int, tuple[Size, ...]]] = defaultdict(dict)
        self._has_quotas = bool(cluster.view.quotas(vpa.namespace))
        self.quota_needs = QuotaNeeds()

    def within(self, bounds: Bounds) -> "Sizer":
        other = copy(self)
        other.bounds, other._assessments, other._variants = bounds, {}, {}
        return other

    @property
    def bounds_are_recorded(self) -> bool:
        """Those that the replacement of an evicted pod would be held to."""
        ours, recorded = (
            [f for f in each.floors if not f.but_first] for each in (self.bounds, self._recorded)
        )
        return ours == recorded

    def controller(self, ref: Ref | None) -> Workload | None:
        if ref and ref not in self._controllers:
            self._controllers[ref] = self._directory.workload(ref)
        return self._controllers[ref] if ref else None

    def template_of(self, pod: Pod) -> PodSpec | None:
        """Its controller's, with the API server's defaults."""
        owner = self._built_in_owner(pod)
        return as_created(owner.template, self.ranges) if owner and owner.template else None

    def boosted(self, pod: Pod) -> list[str]:
        """A boost that no resize can take back is just a size, which a new pod would not get."""
        boosted = boosted_containers(pod, self._built_in_owner(pod), self.ranges)
        return [] if boosted and self.resize_obstacle(pod) else boosted

    def keeps_boost(self, pod: Pod) -> list[str]:
        """The containers whose CPU stays as it is. Without the gate a resize still ends a boost,
        but an eviction would only bring the next one."""
        if self._cluster.flags.feature_gates.cpu_startup_boost:
            return self.boosted(pod)
        boosted = () if self._vpa.mode.resizes else self.boosted(pod)
        return [name for name in boosted if self._vpa.boost_for(name)]

    def booking(self, pod: Pod) -> Booking | None:
        chain = owner_chain(pod.owner, self._directory)
        return booking_of(pod.labels, pod.gates, chain, self._directory)

    def waits_for_our_sake(self, pod: Pod) -> bool:
        """Kueue has not admitted it, and we have made it larger than its template."""
        template = self.template_of(pod) if ADMISSION_GATE in pod.gates else None
        return template is not None and asks_less(template, pod.spec)

    def resize_obstacle(self, pod: Pod) -> Hold | None:
        return obstacle_to_resizing(pod, self.booking(pod), self._cluster.view, self._disabled)

    def likeness(self, pod: Pod) -> tuple[object, ...]:
        """Equal for pods that are sized alike. The last part is about its nodes."""
        return (
            id(pod.actual),
            id(pod.spec),
            id(pod.annotations),
            pod.owner,
            pod.uid in self.bounds.spared,
            pod.killed,
            self._rooms_for(pod),
        )

    def assess(self, pod: Pod, *, in_place: bool = True) -> Assessment:
        """`in_place` counts only in a mode that resizes."""
        like = self.likeness(pod)
        if (known := self._assessments.get(key := (like, in_place))) is None:
            request = self.request(pod, pod.actual, in_place=in_place and self._vpa.mode.resizes)
            limits = restrictions_for(request, self._disabled)
            variants = self._variants.setdefault((like[:-1], in_place), [])
            if (known := next((each for were, each in variants if were == limits), None)) is None:
                size_for = partial(self._size_for, request, limits)
                priority = priority_of(sizing := size_for("target"), size_for, observed(pod))
                variants.append((limits, known := Assessment(sizing, priority)))
            self._assessments[key] = known
        return known

    def predict(self, pod: Pod, *, first: bool = True) -> Sizing:
        """How the webhook would size the pod's replacement, before any boost."""
        key = id(pod.spec), self._rooms_for(pod), pod.owner, first
        if key not in self._predictions:
            owner = self._built_in_owner(pod)
            spec = successor(pod.spec, owner.template if owner else None, self.ranges)
            request = replace(
                self.request(pod, spec),
                boosted=(),
                template=None,
                unrecorded_bounds=None,
                killed=(),
                spared=False,
                first=first,
            )
            self._predictions[key] = self.size(request)
        return self._predictions[key]

    def size(self, request: SizingRequest) -> Sizing:
        return self._size_for(request, restrictions_for(request, self._disabled), "target")

    def request(self, pod: Pod, spec: PodSpec, *, in_place: bool = False) -> SizingRequest:
        chain, template = owner_chain(pod.owner, self._directory), self.template_of(pod)
        own = self._effect_for(template) if self._effect_for and template else None
        vpa, settings, pin = own or self._effect
        return SizingRequest(
            vpa=vpa,
            settings=settings.without_removals() if in_place else settings,
            spec=spec,
            placement=self._placement_of(pod),
            chain=chain,
            view=self._cluster.view,
            now=self._cluster.now,
            in_place=in_place,
            booking=booking_of(pod.labels, pod.gates, chain, self._directory),
            boosted=self.keeps_boost(pod),
            originals=originals_of(pod, template, settings) if in_place else None,
            charged=pod.charged if in_place else (),
            template=template,
            unrecorded_bounds=self.bounds,
            killed=pod.killed,
            spared=pod.uid in self.bounds.spared,
            pin=pin,
        )

    def _size_for(self, request: SizingRequest, limits: list[Restriction], bound: Bound) -> Sizing:
        sizing = request.size(for_bound(limits, bound), bound)
        if self._has_quotas:
            self.quota_needs.note(request, sizing)
        return sizing

    def _rooms_for(self, pod: Pod) -> tuple[Size, ...]:
        """All that a size takes from a placement, of which a DaemonSet has one for each pod."""
        placement, known = self._placement_of(pod), self._rooms[pod.owner]
        if (rooms := known.get(id(placement))) is None:
            found = self._cluster.view.rooms(placement, pod.owner) if pod.owner else ()
            rooms = known[id(placement)] = tuple(found)
        return rooms

    def _built_in_owner(self, pod: Pod) -> Workload | None:
        """A custom kind has no template, and its scale may yet be read afresh."""
        return self.controller(pod.owner) if pod.owner and pod.owner.built_in else None
