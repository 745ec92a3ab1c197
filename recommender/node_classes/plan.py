"""Which classes a VPA has, and when one has learned enough to go by."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from vpa.model.autoscaler import Autoscaler
from vpa.model.node import NodeClass, Size
from vpa.model.node_class import MOST_CLASSES
from vpa.model.pod import Pod
from vpa.model.reference import Ref

# Of the workload's history, for a class that began with it but for a pod that was a little late.
_NEARLY_ALL = 0.9


def chosen(
    known: Mapping[NodeClass, float], present: Mapping[NodeClass, Size]
) -> Collection[NodeClass]:
    """`known` tells when each last had a sample, and `present` how large its nodes are.

    One that has pods keeps its place. Large nodes are let in first, since the workload's advice
    suits them least, and take the place of the classes that have been gone the longest.
    """
    staying = [each for each in known if each in present]
    new = sorted(
        present.keys() - known.keys(),
        key=lambda each: (-present[each].memory_bytes, -present[each].cpu_millis, each),
    )
    gone = sorted(known.keys() - present.keys(), key=lambda each: (-known[each], each))
    return [*staying, *new, *gone][:MOST_CLASSES]


def has_enough_history(own_days: Mapping[str, float], overall_days: Mapping[str, float]) -> bool:
    """By container. A day, or what the whole workload has if that is less."""
    return all(
        own >= min(1, _NEARLY_ALL * overall_days.get(name, 0)) for name, own in own_days.items()
    )


def left_to_the_vpa(
    autoscalers: Iterable[Autoscaler], pods_of: Mapping[Ref, Sequence[Pod]]
) -> dict[str, list[Pod] | None]:
    """By the UID of a VPA whose classes have advice: the pods that still go by its own, if any.

    The others are no cause to write its bounds. Those jump from one class's usage to another's
    where a percentile falls between the two, as the median does with as many pods in each.
    """
    taken: dict[tuple[str, Ref], set[str]] = {}
    for each in autoscalers:
        if each.parent and each.parent.target and each.target and each.status.advice:
            uids = taken.setdefault((each.parent.uid, each.parent.target), set())
            uids.update(pod.uid for pod in pods_of.get(each.target, ()))
    return {
        uid: [pod for pod in pods_of.get(target, ()) if pod.uid not in uids] or None
        for (uid, target), uids in taken.items()
    }
