"""The order in which workloads are served, and so who gets room or budget that is short."""

from collections import Counter
from typing import NamedTuple

from updater.scene import Scene


class Ticket(NamedTuple):
    namespace: str
    urgent: bool
    grows: bool
    priority: int
    waited_passes: int
    diff: float


def ticket(scene: Scene) -> Ticket:
    first = scene.candidates[0]
    return Ticket(
        scene.vpa.namespace,
        first.urgent,
        first.priority.grows,
        first.pod.priority,
        scene.rollout.waited,
        first.priority.diff,
    )


def lacks_a_node(scene: Scene) -> bool:
    """Whether some pod would grow beyond what any node has free at the moment."""
    growing = {id(each.pod.actual): each.pod for each in scene.candidates if each.priority.grows}
    room = scene.fleet.room
    return any(not room.fits_now(pod, scene.predict(pod).after) for pod in growing.values())


def order(tickets: list[Ticket], *, short: bool) -> list[int]:
    """The tickets' indexes. Nobody blocks the line: one that cannot fit is passed by the next.

    Killed pods come first. While room is `short`, decreases are next, to free some; otherwise they
    are last. Among equals in pod priority, namespaces take turns, each with its longest waiter.
    """

    def rank(index: int) -> tuple[bool, bool, int]:
        each = tickets[index]
        return not each.urgent, each.grows == short and not each.urgent, -each.priority

    def need(index: int) -> tuple[int, float]:
        return -tickets[index].waited_passes, -tickets[index].diff

    served: Counter[object] = Counter()
    turns = {}
    for index in sorted(range(len(tickets)), key=need):
        served[line := (rank(index), tickets[index].namespace)] += 1
        turns[index] = served[line]
    return sorted(turns, key=lambda index: (rank(index), turns[index], need(index)))
