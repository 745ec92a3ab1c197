"""From the courses that the workloads have taken to what is printed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

from msgspec import json

from kubectl_vpa.cluster.budgets import SpentBudget
from kubectl_vpa.cluster.programs import StandIns
from kubectl_vpa.plan import cautions
from kubectl_vpa.plan.course import Course, Fate, is_served
from kubectl_vpa.plan.document import (
    ContainerChange,
    ContainerSize,
    PodGroup,
    Remark,
    Totals,
    WorkloadPlan,
)
from updater.plan.actions import Evict, Resize, Rollout
from updater.snapshot.grouping import VpaPods
from updater.status.summary import boost_hold, left_alone, revert_heading
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.comparison import same_size
from vpa.model.footprint import amount_in, footprint
from vpa.model.pod import Container, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import RESOURCES
from vpa.model.settings import Settings
from vpa.model.sizing import Restriction, Sizing


@dataclass(slots=True)
class Subject:
    """A VPA that the plan is about, with what is true of it today."""

    group: VpaPods
    acting: StandIns
    # None if they cannot be read.
    settings: Settings | None
    new_pod: PodSpec | None
    write: str = ""
    lifted: list[Hold] = field(default_factory=list)


def workload_plan(
    subject: Subject,
    course: Course,
    new_pod: Sizing | None,
    settings: Settings | None,
    spent: Sequence[SpentBudget],
) -> WorkloadPlan:
    """The `settings` are those that it would have, with nothing lifted."""
    today, supposed = subject.group.vpa, course.selection.context.workload.stored
    sizes = [(fate.before.actual, fate.pod.actual) for fate in course.fates.values()]
    born = [(subject.new_pod, new_pod.after)] if subject.new_pod and new_pod else []
    alike = {(id(old), id(new)): (old, new) for old, new in (*sizes, *born)}
    changes = [each for each in alike.values() if not same_size(*each)]
    changed_settings = _differing(subject.settings, settings)
    doubts = [*cautions.of_sizes(changes), *cautions.of_disruptions(course, spent)]
    doubts += cautions.of_history(course) if changes and subject.write != "delete" else ()
    held = [*course.selection.held, *(new_pod.held if new_pod else ())]
    holds: list[Hold | Remark | Restriction] = [*_holds(course), *filterfalse(_is_a_floor, held)]
    if not (holds or course.fates or new_pod):
        holds.append(Hold(Reason.NO_PODS, "there is neither a pod nor a template to go by"))
    floors = [*filter(_is_a_floor, held), *_floors_stood_on(course, new_pod)]
    return WorkloadPlan(
        today.namespace,
        f"{today.target.kind}/{today.target.name}" if today.target else "",
        today.real.name,
        None if subject.write == "create" else today.mode,
        None if subject.write == "delete" else supposed.mode,
        subject.write,
        changed_settings,
        _groups(course.fates.values()),
        _containers(*born[0]) if born else [],
        course.probation,
        _remarks(floors),
        [] if subject.write == "delete" else _remarks(holds),
        _remarks([*doubts, *cautions.of_settings(changed_settings)]),
        _remarks(subject.lifted),
        str(today.node_class) if today.node_class else None,
    )


def totals(plans: Sequence[WorkloadPlan], courses: Sequence[Course]) -> Totals:
    groups = [group for plan in plans for group in plan.pods]
    fates = [fate for course in courses for fate in course.fates.values()]
    resized = [each for each in groups if each.action == "resize"]

    def pods(some: Iterable[PodGroup]) -> int:
        return sum(len(each.names) for each in some)

    return Totals(
        len({(each.namespace, each.autoscaler) for each in plans}),
        len({(each.namespace, each.autoscaler) for each in plans if each.changes}),
        len(fates),
        pods(each for each in groups if each.action == "evict"),
        pods(resized),
        pods(each for each in resized if each.restarts),
        pods(each for each in groups if each.later_steps),
        {name: sum(footprint(each.before.actual, name) for each in fates) for name in RESOURCES},
        {name: sum(footprint(each.pod.actual, name) for each in fates) for name in RESOURCES},
        pods(each for each in groups if each.action == "rollout"),
    )


def _holds(course: Course) -> Iterator[Hold | Remark]:
    selection = course.selection
    workload, vpa = selection.context.workload, selection.context.vpa
    if not is_served(vpa.namespace, course.acting.updating):
        yield Remark("OutOfScope", "the updater's flags leave this namespace out")
    if workload.override and workload.reverting:
        yield Hold(Reason.REVERTED, revert_heading(workload.override))
    if hold := left_alone(workload) or _why_idle(vpa):
        yield hold
    yield from course.holds.values()
    yield from selection.unsettled.values()
    if any(pod.annotations and workload.sizer.keeps_boost(pod) for pod in workload.pods):
        yield boost_hold(workload.cluster.flags.feature_gates.cpu_startup_boost)


def _is_a_floor(restriction: Restriction) -> bool:
    return bool(restriction.at_least or restriction.limit_at_least)


def _floors_stood_on(course: Course, new_pod: Sizing | None) -> Iterator[Restriction]:
    """One that raises a limit and leaves the request alone is not among a sizing's `held`."""
    workload = course.selection.context.workload
    alike = {id(pod.actual): pod for pod in workload.pods if pod.live and workload.updating}
    running = (workload.sizer.assess(pod).sizing for pod in alike.values())
    for sizing in filter(None, (*running, new_pod)):
        for floor in sizing.bounds:
            for name, least in floor.limit_at_least.items():
                resized = sizing.containers.get(name)
                if resized and resized.limits.get(floor.resource) == least:
                    yield floor


