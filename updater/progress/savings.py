"""Running totals of what the pods' templates request, less what the pods do.

Nothing here moves with the time alone. The totals are brought forward when the rate changes or
there is something to count, and what they were at any midnight follows from a few earlier ones.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from updater.progress.journal.entry import Journal, Outcome
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Mode
from vpa.model.footprint import size_of
from vpa.model.pod import RESIZED_ANNOTATION, UPDATES_ANNOTATION, Pod, PodSpec
from vpa.model.resources import MIB
from vpa.model.times import DAY, HOUR

MOST_MIDNIGHTS = 35
# An HPA may change the rate in every pass, which must not cost a write each time.
WRITE_AFTER_SECONDS = HOUR


class Rate(Struct, frozen=True, gc=False):
    """What is saved at one moment. It is negative where pods request more than their templates."""

    cpu_millis: int = 0
    memory_bytes: int = 0
    pods_without_template: int = 0


class Totals(Struct, frozen=True, gc=False):
    """From the start of counting until `at`."""

    at: int
    millicore_seconds: int = 0
    mebibyte_seconds: int = 0
    pod_seconds_without_template: int = 0
    oom_kills: int = 0
    rollbacks: int = 0

    def continued(self, rate: Rate, until: int) -> "Totals":
        seconds = max(0, until - self.at)
        return Totals(
            self.at + seconds,
            self.millicore_seconds + rate.cpu_millis * seconds,
            self.mebibyte_seconds + round(rate.memory_bytes * seconds / MIB),
            self.pod_seconds_without_template + rate.pods_without_template * seconds,
            self.oom_kills,
            self.rollbacks,
        )


class Savings(Struct, frozen=True, gc=False):
    since: int
    totals: Totals
    # From `totals.at` on.
    rate: Rate = Rate()
    # Oldest first. Between two that are more than a day apart, the rate was steady.
    midnights: tuple[Totals, ...] = ()
    # The kills that the pods showed at the last look. Not recorded.
    seen_kills: tuple[tuple[str, str, float], ...] | None = None


def review(
    known: Savings | None, workload: WorkloadSnapshot, before: Journal, after: Journal
) -> Savings | None:
    """The journal is given as it was before this pass's review, and after."""
    now, pods = int(workload.cluster.now), workload.pods
    if known is None and workload.vpa.mode is Mode.OFF:
        return None
    known = known or Savings(now, Totals(now))
    kills = tuple(
        (pod.uid, each.name, each.kill.finished_at)
        for pod in pods
        for each in pod.statuses
        if each.kill
    )
    earliest = known.totals.at if known.seen_kills is None else known.since
    killed = sum(at > earliest for *_, at in set(kills).difference(known.seen_kills or ()))
    rolled_back = len(_rolled_back(after) - _rolled_back(before)) if after is not before else 0
    rate = rate_of(pods, workload.sizer.template_of)
    if killed or rolled_back or rate != known.rate:
        totals = known.totals.continued(known.rate, now)
        totals = replace(
            totals, oom_kills=totals.oom_kills + killed, rollbacks=totals.rollbacks + rolled_back
        )
        known = Savings(known.since, totals, rate, _midnights(known, now))
    return known if kills == known.seen_kills else replace(known, seen_kills=kills)


def rate_of(pods: Iterable[Pod], template_of: Callable[[Pod], PodSpec | None]) -> Rate:
    """Of the pods that Snug has sized, for as long as they take room on a node."""
    sized = [
        pod
        for pod in pods
        if (UPDATES_ANNOTATION in pod.annotations or RESIZED_ANNOTATION in pod.annotations)
        and pod.node
        and not pod.finished
    ]
    likes = [(id(pod.actual), pod.owner) for pod in sized]
    examples, cpu, memory, unknown = dict(zip(likes, sized, strict=True)), 0, 0, 0
    for like, number in Counter(likes).items():
        actual, template = examples[like].actual, template_of(examples[like])
        if template is None:
            unknown += number
            continue
        # An injected container is in no template, so it saves nothing.
        stated = tuple(template.container(each.name) or each for each in actual.containers)
        saved = size_of(replace(actual, containers=stated)) - size_of(actual)
        cpu, memory = cpu + number * saved.cpu_millis, memory + number * saved.memory_bytes
    return Rate(cpu, memory, unknown)


def can_wait(recorded: Savings, latest: Savings, *, now: float) -> bool:
    """Whether the record may lag, if nothing else is to be written.

    A restart goes on at the recorded rate, so that must not stay far too high, as after a Job.
    """
    was, has = recorded.rate, latest.rate
    pairs = (was.cpu_millis, has.cpu_millis), (was.memory_bytes, has.memory_bytes)
    halved = any(2 * abs(new) < abs(old) for old, new in pairs)
    return not halved and now < recorded.totals.at + WRITE_AFTER_SECONDS


def _midnights(known: Savings, now: int) -> tuple[Totals, ...]:
    """With the first and the last that have passed since the totals were brought forward."""
    day, at = int(DAY), known.totals.at
    passed = sorted(m for m in {at - at % day + day, now - now % day} if at < m <= now)
    more = (known.totals.continued(known.rate, midnight) for midnight in passed)
    return (*known.midnights, *more)[-MOST_MIDNIGHTS:]


def _rolled_back(journal: Journal) -> set[int]:
    return {each.number for each in journal if each.outcome is Outcome.ROLLED_BACK}
