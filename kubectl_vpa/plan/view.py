"""A plan for people: one table of what changes, and then each remark once, with whom it is for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from kubectl_vpa.output.terminal import amount, count, text
from kubectl_vpa.plan.document import (
    ContainerChange,
    FleetPlan,
    PodGroup,
    Remark,
    Totals,
    WorkloadPlan,
)
from vpa.model.resources import CPU, MEMORY, RESOURCES

_HEADERS = ("WORKLOAD", "PODS", "HOW", "CONTAINER", "RESOURCE", "REQUEST", "LIMIT")
# Of a longer list that needs no action, or that the table shows too, the rest is only counted.
_MOST_NAMED = 12
_BRIEF = ("LowerMemoryLimit", "LowerCPULimit", "UpdateMode")
_WIDEST_PROSE = 120
_WRITES = {
    "create": "a VPA is created in mode {after}; it has no advice yet, so plan again once it has",
    "change": "the VPA goes from mode {before} to {after}",
    "delete": "the VPA is deleted; running pods keep their size, and new ones get their template's",
}
_PROBATION = Remark("Probation", "one pod has to stay well at the smaller size before the others")


def show(plan: FleetPlan, out: Console) -> None:
    def name(each: WorkloadPlan) -> str:
        own = each.workload.lower() or f"vpa/{each.autoscaler}"
        own += f" ({each.node_class})" if each.node_class else ""
        return own if plan.namespace else f"{each.namespace}/{own}"

    def section(
        title: str, remarks: Callable[[WorkloadPlan], Iterable[Remark]], *, whole: bool = True
    ) -> None:
        concerned: defaultdict[Remark, dict[str, None]] = defaultdict(dict)
        for each in plan.workloads:
            for remark in remarks(each):
                concerned[remark][name(each)] = None
        if concerned:
            out.print(Text("\n") + text(title, "bold"))
        for remark in sorted(concerned, key=lambda each: each.reason):
            line = text(remark.reason, "yellow") + text(f": {remark.message}")
            _indented(out, line, 2)
            names, brief = list(concerned[remark]), not whole or remark.reason in _BRIEF
            _indented(out, text(_listed(names, len(plan.workloads), brief=brief)), 6)

    out.print(text(_heading(plan), "bold"))
    section("VPAs", _of_autoscaler)
    if rows := [(each, list(_rows(each))) for each in plan.workloads if each.changes]:
        lines: list[tuple[Sequence[str], str]] = [(_HEADERS, "bold")]
        for each, (first, *others) in rows:
            label, style = (f"{name(each)} !", "yellow") if each.cautions else (name(each), "")
            lines += [((label, *first), style), *((("", *row), style) for row in others)]
        out.print(Text("\n") + _aligned(lines), soft_wrap=True)
    section("Worth a second look (!)", lambda each: each.cautions)
    section("Floors", lambda each: each.floors)
    section("Holds", _of_holds)
    section("Pace", _of_pace, whole=False)
    section("In force now, and taken as lifted", lambda each: each.lifted, whole=False)
    section("No change", _of_calm, whole=False)
    for paragraph, style in (_summed_up(plan.totals), "bold"), (plan.notes, "dim"):
        if paragraph:
            out.print()
        for line in paragraph:
            _indented(out, text(line, style), 0)


def _heading(plan: FleetPlan) -> str:
    where = f"namespace {plan.namespace}" if plan.namespace else "all namespaces"
    if plan.policies:
        supposed = f"If AutoscalingPolicy {', '.join(plan.policies)} were applied, in {where}"
        return supposed + ("" if plan.workloads else ", no VPA would be affected.")
    if not plan.workloads:
        return f"No VPA in {where} is selected; try -n, -A or another -l, or a policy with -f."
    return f"If {count(len(plan.workloads), 'VPA')} in {where} were switched on"


def _rows(plan: WorkloadPlan) -> Iterator[Sequence[str]]:
    for group in plan.changed_pods:
        yield from _lines(str(len(group.names)), _how(group), group.containers)
    ends = [[each.after for each in group.containers] for group in plan.changed_pods]
    if plan.changes_new_pods and [each.after for each in plan.new_pod] not in ends:
        yield from _lines("", "new pods" if ends else "new pods only", plan.new_pod)


def _how(group: PodGroup) -> str:
    words = ["under way" if group.action == "finish" else group.action]
    words += ["restart"] if group.restarts else []
    words += [f"{group.steps} steps"] if group.steps > 1 else []
    if group.later_steps:
        words.append("later" if group.later_steps == group.steps else f"{group.later_steps} later")
    return ", ".join(words)


def _lines(pods: str, how: str, containers: list[ContainerChange]) -> Iterator[Sequence[str]]:
    """One for each resource that changes."""
    lines = []
    for each in containers:
        name, old, new = each.name, each.before, each.after
        for resource in RESOURCES:
            request = old.requests.get(resource), new.requests.get(resource)
            limit = old.limits.get(resource), new.limits.get(resource)
            if request[0] != request[1] or limit[0] != limit[1]:
                lines.append(
                    (name, resource, _change(resource, *request), _change(resource, *limit))
                )
                name = ""
    for number, line in enumerate(lines or [("", "", "same", "same")]):
        yield (*(("", "") if number else (pods, how)), *line)


def _change(resource: str, old: int | None, new: int | None) -> str:
    return amount(resource, old) + ("" if old == new else f" -> {amount(resource, new)}")


def _of_autoscaler(plan: WorkloadPlan) -> Iterator[Remark]:
    if action := plan.autoscaler_action:
        message = _WRITES[action].format(before=plan.mode_before, after=plan.mode)
        if action == "change" and plan.mode == plan.mode_before:
            message = f"the VPA is brought in line with its policy, and stays in mode {plan.mode}"
        yield Remark(action.capitalize(), message)
    if plan.changed_settings:
        yield Remark("Settings", f"new values for {', '.join(plan.changed_settings)}")


def _of_pace(plan: WorkloadPlan) -> Iterator[Remark]:
    if plan.probation:
        yield _PROBATION
    yield from (Remark("Later", each.waits_for) for each in plan.pods if each.waits_for)


def _of_calm(plan: WorkloadPlan) -> Iterator[Remark]:
    told = plan.holds or plan.floors or plan.autoscaler_action
    if not (told or plan.changes):
        yield Remark("UpToDate", "the pods are at their advice, or near enough")


def _of_holds(plan: WorkloadPlan) -> Iterable[Remark]:
    """Replicas are held alike, each with its name in the message. A new VPA has been told of."""
    found: dict[object, Remark] = {}
    for each in () if plan.autoscaler_action == "create" else plan.holds:
        found.setdefault((each.reason, CPU in each.message, MEMORY in each.message), each)
    return found.values()


def _listed(names: list[str], of: int, *, brief: bool) -> str:
    if len(names) == of > _MOST_NAMED:
        return f"all {of:,} workloads"
    if brief and len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return ", ".join(names)


def _aligned(lines: Sequence[tuple[Sequence[str], str]]) -> Text:
    """Each has its cells and a style. A rich Table takes seconds over a thousand workloads."""
    widths = [max(map(len, column)) for column in zip(*(cells for cells, _ in lines), strict=True)]
    padded = (("  ".join(map(str.ljust, cells, widths)), style) for cells, style in lines)
    return Text("\n").join(text(line.rstrip(), style) for line, style in padded)


def _summed_up(totals: Totals) -> list[str]:
    if not totals.workloads:
        return []
    pods = f"{totals.pods_evicted:,} evicted, {totals.pods_resized:,} resized"
    pods += f" ({totals.pods_restarted:,} with a restart)" if totals.pods_restarted else ""
    pods += f", {totals.pods_rolled_out:,} replaced by a rollout" if totals.pods_rolled_out else ""
    pods += f"; {totals.pods_later:,} of them later" if totals.pods_later else ""
    lines = [
        f"Workloads        {totals.workloads_changed:,} of {totals.workloads:,} change",
        f"Pods             of {totals.pods:,}: {pods}",
    ]
    for resource, title in (CPU, "CPU requests   "), (MEMORY, "Memory requests"):
        old, new = totals.requests_before[resource], totals.requests_after[resource]
        share = f" ({new / old - 1:+.0%})" if old and old != new else ""
        lines.append(f"{title}  {_change(resource, old, new)}{share}")
    return lines


def _indented(out: Console, line: Text, by: int) -> None:
    out.print(Padding(line, (0, 0, 0, by)), width=min(out.width, _WIDEST_PROSE))
