"""A comparison as a table, as JSON and as a page. The first strategy is the baseline."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from rich.table import Table

from kubectl_vpa.output import terminal
from kubectl_vpa.output.charts import Line, timeline
from kubectl_vpa.output.html import render
from kubectl_vpa.simulate.scores import RISKS, ReplayResult, Scores, riskier, scores_of
from kubectl_vpa.simulate.trace import Trace
from kubectl_vpa.simulate.variants import VARIANTS
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import DAY

LIMITS = (
    "Each workload is one pod whose memory limit is its request. Its first day is not scored. "
    "Resizes are taken as free and instant, and nothing shorter than a step is seen."
)
# The page stays small enough to open and to send.
_MOST_CHARTED = 24


class Measure(NamedTuple):
    """A score as it is shown: its JSON key, its label and its number format."""

    key: str
    label: str
    form: str

    def of(self, scores: Scores) -> str:
        return "-" if scores[self.key] is None else format(scores[self.key], self.form)


MEASURES = (
    Measure("cpuSaved", "CPU saved", "z.1%"),
    Measure("memorySaved", "Memory saved", "z.1%"),
    Measure("cpuReservedOverUsed", "CPU reserved / used", ".2f"),
    Measure("memoryReservedOverUsed", "Memory reserved / used", ".2f"),
    Measure("cpuShortTime", "CPU short, time", ".2%"),
    Measure("cpuShortDemand", "CPU short, demand", ".2%"),
    Measure("overrunsPerDay", "Memory overruns a day", ".4f"),
    Measure("overrunTime", "Memory overrun time", ".4%"),
    Measure("resizesPerDay", "Resizes a day", ".2f"),
    Measure("resizesPerDayP95", "Resizes a day, p95", ".1f"),
)


class Summary:
    """The scores of several replays, side by side."""

    def __init__(self, trace: Trace, outcomes: list[ReplayResult]) -> None:
        self._trace = trace
        self._outcomes = outcomes
        self._baseline = outcomes[0]
        self._scores = {each.name: scores_of(each, self._baseline) for each in outcomes}
        self._riskier = {
            name: riskier(scores, self._scores[self._baseline.name])
            for name, scores in self._scores.items()
        }
        self._days = float(trace.scored.sum() * trace.step_seconds / DAY)
        # One strategy alone has saved nothing against itself.
        self._measures = [m for m in MEASURES if outcomes[1:] or not m.key.endswith("Saved")]

    @property
    def heading(self) -> str:
        trace = self._trace
        workloads = f"{len(trace.names)} workload{'s' * (len(trace.names) != 1)}"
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
        return table

    def document(self) -> dict[str, object]:
        return {
            "source": self._trace.source,
            "stepSeconds": self._trace.step_seconds,
            "workloadDays": self._days,
            "baseline": self._baseline.name,
            "strategies": {
                each.name: {
                    "updateMode": VARIANTS[each.name].mode,
                    "scores": self._scores[each.name],
                    "risksAboveBaseline": self._riskier[each.name],
                    "workloads": {
                        name: self._of_workload(each, column)
                        for column, name in enumerate(self._trace.names)
                    },
                }
                for each in self._outcomes
            },
        }

    def page(self) -> str:
        sizes = self._baseline.sums["cpu_reserved"]
        largest = (-sizes).argsort(kind="stable")[:_MOST_CHARTED].tolist()
        workloads = [
            (
                self._trace.names[column],
                [
                    (each.name, self._of_workload(each, column), self._charts(each, column))
                    for each in self._outcomes
                ],
            )
            for column in largest
        ]
        return render(
            "kubectl_vpa.simulate",
            "simulation.html",
            heading=self.heading,
            limits=LIMITS,
            baseline=self._baseline.name,
            variants=VARIANTS,
            measures=self._measures,
            scores=self._scores,
            riskier=self._riskier,
            workloads=workloads,
            total=len(self._trace.names),
        )

    def _of_workload(self, outcome: ReplayResult, column: int) -> Scores:
        return scores_of(outcome, self._baseline, slice(column, column + 1))

    def _charts(self, outcome: ReplayResult, column: int) -> list[Markup]:
        trace = self._trace
        steps = slice((trace.stamps[:, column] >= 0).nonzero()[0][-1] + 1)
        times = (trace.stamps[0, column] + trace.elapsed[steps]).tolist()
        charts = []
        for number, (title, resource) in enumerate((("CPU", CPU), ("Memory", MEMORY))):
            if np.isnan(trace.usage[number, :, column]).all():
                continue
            used, requested = (
                list(zip(times, each[number, steps, column].tolist(), strict=True))
                for each in (trace.usage, outcome.requests)
            )
            lines = [Line("usage", "usage", used), Line("request", "advice", requested, True)]
            charts.append(timeline(title, resource, lines))
        return charts
