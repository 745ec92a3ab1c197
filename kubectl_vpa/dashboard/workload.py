"""What a workload's page shows: its changes, and what holds its size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from kubectl_vpa.cluster.records import journal_of
from kubectl_vpa.dashboard.chart import is_setback, over_time
from kubectl_vpa.dashboard.snapshot import Details, Snapshot
from kubectl_vpa.output.html import moment
from kubectl_vpa.output.sizes import change
from kubectl_vpa.output.terminal import amount
from kubectl_vpa.report import words
from kubectl_vpa.report.findings.rows import Row
from updater.progress.journal.entry import Entry, Journal
from vpa.model.reasons import Reason
from vpa.model.resources import RESOURCES, Resources
from vpa.model.state import Floor
from vpa.model.status import APPLIED, SIZE_HELD
from vpa.model.times import DAY, HOUR
from vpa.runtime.errors import FatalError

PERIODS = {"1h": HOUR, "6h": 6 * HOUR, "1d": DAY, "8d": 8 * DAY, "all": math.inf}
DEFAULT_PERIOD = "8d"

_TONES = {Reason.UP_TO_DATE.value: "good", Reason.STOPPED.value: "bad"}


class Hold(NamedTuple):
    reason: str
    message: str
    # Which object or condition says so.
    source: str
    tone: str = "warn"


class Change(NamedTuple):
    entry: Entry
    node_class: str
    # A line for each resource of each container that changed.
    sizes: list[str]
    setback: bool


@dataclass(frozen=True, slots=True)
class View:
    details: Details
    holds: list[Hold]
    # Each row with a chart for each resource.
    charts: list[tuple[Row, list[Markup]]]
    # The newest first.
    changes: list[Change]
    notes: list[str]
    period: str
    periods: tuple[str, ...] = tuple(PERIODS)


def view(snapshot: Snapshot, details: Details, period: str) -> View:
    now, notes = snapshot.report.heading.at, list(snapshot.notes)
    journals: dict[str, Journal] = {}
    for node_class, record in details.records.items():
        try:
            journals[node_class] = journal_of(record)
        except FatalError as error:
            notes.append(str(error))

    def chart(row: Row, resource: str) -> Markup:
        usage = row.measures[resource].usage
        if usage and usage.series is not None:
            points = list(zip(*(each.tolist() for each in usage.series), strict=True))
        else:
            key = row.workload, row.node_class, row.container, resource
            points = snapshot.readings.points(key)
        journal = journals.get(row.node_class, ())
        return over_time(row, resource, points, journal, since=now - PERIODS[period], now=now)

    changes = [
        Change(entry, node_class, list(_sizes(entry)), is_setback(entry))
        for node_class, journal in journals.items()
        for entry in journal
    ]
    changes.sort(key=lambda each: (each.entry.at, each.entry.number), reverse=True)
    charts = [(row, [chart(row, each) for each in RESOURCES]) for row in details.rows]
    return View(details, list(_holds(details, now=now)), charts, changes, notes, period)


def _holds(details: Details, *, now: float) -> Iterator[Hold]:
    if order := details.override:
        # From the order itself: an updater that is down would not have written it in a condition.
        what = "reverted" if order.reverts else "stopped"
        message = f"{order.subject} has been {what} since {moment(order.since)}"
        yield Hold(
            what.title(), f"{message}; `{order.resume_command}` ends that", "Override", "bad"
        )
    for each in details.vpa.status.conditions if details.vpa else ():
        told = order and each.reason == Reason.STOPPED
        if not told and (each.type == APPLIED or (each.type, each.status) == (SIZE_HELD, "True")):
            yield Hold(each.reason, each.message, each.type, _TONES.get(each.reason, "warn"))
    for node_class, record in details.records.items():
        source = f"Floor on nodes with {node_class}" if node_class else "Floor"
        for floor in record.bounds.floors:
            if floor.until > now:
                yield Hold(floor.reason, _floor_text(floor), source)


def _floor_text(floor: Floor) -> str:
    least = [
        f"{container} {resource} {side} {amount(resource, quantity)}"
        for container, size in floor.at_least.items()
        for side, quantities in (("request", size.requests), ("limit", size.limits))
        for resource, quantity in quantities.items()
    ]
    until = f" until {moment(floor.until)} at the latest" if floor.until < math.inf else ""
    return f"{floor.message}. At least: {', '.join(least)}{until}"


def _sizes(entry: Entry) -> Iterator[str]:
    for container, after in entry.after.items():
        before = entry.before.get(container, Resources())
        for resource in RESOURCES:
            if before.amounts(resource) != after.amounts(resource):
                text = change(resource, before, after).replace("->", "→")
                yield f"{container}, {words.NAMES[resource]}: {text}"
