"""From a VPA and its pods to the scene that the rules decide on. Nothing here does I/O."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from updater import boost, guards, revision, step
from updater.answers import is_running
from updater.budget import Group
from updater.priority import Cause, Priority, cause_of, observed, priority_of
from updater.rollout import Rollout
from updater.scene import Candidate, Fleet, Scene, template_of
from updater.unsettled import unsettled
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.footprint import successor
from vpa.model.guards import SizingRequest, restrictions_for
from vpa.model.guards.kueue import is_queued
from vpa.model.originals import originals_of
from vpa.model.ownership import owner_chain
from vpa.model.pod import OBSERVED_ANNOTATION, Pod, PodSpec
from vpa.model.reasons import Reason
from vpa.model.reference import Ref
from vpa.model.settings import Settings
from vpa.model.sizing import Sizing

_FAR_OFF = 0.25


class Assessment(NamedTuple):
    sizing: Sizing
    priority: Priority


# By kind of pod, an assessment and everything that it was worked out from.
Assessments = dict[object, tuple[Assessment, object]]


class Survey:
    def __init__(
        self, vpa: Autoscaler, settings: Settings, fleet: Fleet, earlier: Assessments | None = None
    ) -> None:
        """`earlier` are the `assessments` of the last pass, most of which still hold."""
        self._vpa = vpa
        self._settings = settings
        self._view = fleet.view
        self._directory = fleet.view.directory
        self._fleet = fleet
        self._flags = fleet.flags
        # Replicas share their records, so most of a workload is worked out once.
        self.assessments: Assessments = {}
        self._earlier = earlier or {}
        self._predictions: dict[object, Sizing] = {}

    def scene(self, pods: list[Pod], rollout: Rollout) -> Scene:
        rollout.review(self._vpa, pods, self._directory.workload, self._unsized)
        self._review_failures(rollout)
        # The cache may not show yet what the last pass did.
        evicted = {trial.uid for trial in rollout.trials}
        staying = [pod for pod in pods if not pod.deleting and pod.uid not in evicted]
        groups = self._groups([pod for pod in staying if pod.live], rollout)
        scene = Scene(self._vpa, self._settings, self._fleet, rollout, pods, groups, self.predict)
        scene.candidates += self._candidates(staying, scene)
        scene.candidates.sort(key=lambda candidate: candidate.rank)
        scene.held = [held for each, _ in self.assessments.values() for held in each.sizing.held]
        wants_more = scene.held or any(each.priority.grows for each in scene.candidates)
        rollout.waited = rollout.waited + 1 if wants_more else 0
        return scene

    def assess(self, pod: Pod) -> Assessment:
        key = id(pod.actual), id(pod.spec), id(pod.placement), pod.owner, id(pod.annotations)
        if (known := self.assessments.get(key)) is None:
            known = self.assessments[key] = self._assess(pod, self._earlier.get(key))
        return known[0]

    def predict(self, pod: Pod) -> Sizing:
        key = id(pod.spec), id(pod.placement), pod.owner
        if key not in self._predictions:
            request = replace(self._request(pod, self._successor(pod), in_place=False), boosted=())
            limits = restrictions_for(request, self._flags.disable_guards)
            self._predictions[key] = request.size(limits)
        return self._predictions[key]

    def _assess(
        self, pod: Pod, earlier: tuple[Assessment, object] | None
    ) -> tuple[Assessment, object]:
        vpa = self._vpa
        request = self._running(pod, in_place=vpa.mode.resizes)
        limits = restrictions_for(request, self._flags.disable_guards)
        own = pod.actual, pod.annotations, request.originals
        inputs = vpa, request.settings, request.ranges, limits, own
        if earlier and earlier[1] == inputs:
            return earlier
        target, lower, upper = (request.size(limits, b) for b in ("target", "lower", "upper"))
        return Assessment(target, priority_of(target, lower, upper, observed(pod))), inputs

    def _candidates(self, pods: list[Pod], scene: Scene) -> Iterator[Candidate]:
        updating = scene.updating
        for pod in pods:
            candidate = self._due(pod, scene) if updating or pod.annotations else None
            if pod.live and (pod.resize or pod.spec is not pod.actual):
                candidate = self._revised(pod, scene, candidate) or candidate
            if candidate:
                yield candidate
            elif updating and pod.live and (hold := unsettled(pod, self.assess(pod).sizing, scene)):
                scene.unsettled[pod.uid] = hold

    def _due(self, pod: Pod, scene: Scene) -> Candidate | None:
        vpa, flags, now = self._vpa, self._flags, self._fleet.now
        boosted, live = flags.feature_gates.cpu_startup_boost and pod.boosted, pod.live
        if boosted and (expired := boost.expired_boosts(pod, vpa, now=now)):
            return self._boost_removal(pod, expired)
        if not (scene.updating and (live or pod.unschedulable)):
            return None
        sizing, priority = self.assess(pod)
        # A boosted pod that is killed before it is ever Ready would be out of reach.
        cause = guards.hurry(pod, sizing, scene)
        if cause is None and live and not (boosted or step.would_restart_to_undo(pod, sizing)):
            cause = cause_of(pod, priority, vpa, flags, now=now)
        if cause is None and pod.ready and self._fleet.unconfirmed(pod):
            resize = step.smallest_resize(pod, scene, -1)
            if resize and resize.restarts:
                return step.as_candidate(pod, resize)
        return Candidate(pod, sizing, priority, cause) if cause else None

    def _revised(self, pod: Pod, scene: Scene, due: Candidate | None) -> Candidate | None:
        """The rules see to the rest of the pending resize of a pod that is `due` for one."""
        sizing, priority = self.assess(pod)
        rest = revision.without_refused_limit(pod, sizing, scene)
        if not (rest or (due and (scene.resizing or due.unboosts))):
            rest = revision.without_increase(pod, sizing, scene)
        if rest:
            return Candidate(pod, sizing, priority, Cause.PARTLY_REFUSED, revision=rest)
        if due is None and (advised := revision.up_to_advice(pod, sizing, scene)):
            return Candidate(pod, sizing, priority, Cause.OUTDATED, revision=advised)
        return None

    def _boost_removal(self, pod: Pod, expired: list[str]) -> Candidate | None:
        request = boost.before_boost(pod, self._running(pod, in_place=True), expired)
        afresh = request.size(restrictions_for(request, self._flags.disable_guards))
        sizing = boost.removal(pod, afresh, self._vpa, expired)
        if sizing is None or not pod.live:
            return None
        return Candidate(
            pod, sizing, Priority(grows=True, diff=float("inf")), Cause.BOOST_OVER, expired
        )

    def _running(self, pod: Pod, *, in_place: bool) -> SizingRequest:
        request = self._request(pod, pod.actual, in_place=in_place)
        if not in_place:
            return request
        originals = originals_of(pod, template_of(pod, self._view), self._settings)
        return replace(request, originals=originals, charged=pod.charged)

    def _request(self, pod: Pod, spec: PodSpec, *, in_place: bool) -> SizingRequest:
        chain = owner_chain(pod.owner, self._directory)
        return SizingRequest(
            vpa=self._vpa,
            settings=self._settings.without_removals() if in_place else self._settings,
            spec=spec,
            placement=pod.placement,
            chain=chain,
            view=self._view,
            now=self._fleet.now,
            in_place=in_place,
            queued=is_queued(pod.labels, pod.gates, chain, self._directory),
            boosted=pod.boosted if self._flags.feature_gates.cpu_startup_boost else (),
        )

    def _successor(self, pod: Pod) -> PodSpec:
        owner = self._directory.workload(pod.owner) if pod.owner else None
        ranges = self._view.limit_range(pod.namespace)
        return successor(pod.spec, owner.template if owner else None, ranges)

    def _unsized(self, pod: Pod) -> bool:
        """A new pod that we would evict again. The advice may move, but seldom by that much."""
        sizing, priority = self.assess(pod)
        if OBSERVED_ANNOTATION not in pod.annotations:
            return priority.changes
        # A quota gives the webhook what is free at that very moment, which cannot be foreseen.
        tight = any(each.reason is Reason.QUOTA for each in sizing.held)
        return priority.changes and priority.outside and priority.diff >= _FAR_OFF and not tight

    def _review_failures(self, rollout: Rollout) -> None:
        good, disabled = rollout.last_good, self._flags.disable_guards
        owner = self._directory.workload(good.owner) if good and good.owner else None
        if (
            good
            and owner
            and owner.failure
            and not rollout.trials
            and self._vpa.mode is not Mode.OFF
        ):
            rollout.refuse(owner.failure, self.predict(good).after)
        if rollout.back_off and "size-hold" in disabled:
            rollout.back_off.size_hold = None
        # With no canary to hold pods back, a back-off is only there to time the size's hold.
        idle = "canary" in disabled and not (rollout.back_off and rollout.back_off.size_hold)
        if idle or self._flags.dry_run:
            rollout.back_off = None

    def _groups(self, live: Iterable[Pod], rollout: Rollout) -> dict[Ref | None, Group]:
        groups: dict[Ref | None, Group] = {}
        resizes, monotonic = rollout.resizes, self._fleet.monotonic
        for pod in live:
            if (group := groups.get(pod.owner)) is None:
                group = groups[pod.owner] = Group(0, self._flags.eviction_tolerance, [])
            group.pods.append(pod)
            if (state := resizes.state(pod)) and is_running(state, resizes.waited(pod, monotonic)):
                group.disturbed.add(pod.uid)
        for owner, group in groups.items():
            workload = self._directory.workload(owner) if owner else None
            if workload and workload.replicas is not None:
                group.configured, group.desired = workload.replicas, workload.desired
            elif workload or (owner and not owner.built_in):
                # With only the live pods to go by, those that we took away still count.
                away = sum(
                    trial.owner == owner and not trial.replacement for trial in rollout.trials
                )
                group.configured = len(group.pods) + away
        return groups
