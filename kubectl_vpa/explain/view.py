"""An explanation, for the terminal."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from kubectl_vpa.explain.chart import chart
from kubectl_vpa.explain.document import (
    Amounts,
    ClassOfNodes,
    Derivation,
    Explanation,
    HoldReason,
    NewPod,
    PodAction,
    Safety,
)
from kubectl_vpa.output.terminal import amount, table, text
from vpa.model.reasons import Reason
from vpa.model.resources import CPU, RESOURCES

_WIDEST_CHART = 60
_NAMED_PODS = 5
_ACTIONS = {
    "evict": "bold yellow",
    "rollout": "bold green",
    "resize": "bold green",
    "wait": "yellow",
    "keep": "dim",
}


def show(explanation: Explanation, out: Console) -> None:
    for indent, part in _parts(explanation, out):
        out.print(Padding.indent(part, indent) if indent else part)


def _parts(found: Explanation, out: Console) -> Iterator[tuple[int, RenderableType]]:
    about = f"  {found.target or 'no target'}, mode {found.mode}"
    yield 0, Text.assemble(text(f"{found.namespace}/{found.name}", "bold"), text(about))
    for container in found.containers:
        yield from _heading(f"Container {container.name}", container.history)
        for derivation in container.resources:
            yield 0, ""
            yield 2, text("CPU" if derivation.resource == CPU else "Memory", "bold")
            yield from ((4, line) for line in _chart(derivation, container.name, found, out))
            yield 4, _steps(derivation)
            if derivation.discrepancy:
                yield 4, text(derivation.discrepancy, "yellow")
    if not found.containers:
        yield from _heading("Advice", "there is none yet, and no history")
    yield from _node_classes(found.node_classes)
    yield from _heading("A new pod", found.new_pod.note)
    if found.new_pod.containers:
        yield 2, _new_pod(found.new_pod)
    yield from ((2, _hold(each)) for each in found.new_pod.held)
    yield from _safety(found.safety)
    yield from _heading("Pods", "what the updater's next pass would do")
    yield from _pod_actions(found.pods)
    if found.conclusion:
        yield 2, _hold(found.conclusion)
    if found.conditions:
        yield from _heading("Conditions", "as the programs last wrote them")
        grid = table("", "")
        for each in found.conditions:
            said = ": ".join(filter(None, (each.reason, each.message)))
            grid.add_row(text(f"{each.type}={each.status}"), text(said))
        yield 2, grid
    if found.notes:
        yield from _heading("Notes", "")
        yield from ((2, text(note)) for note in found.notes)


def _node_classes(classes: list[ClassOfNodes]) -> Iterator[tuple[int, RenderableType]]:
    if not classes:
        return
    yield from _heading("Node classes", f"by {classes[0].label}")
    grid = table("VALUE", "PODS", "CONTAINER", "CPU", "MEMORY", "", right=("PODS",))
    for each in classes:
        head = [text(each.value), text(str(each.pods))]
        for name, target in each.targets.items():
            sizes = (amount(r, target[r]) if r in target else "" for r in RESOURCES)
            grid.add_row(*head, text(name), *sizes)
        if not each.targets:
            grid.add_row(
                *head, "", "", "", text("the workload's advice, for lack of its own", "dim")
            )
    yield 2, grid


def _heading(title: str, remark: str) -> Iterator[tuple[int, RenderableType]]:
    yield 0, ""
    yield 0, Text.assemble(text(title, "bold cyan"), text(remark and f"  {remark}", "dim"))


def _chart(derivation: Derivation, container: str, found: Explanation, out: Console) -> list[Text]:
    if not derivation.histogram:
        return []
    marks = {
        step.detail.split()[0]: step.amount
        for step in derivation.steps
        if step.name == "percentile"
    }
    if derivation.target is not None:
        marks["target"] = derivation.target
    requested = {pod.requests.get(container, {}).get(derivation.resource) for pod in found.pods}
    request = requested.pop() if len(requested) == 1 else None
    # One far beyond the usage would squeeze the histogram into a corner.
    if request and request <= 3 * max(marks.values(), default=0):
        marks["request"] = request
    width = max(20, min(_WIDEST_CHART, out.width - 12))
    plain = out.options.ascii_only
    return chart(derivation.resource, derivation.histogram, marks, width=width, plain=plain)


def _steps(derivation: Derivation) -> RenderableType:
    resource, grid, before = derivation.resource, table("", "", ""), None
    grid.columns[1].justify = "right"
    for step in derivation.steps:
        style = "dim" if step.amount == before else ""
        cells = (step.name, amount(resource, step.amount), step.detail)
        grid.add_row(*(text(cell, style) for cell in cells))
        before = step.amount
    bounds = (
        f"{amount(resource, derivation.lower_bound)} to {amount(resource, derivation.upper_bound)}"
    )
    detail = "in the status" + ("" if derivation.target is None else f", with the bounds {bounds}")
    target = text(amount(resource, derivation.target), "bold")
    grid.add_row(text("target", "bold"), target, text(detail))
    return grid


def _new_pod(pod: NewPod) -> RenderableType:
    grid = table("CONTAINER", "RESOURCE", "REQUEST", "LIMIT", "")
    for each in pod.containers:
        for resource in RESOURCES:
            notes = [n.removeprefix(f"{resource} ") for n in each.notes if n.startswith(resource)]
            grid.add_row(
                text(each.name if resource == CPU else ""),
                text(resource),
                text(_change(resource, each.template_requests, each.requests)),
                text(_change(resource, each.template_limits, each.limits)),
                text(", ".join(notes)),
            )
    return grid


def _safety(safety: Safety) -> Iterator[tuple[int, RenderableType]]:
    if safety.bounds:
        yield from _heading("Floors", "and ceilings")
        grid = table("CONTAINER", "RESOURCE", "BOUND", "")
        for each in safety.bounds:
            sides = {
                "request >=": each.least_request,
                "limit >=": each.least_limit,
                "limit <=": each.most_limit,
            }
            said = "\n".join(f"{side} {amount(each.resource, n)}" for side, n in sides.items() if n)
            why = _hold(HoldReason(each.reason, each.message))
            grid.add_row(text(each.container), text(each.resource), Text(said, no_wrap=True), why)
        yield 2, grid
    if safety.watched_pods:
        yield from _heading("Probation", "pods whose size was lowered of late")
        grid = table("POD", "STATE", "SINCE", "")
        for pod in safety.watched_pods:
            grid.add_row(*map(text, (pod.name, pod.state, pod.since, pod.note)))
        yield 2, grid
    if safety.failed_sizes:
        yield from _heading("Failed sizes", "forgotten when the pod template changes")
        grid = table("CONTAINER", "RESOURCE", "REQUEST", "LIMIT", "AT")
        for size in safety.failed_sizes:
            amounts = (amount(size.resource, n) for n in (size.request, size.limit))
            grid.add_row(*map(text, (size.container, size.resource, *amounts, size.at)))
        yield 2, grid


def _pod_actions(actions: list[PodAction]) -> Iterator[tuple[int, RenderableType]]:
    """Replicas that fare alike are told of once."""
    groups: dict[str, list[PodAction]] = {}
    for pod in actions:
        key = repr((pod.requests, pod.action, pod.reason, pod.message, pod.after))
        groups.setdefault(key, []).append(pod)
    grid = table("", "")
    for alike in sorted(groups.values(), key=lambda each: list(_ACTIONS).index(each[0].action)):
        first = alike[0]
        names = ", ".join(each.name for each in alike[:_NAMED_PODS])
        more = f" and {len(alike) - _NAMED_PODS} more" if len(alike) > _NAMED_PODS else ""
        lines = [text(names + more, "bold")]
        for container, has in first.requests.items():
            gets = (first.after or first.requests).get(container, has)
            sizes = ", ".join(f"{each} {_change(each, has, gets)}" for each in RESOURCES)
            lines.append(text(f"{container}: {sizes}"))
        lines.append(
            text(f"because {first.message}" if first.after else f"{first.reason}: {first.message}")
        )
        grid.add_row(text(first.action, _ACTIONS[first.action]), Text("\n").join(lines))
    if actions:
        yield 2, grid
        yield 0, ""


def _change(resource: str, before: Amounts, after: Amounts) -> str:
    had, gets = (amount(resource, each.get(resource)) for each in (before, after))
    return had if before.get(resource) == after.get(resource) else f"{had} -> {gets}"


def _hold(hold: HoldReason) -> Text:
    style = "bold" if Reason(hold.reason).routine else "bold yellow"
    return Text.assemble(text(hold.reason, style), text(f": {hold.message}"))
