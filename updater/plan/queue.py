"""The order in which workloads are served, and so who gets room or budget that is short."""

from collections import Counter
from typing import NamedTuple

from updater.plan import surge
from updater.plan.candidates import Selection
from vpa.model.reasons import Reason
from vpa.runtime.backlog import Backlog


class Ticket(NamedTuple):
    """A workload in the queue, by its neediest pod."""

    namespace: str
    urgent: bool
    grows: bool
    priority: int
    waited_passes: int
    diff: float
    # Passes in a row that have had no time for it.
    put_off: int = 0


def ticket(selection: Selection, wanting_more: Backlog, unserved: Backlog) -> Ticket:
    first, uid = selection.candidates[0], selection.context.vpa.uid
    pod, grows, diff = first.pod, first.priority.grows, first.priority.diff
    waited, put_off = wanting_more.waited(uid) + wants_more(selection), unserved.waited(uid)
    if selection.context.workload.replicas and selection.context.state.failures:
        put_off = -1  # Or a class of nodes that keeps failing would take every turn.
    return Ticket(pod.namespace, first.urgent, grows, pod.priority, waited, diff, put_off)


def is_idle(selection: Selection) -> bool:
    """Whether it has nothing to be done, and no bearing on what is done to or said of others."""
    context = selection.context
    has_classes = context.workload.replicas is not None
    return not (
        selection.candidates or context.state.rollout or has_classes or lacks_quota(selection)
    )


def lacks_quota(selection: Selection) -> bool:
    return any(each.reason is Reason.QUOTA for each in selection.held)


def wants_more(selection: Selection) -> bool:
    return bool(selection.held) or any(each.priority.grows for each in selection.candidates)


def lacks_a_node(selection: Selection) -> bool:
    """Whether some pod would grow, or surge, beyond what any node has free at the moment."""
    if any(surge.lacks_a_node(each.pod, selection.context) for each in selection.candidates[:1]):
        return True
    pods = (each.pod for each in selection.candidates if each.priority.grows)
    growing = {(id(pod.actual), pod.claims): pod for pod in pods}
    sizer, nodes = selection.context.workload.sizer, selection.context.workload.cluster.nodes
    return any(not nodes.fits(pod, sizer.predict(pod).after) for pod in growing.values())


def order(tickets: list[Ticket], *, short: bool) -> list[int]:
    """The tickets' indexes. Nobody blocks the line: one that cannot fit is passed by the next.

    Killed pods come first, and then whoever was put off. While room is `short`, decreases are next,
    to free some; otherwise they are last. Among equals in pod priority, namespaces take turns, each
    with its longest waiter.
    """

    def rank(index: int) -> tuple[bool, int, bool, int]:
        each = tickets[index]
        return (
            not each.urgent,
            -each.put_off,
            each.grows == short and not each.urgent,
            -each.priority,
        )

    def need(index: int) -> tuple[int, float]:
        return -tickets[index].waited_passes, -tickets[index].diff

    served: Counter[object] = Counter()
    turns = {}
    for index in sorted(range(len(tickets)), key=need):
        served[line := (rank(index), tickets[index].namespace)] += 1
        turns[index] = served[line]
    return sorted(turns, key=lambda index: (rank(index), turns[index], need(index)))