def _why_idle(vpa: Autoscaler) -> Hold | None:
    if vpa.mode is Mode.OFF:
        return Hold(Reason.UPDATE_MODE, "in mode Off the advice is only shown")
    if not vpa.status.advice:
        return Hold(Reason.NO_RECOMMENDATION, "there is no advice yet, so the size is not known")
    return None


def _groups(fates: Iterable[Fate]) -> list[PodGroup]:
    groups: list[PodGroup] = []
    alike: defaultdict[object, list[str]] = defaultdict(list)
    for fate in sorted(fates, key=lambda each: each.before.name):
        actions, before, after = fate.actions, fate.before.actual, fate.pod.actual
        if actions:
            kinds = set(map(type, actions))
            action = next(kind.verb for kind in (Evict, Rollout, Resize) if kind in kinds)
        else:
            action = "keep" if same_size(before, after) else "finish"
        restarts = any(each.disrupts and isinstance(each, Resize) for each in actions)
        cause = actions[0].candidate.cause if actions else ""
        how = action, restarts, len(actions), fate.later, fate.waits_for, cause
        containers = _containers(before, after)
        names = alike[how, json.encode(containers)]
        if not names:
            groups.append(PodGroup(names, *how, containers))
        names.append(fate.before.name)
    return groups


def _containers(before: PodSpec, after: PodSpec) -> list[ContainerChange]:
    return [
        ContainerChange(new.name, _size(before.container(new.name) or Container("")), _size(new))
        for new in after.lasting
    ]


def _size(container: Container) -> ContainerSize:
    sides = container.resources.requests, container.resources.limits
    return ContainerSize(*({r: amount_in(s, r) for r in RESOURCES if r in s} for s in sides))


def _differing(old: Settings | None, new: Settings | None) -> list[str]:
    if old is None or new is None or old is new:
        return []
    fields = Settings.model_fields.items()
    return [str(each.alias) for name, each in fields if getattr(old, name) != getattr(new, name)]


def _remarks(found: Iterable[Hold | Restriction | Remark]) -> list[Remark]:
    return list(dict.fromkeys(Remark(str(each.reason), each.message) for each in found))
