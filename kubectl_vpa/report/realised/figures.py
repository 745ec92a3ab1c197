"""From a workload's running totals to what it saved in a period. None is never zero."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

from msgspec.structs import astuple

from kubectl_vpa.report.findings.rows import Prices
from updater.progress.savings import WRITE_AFTER_SECONDS, Rate, Savings, Totals
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR, format_instant

# The updater also has to come round to a workload that nothing else brings to its notice.
_USUAL_LAG_SECONDS = 2 * WRITE_AFTER_SECONDS


@dataclass(frozen=True, slots=True)
class Counted:
    """What the cluster says of one workload."""

    workload: Ref
    # One for each record: a workload has several if its nodes are in classes.
    savings: Sequence[Savings]
    # Of the pods that it has now.
    rate: Rate
    # Whether some container of its template lacks a request.
    lacks_request: bool = False


@dataclass(frozen=True, slots=True)
class Saved:
    """Negative where pods requested more than their templates."""

    core_hours: float | None = None
    gib_hours: float | None = None
    oom_kills: int | None = None
    rollbacks: int | None = None

    def money(self, prices: Prices | None) -> float | None:
        if prices is None or self.core_hours is None or self.gib_hours is None:
            return None
        return self.core_hours * prices.core_hour + self.gib_hours * prices.gib_hour


@dataclass(frozen=True, slots=True)
class Line:
    """One workload, over the part of the period that was counted."""

    workload: Ref
    saved: Saved
    since: int | None = None
    until: int | None = None
    remarks: Sequence[str] = ()


def start_of(seconds: float, *, now: float) -> int:
    """The midnight before, since the records have the totals of no other instant."""
    return int(max(0, now - seconds) // DAY * DAY)


def line_of(counted: Counted, *, start: int, now: int) -> Line:
    """`start` is a midnight."""
    every, remarks = counted.savings, []
    if not every:
        return Line(counted.workload, Saved(), remarks=["the updater has recorded no totals"])
    until = now
    if Rate(*map(sum, zip(*(astuple(each.rate) for each in every), strict=True))) != counted.rate:
        # The recorded rate has ended, and nothing says when.
        until = max(each.totals.at for each in every)
        if until < max(start, now - _USUAL_LAG_SECONDS):
            remarks.append(
                f"its pods have changed since the last count, at {format_instant(until)}"
            )
        if until < start:
            return Line(counted.workload, Saved(), remarks=remarks)
    # The totals of old midnights are dropped in time.
    while later := [
        s.midnights[0].at for s in every if s.midnights and s.since < start < s.midnights[0].at
    ]:
        start = max(later)
    ends = [(_totals_at(each, start), each.totals.continued(each.rate, until)) for each in every]

    def gain(field: str) -> int:
        return sum(getattr(last, field) - getattr(first, field) for first, last in ends)

    cpu, memory = gain("millicore_seconds") / 1000 / HOUR, gain("mebibyte_seconds") / 1024 / HOUR
    counts = gain("oom_kills"), gain("rollbacks")
    saved = Saved(cpu, memory, *counts)
    if gain("pod_seconds_without_template"):
        remarks.append("pods whose template cannot be read are left out")
        saved = saved if cpu or memory else Saved(None, None, *counts)
    if counted.lacks_request and min(cpu, memory) < 0:
        remarks.append("where its template has no request, all that pods request is growth")
    return Line(counted.workload, saved, max(start, min(s.since for s in every)), until, remarks)


def total_of(lines: Sequence[Line]) -> Saved:
    def total(field: str) -> Any:
        known = [value for each in lines if (value := getattr(each.saved, field)) is not None]
        return sum(known) if known else None

    return Saved(*(total(each.name) for each in fields(Saved)))


def _totals_at(savings: Savings, midnight: int) -> Totals:
    if midnight <= savings.since:
        return Totals(midnight)
    if midnight > savings.totals.at:
        return savings.totals.continued(savings.rate, midnight)
    known = Totals(savings.since), *savings.midnights, savings.totals
    before, after = next(pair for pair in pairwise(known) if pair[1].at >= midnight)
    share = (midnight - before.at) / (after.at - before.at)
    pairs = zip(astuple(before), astuple(after), strict=True)
    return Totals(*(old + round(share * (new - old)) for old, new in pairs))
