"""Where a workload's running pods end once its VPA is switched on, and what they wait for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs

from kubectl_vpa.output.terminal import span
from kubectl_vpa.report.sizing import switched_on
from kubectl_vpa.report.targets import TargetWorkload
from updater.flags import Flags
from updater.plan.causes import cause_of, meets_eviction_requirements
from updater.plan.timer import Timer
from updater.snapshot.sizer import Assessment, Sizer
from vpa.model.autoscaler import Mode
from vpa.model.comparison import same_size
from vpa.model.footprint import qos_of
from vpa.model.guards.direction import may_fall_at
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Reason
from vpa.model.sizing import Restriction
from vpa.model.times import format_instant

# At 1% a step, this takes a request down to a hundredth.
_MOST_STEPS = 500


@dataclass(frozen=True, slots=True)
class Ending:
    """One pod's last size."""

    spec: PodSpec
    # What keeps it from the advice for good.
    held: list[Restriction] = field(default_factory=list)
    # What any change has to wait for, and what only a decrease has to.
    waits: list[str] = field(default_factory=list)
    decrease_waits: list[str] = field(default_factory=list)


def endings(target: TargetWorkload, *, now: float) -> list[Ending] | None:
    """One for each live pod. None if its VPA would not be followed."""
    settings = target.settings
    if target.sizer is None or not target.follows_advice:
        return None
    if not (pods := target.live_pods):
        return []
    patient = settings
    if settings.min_history_before_decrease:
        patient = settings.model_copy(update={"min_history_before_decrease": 0})
    sizer = target.sizer.for_running_pods(target.vpa, patient, target.memory_peaks, now=now)
    course = _Course(target, sizer, target.sizer.flags, now)
    return [course.ending(pod) for pod in pods]


@dataclass(slots=True)
class _Course:
    target: TargetWorkload
    sizer: Sizer
    flags: Flags
    now: float
    # By the `id` of an assessment, which replicas share.
    _known: dict[int, Ending] = field(default_factory=dict)
    # The sizer knows a spec by its `id`, so none may be freed while it is in use.
    _steps: list[Pod] = field(default_factory=list)

    def ending(self, pod: Pod) -> Ending:
        first = self._assess(pod)
        if id(first) not in self._known:
            self._known[id(first)] = self._follow(pod, first)
        return self._known[id(first)]

    def _follow(self, pod: Pod, first: Assessment) -> Ending:
        stepwise, resizes = self.target.settings.max_decrease is not None, self._resizes
        assessment, last, steps = first, pod, 0
        held = first.sizing.held
        while steps < _MOST_STEPS and self._is_due(last, assessment, started_at=-math.inf):
            sizing = assessment.sizing if resizes or stepwise else self.sizer.predict(last)
            after, held = sizing.after, sizing.held
            if same_size(after, last.actual):
                break
            self._steps.append(last := structs.replace(last, spec=after, actual=after))
            steps += 1
            if not stepwise:
                break
            assessment = self._assess(last)
        held = [each for each in held if each.reason is not Reason.MAX_DECREASE]
        if not steps:
            return Ending(pod.actual, held)
        waits = self._waits(pod, first, last.actual)
        return Ending(last.actual, held, [*waits], [*self._decrease_waits(steps)])

    @property
    def _resizes(self) -> bool:
        return self.target.vpa.mode.resizes or self.target.vpa.mode is Mode.OFF

    def _assess(self, pod: Pod) -> Assessment:
        in_place = self.sizer.assess(pod)
        only_by_a_new_pod = any(each.in_place_only for each in in_place.sizing.held)
        if only_by_a_new_pod and self.target.vpa.mode is not Mode.IN_PLACE:
            return self.sizer.assess(pod, in_place=False)
        return in_place

    def _is_due(self, pod: Pod, assessment: Assessment, *, started_at: float | None) -> bool:
        aged, vpa = structs.replace(pod, started_at=started_at), self.target.vpa
        return bool(cause_of(aged, assessment.priority, vpa, self.flags, Timer(self.now)))

    def _waits(self, pod: Pod, first: Assessment, end: PodSpec) -> Iterator[str]:
        obstacle = self._why_not_resized(pod, end) if self._resizes else ""
        replaced = bool(obstacle) or not self._resizes
        because = f"{obstacle}, and " if obstacle else ""
        if replaced and (cause := self._why_not_evicted(first)):
            yield f"the size comes with the next rollout or run, since {because}{cause}"
        elif replaced and (budget := self._spent_budget(pod)):
            yield f"the size waits, since {because}PodDisruptionBudget {budget} allows no eviction"
        elif not self._is_due(pod, first, started_at=pod.started_at):
            age = span(self.flags.in_recommendation_bounds_eviction_lifetime_threshold)
            yield f"a pod within the advice's bounds changes once it is {age} old"

    def _why_not_resized(self, pod: Pod, end: PodSpec) -> str:
        if obstacle := self.sizer.resize_obstacle(pod):
            return obstacle.message
        was, becomes = qos_of(pod.actual), qos_of(end)
        return "" if was is becomes else f"no resize can make a {was} pod {becomes}"

    def _spent_budget(self, pod: Pod) -> str:
        """A rollout evicts no pod, so no budget holds it."""
        target = self.target
        budgets = () if target.settings.replace_by == "rollout" else target.spent_budgets
        return next((each.name for each in budgets if each.selector.matches(pod.labels)), "")

    def _why_not_evicted(self, first: Assessment) -> str:
        target, vpa = self.target, switched_on(self.target.vpa)
        least = vpa.min_replicas or self.flags.min_replicas
        if not vpa.mode.evicts:
            return f"the mode is {vpa.mode}"
        if target.ref.kind in ("Job", "CronJob"):
            return "a Job's pods are not evicted"
        if len(target.live_pods) < least and target.settings.replace_by != "rollout":
            return f"mode {vpa.mode} evicts no pod of fewer than {least} replicas"
        if vpa.eviction_requirements and not meets_eviction_requirements(first.sizing, vpa):
            return "the change does not meet the VPA's evictionRequirements"
        return ""

    def _decrease_waits(self, steps: int) -> Iterator[str]:
        settings = self.target.settings
        if self.now < (at := may_fall_at(settings, self.target.vpa.status)):
            until = "there is history" if at == math.inf else format_instant(at)
            yield f"min-history-before-decrease makes the saving wait until {until}"
        if steps > 1:
            yield f"max-decrease makes the saving take {steps} steps, each with a probation"
