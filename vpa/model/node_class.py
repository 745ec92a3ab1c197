"""The setting `size-by`: a DaemonSet's pods, in classes by the value of a label of their nodes.

Each class stands as an autoscaler of its own, with the spec of its VPA and a name that is made from
both. So it has its own history, checkpoints, record, probation and journal, by the usual code.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from msgspec import structs

from vpa.model.autoscaler import Autoscaler
from vpa.model.node import Node, NodeClass
from vpa.model.ownership import serves
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.settings import Settings
from vpa.model.state import ClassAdvice, RecommenderRecord, StateRecord
from vpa.model.status import (
    APPLIED,
    LOW_CONFIDENCE,
    SIZE_HELD,
    Condition,
    Status,
    condition,
    history_note,
)
from vpa.model.times import format_instant

MOST_CLASSES = 256

_NAME = re.compile(r"(.+)\.class-[0-9a-f]{12}")
LONGEST_VPA_NAME = 253 - len(".class-") - 12

NodeOf = Callable[[str], Node | None]
# By a VPA's namespace and name.
RecordedClasses = Mapping[tuple[str, str], list[ClassAdvice]]


def label_for(vpa: Autoscaler, settings: Settings) -> str:
    """Empty if it has no classes. A policy may give the setting to workloads of any kind."""
    applies = vpa.target and vpa.target.built_in and vpa.target.kind == "DaemonSet"
    return settings.size_by if applies else ""


def last_label(recorded: Iterable[ClassAdvice]) -> str:
    """To go by while a VPA's settings cannot be read, so that a typo loses nothing."""
    return min((each.nodes.label for each in recorded), default="")


def node_of(pod: Pod, nodes: NodeOf) -> Node | None:
    """A DaemonSet's pod names its node in its affinity before it is bound to it."""
    if pod.node:
        return nodes(pod.node)
    names = pod.placement.node_names() or set()
    return nodes(names.pop()) if len(names) == 1 else None


def class_of(node: Node | None, label: str) -> NodeClass | None:
    return NodeClass(label, node.labels[label]) if node and label in node.labels else None


def record_name(vpa: Autoscaler, nodes: NodeClass) -> str:
    return f"{vpa.name}.class-{hashlib.sha256(str(nodes).encode()).hexdigest()[:12]}"


def autoscaler_for(vpa: Autoscaler, recorded: ClassAdvice) -> Autoscaler:
    name = record_name(vpa, recorded.nodes)
    return structs.replace(
        vpa,
        name=name,
        uid=vpa.uid + name.removeprefix(vpa.name),
        status=Status(recorded.advice, _conditions(vpa, recorded), vpa.status.observed_generation),
        node_class=recorded.nodes,
        parent=vpa,
    )


def _conditions(vpa: Autoscaler, recorded: ClassAdvice) -> tuple[Condition, ...]:
    """The VPA's, but for those that tell of its own record and its own history."""
    found = {
        each.type: each for each in vpa.status.conditions if each.type not in (APPLIED, SIZE_HELD)
    }
    if recorded.history_begins is not None:
        note = history_note(format_instant(recorded.history_begins))
        overall = found.get(LOW_CONFIDENCE) or condition(LOW_CONFIDENCE, False)
        found[LOW_CONFIDENCE] = structs.replace(overall, message=note)
    return tuple(found.values())


def _counts(recorded: ClassAdvice, vpa: Autoscaler) -> bool:
    """Nobody keeps it up to date once the VPA has been given to another recommender."""
    return bool(recorded.advice) and serves(recorded.recommender, vpa)


def parent_name(name: str) -> str:
    """Of the VPA, if this is the name of one of its classes; else empty."""
    return found[1] if (found := _NAME.fullmatch(name)) else ""


def history_key(vpa: Autoscaler) -> Ref | None:
    """What the history of its pods is kept under. No workload can have a class's."""
    if vpa.target and vpa.node_class:
        return structs.replace(vpa.target, name=f"{vpa.target.name}/{vpa.node_class}")
    return vpa.target


def for_pod(
    vpa: Autoscaler,
    label: str,
    pod: Pod,
    nodes: NodeOf,
    record_of: Callable[[Autoscaler], StateRecord],
) -> Autoscaler:
    """Its class, once that has advice, and else the VPA."""
    if label and (own := class_of(node_of(pod, nodes), label)):
        recorded = record_of(Autoscaler(vpa.namespace, record_name(vpa, own))).node_class
        if recorded and _counts(recorded, vpa):
            return autoscaler_for(vpa, recorded)
    return vpa


def by_vpa(records: Iterable[StateRecord | RecommenderRecord]) -> RecordedClasses:
    found = defaultdict(list)
    for record in records:
        if record.node_class:
            found[record.namespace, record.node_class.vpa].append(record.node_class)
    return dict(found)


def split(
    vpa: Autoscaler, label: str, pods: Iterable[Pod], nodes: NodeOf, recorded: list[ClassAdvice]
) -> list[tuple[Autoscaler, list[Pod]]]:
    """As `for_pod` has it: first the VPA itself, then each class that has advice, pods or not."""
    groups: dict[str | None, tuple[Autoscaler, list[Pod]]] = {None: (vpa, [])}
    for each in sorted(recorded, key=lambda each: each.nodes):
        if _counts(each, vpa) and each.nodes.label == label:
            groups[each.nodes.value] = autoscaler_for(vpa, each), []
    for pod in pods:
        node = node_of(pod, nodes)
        groups.get(node.labels.get(label) if node else None, groups[None])[1].append(pod)
    return list(groups.values())
