"""A change of a workload's size, and the bound on how many are kept."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from vpa.model.override import PodSize
from vpa.model.resources import RESOURCES

MOST_ENTRIES = 32
# So many of the newest are always kept as they are.
_WHOLE = 12
# Advice moves a little while a rollout goes on, which makes no new change of it.
NEAR = 0.1


class Why(StrEnum):
    ADVICE = "Advice"
    OOM_KILL = "OOMKill"
    FLOOR = "Floor"
    UNSCHEDULABLE = "Unschedulable"
    ROLLBACK = "Rollback"
    REVERT = "Revert"


class Method(StrEnum):
    RESIZE = "Resize"
    EVICTION = "Eviction"
    ROLLOUT = "Rollout"
    # The webhook sized a pod that came for reasons of its own.
    NEW_POD = "NewPod"
    MIXED = "Mixed"


class Outcome(StrEnum):
    IN_PROGRESS = "InProgress"
    PROBATION = "Probation"
    DONE = "Done"
    ROLLED_BACK = "RolledBack"
    # A replacement went wrong, and a back-off began.
    FAILED = "Failed"
    # A resize was taken back before its node had done it, or a rollout never began.
    WITHDRAWN = "Withdrawn"
    SUPERSEDED = "Superseded"


class Entry(Struct, frozen=True, gc=False):
    number: int
    # When its first pod was changed, and its last.
    at: int
    last_at: int
    before: PodSize
    after: PodSize
    why: Why
    method: Method
    outcome: Outcome
    pods: int = 1
    # Over 1 if it stands for several routine changes in a row.
    steps: int = 1
    message: str = ""

    @property
    def is_open(self) -> bool:
        return self.outcome in (Outcome.IN_PROGRESS, Outcome.PROBATION)

    @property
    def is_routine(self) -> bool:
        return self.why is Why.ADVICE and self.outcome not in (Outcome.ROLLED_BACK, Outcome.FAILED)


# Oldest first.
Journal = tuple[Entry, ...]


def begun(at: float, before: PodSize, after: PodSize, why: Why, method: Method) -> Entry:
    return Entry(0, int(at), int(at), before, after, why, method, Outcome.IN_PROGRESS)


def with_pod(
    journal: Journal, change: Entry, near: float = NEAR, start: PodSize | None = None
) -> Journal:
    """One pod's change: part of the latest entry if that is its like, or else a new entry.

    A new entry begins from `start`, or else from what the pod had.
    """
    if not journal:
        return (replace(change, number=1),)
    *earlier, last = journal
    # A pod that has had the latest change is on to the next, however small that is.
    follows = are_near(change.after, last.after, near) and not are_near(change.before, last.after)
    sound = last.outcome in (Outcome.IN_PROGRESS, Outcome.PROBATION, Outcome.DONE)
    if follows and sound and change.why in (last.why, Why.ADVICE):
        outcome = last.outcome if last.is_open else change.outcome
        return (*earlier, replace(counting(last, change), outcome=outcome))
    if last.is_open:
        last = replace(last, outcome=Outcome.SUPERSEDED)
    new = replace(change, number=last.number + 1, before=start or change.before)
    return _bounded([*earlier, last, new])


def counting(entry: Entry, change: Entry) -> Entry:
    """With one more pod."""
    method = entry.method if change.method in (entry.method, Method.NEW_POD) else Method.MIXED
    return replace(entry, last_at=change.at, pods=entry.pods + 1, method=method)


def withdrawn(journal: Journal) -> Journal:
    if not (journal and journal[-1].is_open):
        return journal
    return (*journal[:-1], replace(journal[-1], outcome=Outcome.WITHDRAWN))


def latest_number(journal: Journal) -> int:
    return journal[-1].number if journal else 0


def are_near(one: PodSize, other: PodSize, share: float = 0) -> bool:
    """A byte or a millicore never counts. Nor does a container that only one of them has."""
    return all(
        abs(a - b) <= max(1, share * max(a, b))
        for name in one.keys() & other.keys()
        for resource in RESOURCES
        for a, b in zip(one[name].amounts(resource), other[name].amounts(resource), strict=True)
    )


def _bounded(entries: list[Entry]) -> Journal:
    """Old routine changes are joined, and then dropped. They never push out any other kind."""
    if len(entries) <= MOST_ENTRIES:
        return tuple(entries)
    old = range(len(entries) - _WHOLE)
    routine = [n for n in old if entries[n].is_routine]
    if (first := next((n for n in routine if n + 1 in routine), None)) is not None:
        entries[first : first + 2] = [_joined(entries[first], entries[first + 1])]
    else:
        del entries[routine[0] if routine else _least_notable(entries[: len(old)])]
    return tuple(entries)


def _least_notable(entries: list[Entry]) -> int:
    """A leak brings one rescue after another, which must not push out a rollback either."""
    rescues = (n for n, each in enumerate(entries) if each.why is Why.OOM_KILL)
    return next(rescues, 0)


def _joined(first: Entry, second: Entry) -> Entry:
    return replace(
        second,
        at=first.at,
        before=first.before,
        method=first.method if first.method is second.method else Method.MIXED,
        pods=first.pods + second.pods,
        steps=first.steps + second.steps,
    )
