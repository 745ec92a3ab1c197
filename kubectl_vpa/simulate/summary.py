"""A comparison as a table, as JSON and as a page. The first strategy is the baseline."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from rich.table import Table

from kubectl_vpa.output import terminal
from kubectl_vpa.output.charts import Line, Point, timeline
from kubectl_vpa.output.html import render
from kubectl_vpa.simulate.rules import Rules
from kubectl_vpa.simulate.scores import (
    RISKS,
    Loss,
    ReplayResult,
    Scores,
    losses,
    riskier,
    scores_of,
)
from kubectl_vpa.simulate.traces.trace import Trace
from kubectl_vpa.simulate.variants import VARIANTS
from recommender.history.table import Floats
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import DAY

# The page stays small enough to open and to send.
_MOST_CHARTED = 24


class Measure(NamedTuple):
    """A score as it is shown: its JSON key, its label, its number format, and what it means."""

    key: str
    label: str
    form: str
    meaning: str = ""

    def of(self, scores: Scores) -> str:
        return "-" if scores[self.key] is None else format(scores[self.key], self.form)


MEASURES = (
    Measure(
        "cpuSaved",
        "CPU saved",
        "z.1%",
        "How much less CPU was requested than under the baseline. Below zero, more was.",
    ),
    Measure("memorySaved", "Memory saved", "z.1%", "How much less memory was requested."),
    Measure(
        "cpuReservedOverUsed",
        "CPU reserved / used",
        ".2f",
        "Cores requested for each core used. At 2, half of them were idle.",
    ),
    Measure(
        "memoryReservedOverUsed",
        "Memory reserved / used",
        ".2f",
        "Bytes requested for each byte used.",
    ),
    Measure(
        "cpuShortTime",
        "CPU short, time",
        ".2%",
        "The share of time with usage above the request, when a busy node slows the pod.",
    ),
    Measure(
        "cpuShortDemand",
        "CPU short, demand",
        ".2%",
        "The share of all CPU demand that was above the request.",
    ),
    Measure(
        "throttledMinutesPerDay",
        "Throttled minutes a day",
        ".1f",
        "How long a workload wanted more CPU than its limit.",
    ),
    Measure(
        "throttledDemand",
        "Throttled, demand",
        ".2%",
        "The share of all CPU demand that was above the limit.",
    ),
    Measure(
        "overrunsPerDay",
        "Memory overruns a day",
        ".4f",
        "How often a workload's memory passed its limit: an OOM kill. 0.1 is once in ten days.",
    ),
    Measure(
        "overrunTime",
        "Memory overrun time",
        ".4%",
        "The share of time in which it wanted more memory than its limit.",
    ),
    Measure(
        "resizesPerDay",
        "Resizes a day",
        ".2f",
        "How often a workload's size changed. Unless it is resized in place, each is a restart.",
    ),
    Measure(
        "resizesPerDayP95",
        "Resizes a day, p95",
        ".1f",
        "Only one workload in twenty changes more often than this.",
    ),
)
_BY_KEY = {each.key: each for each in (*MEASURES, Measure("overruns", "Memory overruns", ".0f"))}


class Summary:
    """The scores of several replays, side by side."""

    def __init__(
        self, trace: Trace, outcomes: list[ReplayResult], rules: Rules, caveats: str
    ) -> None:
        self._rules, self._caveats = rules, caveats
        self._trace = trace
        self._outcomes = outcomes
        self._baseline = outcomes[0]
        self._scores = {each.name: scores_of(each, self._baseline) for each in outcomes}
        self._riskier = {
            name: riskier(scores, self._scores[self._baseline.name])
            for name, scores in self._scores.items()
        }
        self._days = float(trace.scored.sum() * trace.step_seconds / DAY)
        # By strategy and workload.
        self._each = {
            each.name: {
                name: scores_of(each, self._baseline, slice(column, column + 1))
                for column, name in enumerate(trace.names)
            }
            for each in outcomes
        }
        theirs = self._each[self._baseline.name]
        self._worse_off = {
            strategy: {name: lost for name in own if (lost := losses(own[name], theirs[name]))}
            for strategy, own in self._each.items()
        }
        self._measures = [
            each
            for each in MEASURES
            # One strategy alone has saved nothing against itself.
            if outcomes[1:] or not each.key.endswith("Saved")
            if rules.cpu_ratio or not each.key.startswith("throttled")
        ]

    @property
    def heading(self) -> str:
        trace = self._trace
        workloads = terminal.count(len(trace.names), "workload")
        steps = terminal.span(trace.step_seconds)
        return f"{trace.source}: {workloads}, {self._days:.4g} workload-days at {steps} steps"

    def table(self) -> Table:
        table = terminal.table("", *self._scores, right=self._scores)
        for measure in self._measures:
            table.add_row(measure.label, *map(measure.of, self._scores.values()))
        if self._outcomes[1:]:
            known = sum(self._scores[self._baseline.name][risk] is not None for risk in RISKS)
            counts = [f"{len(risks)} of {known}" for risks in self._riskier.values()]
            table.add_row(f"Risks above {self._baseline.name}'s", "-", *counts[1:])
            worse = [
                f"{len(each)} of {len(self._trace.names)}" for each in self._worse_off.values()
            ]
            table.add_row("Workloads worse off", "-", *worse[1:])
        return table

    def worse_off_table(self) -> Table | None:
        figures = "Own", f"{self._baseline.name}'s"
        table = terminal.table("Worse off", "Under", "Cause", *figures, right=figures)
        for row in self._worse_off_rows():
            table.add_row(*map(terminal.text, row))
        return table if table.rows else None

    def document(self) -> dict[str, object]:
        return {
            "source": self._trace.source,
            "stepSeconds": self._trace.step_seconds,
            "workloadDays": self._days,
            "baseline": self._baseline.name,
            "cpuLimit": self._rules.cpu_ratio,
            "guards": self._rules.guards,
            "strategies": {
                each.name: {
                    "updateMode": VARIANTS[each.name].mode,
                    "scores": self._scores[each.name],
                    "risksAboveBaseline": self._riskier[each.name],
                    "worseOffCount": len(self._worse_off[each.name]),
                    "worseOff": {
                        name: [loss._asdict() for loss in lost]
                        for name, lost in self._worse_off[each.name].items()
                    },
                    "workloads": self._each[each.name],
                }
                for each in self._outcomes
            },
        }

    def page(self) -> str:
        sizes = self._baseline.sums["cpu_reserved"]
        names, losers = self._trace.names, set().union(*self._worse_off.values())
        first = sorted(range(len(names)), key=lambda n: (names[n] not in losers, -sizes[n]))
        workloads = [
            (
                names[column],
                [
                    (each.name, self._each[each.name][names[column]], self._charts(each, column))
                    for each in self._outcomes
                ],
            )
            for column in first[:_MOST_CHARTED]
        ]
        return render(
            "kubectl_vpa.simulate",
            "simulation.html",
            heading=self.heading,
            limits=self._caveats,
            baseline=self._baseline.name,
            variants=VARIANTS,
            measures=self._measures,
            scores=self._scores,
            riskier=self._riskier,
            worse_off=self._worse_off,
            losses=self._worse_off_rows(),
            workloads=workloads,
            total=len(self._trace.names),
        )

    def _worse_off_rows(self) -> list[tuple[str, ...]]:
        return [
            (name, strategy, *_shown(loss))
            for strategy, workloads in self._worse_off.items()
            for name, lost in workloads.items()
            for loss in lost
        ]

    def _charts(self, outcome: ReplayResult, column: int) -> list[Markup]:
        trace = self._trace
        steps = slice((trace.stamps[:, column] >= 0).nonzero()[0][-1] + 1)
        times = (trace.stamps[0, column] + trace.elapsed[steps]).tolist()

        def points(amounts: Floats) -> list[Point]:
            return list(zip(times, amounts[steps, column].tolist(), strict=True))

        sizes = [
            a for each in self._outcomes for a in (each.requests, each.limits) if a is not None
        ]
        charts = []
        for number, (title, resource) in enumerate((("CPU", CPU), ("Memory", MEMORY))):
            if np.isnan(trace.usage[number, :, column]).all():
                continue
            requests, limits = outcome.requests[number], outcome.limits
            lines = [Line("usage", "usage", points(trace.usage[number]))]
            lines.append(Line("request", "advice", points(requests), True))
            if limits is not None and (limits[number, :, column] > requests[:, column]).any():
                lines.append(Line("limit", "limit", points(limits[number]), True))
            highest = np.nan_to_num([each[number, steps, column] for each in sizes]).max()
            charts.append(timeline(title, resource, lines, reach=float(highest)))
        return charts


def _shown(loss: Loss) -> tuple[str, str, str]:
    measure = _BY_KEY[loss.score]
    return measure.label, format(loss.value, measure.form), format(loss.baseline, measure.form)
