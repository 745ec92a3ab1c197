"""Usage over time against the request and the limit, with each change marked."""

import itertools
import math
from collections.abc import Sequence

from markupsafe import Markup

from kubectl_vpa.output.charts import Level, Line, Point, Tone, timeline
from kubectl_vpa.output.terminal import amount
from kubectl_vpa.report.findings.rows import Row
from updater.progress.journal.entry import Entry, Journal, Outcome, Why
from vpa.model.resources import CPU, Resources
from vpa.model.times import MINUTE

_SHORTEST_SECONDS = 5 * MINUTE
# Of the time shown, before the first change, so that the size before it is seen too.
_LEAD = 0.1
# A class in dashboard.css, its label, and whether it is for setbacks.
_MARKS: tuple[tuple[Tone, str, bool], ...] = (
    ("setback", "rollback or revert", True),
    ("change", "change", False),
)


def is_setback(entry: Entry) -> bool:
    """Whether it takes another change back."""
    return entry.why in (Why.ROLLBACK, Why.REVERT, Why.UNSCHEDULABLE)


def over_time(
    row: Row, resource: str, usage: Sequence[Point], journal: Journal, *, since: float, now: float
) -> Markup:
    """From `since`, or from the first thing that is known if that is later."""
    measure = row.measures[resource]
    # A withdrawn change never reached a container.
    made = [e for e in journal if e.outcome is not Outcome.WITHDRAWN and row.container in e.after]
    used = [(at, each) for at, each in usage if at >= since]
    used = list(itertools.dropwhile(lambda point: math.isnan(point[1]), used))
    firsts = [now - _SHORTEST_SECONDS, *(at for at, _ in used[:1])]
    start = max(since, min(firsts + [each.at - _LEAD * (now - each.at) for each in made]))

    lines = [Line("busiest pod", "usage", used)] if used else []
    sides: tuple[tuple[Tone, int | None], ...] = (
        ("request", measure.request),
        ("limit", measure.limit),
    )
    for side, (tone, present) in enumerate(sides):
        sizes = [
            (each, [size.amounts(resource)[side] for size in _sizes(each, row.container)])
            for each in made
        ]
        steps = [(-math.inf, before) for _, (before, _) in sizes[:1]]
        steps += [(each.last_at if each.steps > 1 else each.at, new) for each, (_, new) in sizes]
        points = staircase(steps, present or 0, start=start, now=now)
        if any(not math.isnan(each) for _, each in points):
            lines.append(Line(f"{tone} {amount(resource, present)}", tone, points))
    if not lines:
        return Markup()

    advised = measure.advised_request
    levels = [Level("advised", "advice", advised)] if advised else []
    drawn = [each for line in lines for _, each in line.points if not math.isnan(each)]
    top = max([*drawn, *(each.amount for each in levels)])
    for style, label, setback in _MARKS:
        times = [e.at for e in made if is_setback(e) == setback and start <= e.at <= now]
        if marks := [(at, each) for at in times for each in (0, top, math.nan)]:
            lines.append(Line(label, style, marks))
    return timeline("CPU" if resource == CPU else "Memory", resource, lines, levels)


def staircase(steps: Sequence[Point], present: float, *, start: float, now: float) -> list[Point]:
    """Both ends of each step, and then what the pods have now. An amount of 0 leaves a gap."""
    points = []
    spans = itertools.pairwise([*(steps or [(start, present)]), (now, present)])
    for (begin, size), (end, _) in spans:
        if end >= start and begin <= now:
            points += [(max(begin, start), size), (min(end, now), size)]
    return [(at, size or math.nan) for at, size in [*points, (now, present)]]


def _sizes(entry: Entry, container: str) -> tuple[Resources, Resources]:
    return entry.before.get(container, Resources()), entry.after[container]
