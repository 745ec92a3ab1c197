"""The history as a table, and as a document."""

from typing import NamedTuple

from rich.console import Console, RenderableType

from kubectl_vpa.output.sizes import change
from kubectl_vpa.output.terminal import table, text
from updater.progress.journal.entry import Entry, Outcome, are_near
from vpa.model.node import NodeClass
from vpa.model.override import PodSize
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES, Resources, as_text
from vpa.model.times import format_instant

_STYLES = {Outcome.ROLLED_BACK: "red", Outcome.FAILED: "red"}


class Change(NamedTuple):
    namespace: str
    vpa: str
    # None once the VPA has been deleted.
    target: Ref | None
    entry: Entry
    node_class: NodeClass | None = None

    @property
    def workload(self) -> str:
        return (
            f"{self.target.kind.lower()}/{self.target.name}" if self.target else f"vpa/{self.vpa}"
        )


def show(changes: list[Change], console: Console, *, namespaces: bool, workloads: bool) -> None:
    where = ["NAMESPACE"] * namespaces + ["WORKLOAD"] * workloads
    where += ["NODES"] * (classes := any(each.node_class for each in changes))
    headers = "TIME", *where, "#", "CONTAINER", "CPU", "MEMORY", "CAUSE", "BY", "PODS", "OUTCOME"
    grid, remarks = table(*headers, right=("#", "PODS")), []
    for each in changes:
        entry = each.entry
        head = [format_instant(entry.at), *[each.namespace] * namespaces]
        head += [*[each.workload] * workloads, *[str(each.node_class or "")] * classes]
        head.append(str(entry.number))
        cause = entry.why + (f" ({entry.steps} steps)" if entry.steps > 1 else "")
        tail: list[RenderableType] = [
            cause,
            entry.method,
            str(entry.pods),
            text(entry.outcome, _STYLES.get(entry.outcome, "")),
        ]
        for name in _changed_containers(entry):
            before, after = entry.before.get(name, Resources()), entry.after[name]
            grid.add_row(*head, name, *(change(r, before, after) for r in RESOURCES), *tail)
            head, tail = [""] * len(head), []
        if entry.message:
            of = f" of {each.namespace}/{each.vpa}" * workloads
            of += f" on nodes with {each.node_class}" if each.node_class else ""
            remarks.append(f"Change {entry.number}{of}: {entry.message}")
    console.print(grid)
    if remarks:
        console.print("", *remarks, sep="\n")


def _changed_containers(entry: Entry) -> list[str]:
    """All of them if none has changed, as when a pod was replaced to enforce its limit."""
    changed = [
        name
        for name, after in entry.after.items()
        if not are_near({name: entry.before.get(name, Resources())}, {name: after})
    ]
    return changed or list(entry.after)


def as_document(changes: list[Change]) -> dict[str, object]:
    return {"version": 1, "changes": list(map(_fields, changes))}


def _fields(each: Change) -> dict[str, object]:
    entry, target = each.entry, each.target
    return {
        "namespace": each.namespace,
        "vpa": each.vpa,
        "workload": f"{target.kind}/{target.name}" if target else None,
        **({"nodeClass": str(each.node_class)} if each.node_class else {}),
        "number": entry.number,
        "at": format_instant(entry.at),
        "lastAt": format_instant(entry.last_at),
        "before": _size(entry.before),
        "after": _size(entry.after),
        "cause": entry.why,
        "method": entry.method,
        "pods": entry.pods,
        "steps": entry.steps,
        "outcome": entry.outcome,
        "message": entry.message,
    }


def _size(size: PodSize) -> dict[str, object]:
    return {
        name: {"requests": as_text(each.requests), "limits": as_text(each.limits)}
        for name, each in size.items()
    }
