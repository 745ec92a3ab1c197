"""The HTML page."""

from markupsafe import Markup

from kubectl_vpa.output.charts import Level, Line, Tone, distribution, timeline
from kubectl_vpa.output.html import render
from kubectl_vpa.report import words
from kubectl_vpa.report.rows import HOURS_A_MONTH, Finding, Row
from kubectl_vpa.report.targets import Source
from kubectl_vpa.report.totals import Report
from vpa.model.resources import CPU

_TONES = {
    Finding.AT_RISK: "bad",
    Finding.NO_REQUEST: "bad",
    Finding.OVERSIZED: "warn",
    Finding.FITS: "good",
    Finding.NO_ADVICE: "muted",
}


def as_html(report: Report) -> str:
    return render("kubectl_vpa.report", "report.html", **page_values(report))


def page_values(report: Report) -> dict[str, object]:
    """What `report.html` needs, and any template that extends it."""
    return {
        "report": report,
        "words": words,
        "tones": _TONES,
        "chart": _chart,
        "spotlights": _spotlights(report),
        "hours": HOURS_A_MONTH,
    }


def _spotlights(report: Report) -> list[tuple[str, Row]]:
    """Drawn in the open, for a reader who clicks nothing, and for paper."""

    def need(row: Row) -> float:
        sizes = ((each.advice, each.request) for each in row.measures.values())
        return max(advice / request for advice, request in sizes if advice and request)

    running = [row for row in report.rows if row.pods]
    wasteful = next((row for row in running if row.finding is Finding.OVERSIZED), None)
    risky = max((row for row in running if row.finding is Finding.AT_RISK), key=need, default=None)
    named = ("Most wasted", wasteful), ("Most at risk", risky)
    return [(title, row) for title, row in named if row]


def _chart(row: Row, resource: str) -> Markup:
    measure, title = row.measures[resource], "CPU" if resource == CPU else "Memory"
    usage = measure.usage
    wanted: list[tuple[Tone, int | None]] = [
        ("request", measure.request),
        ("advice", measure.advice),
    ]
    levels = [Level(tone, tone, amount) for tone, amount in wanted if amount is not None]
    if usage is None:
        return distribution(title, resource, "", [], levels) if levels else Markup()
    if usage.series is not None:
        times, amounts = (each.tolist() for each in usage.series)
        line = Line("busiest pod", "usage", list(zip(times, amounts, strict=True)))
        return timeline(title, resource, [line], levels)
    history = "how often used" if resource == CPU else "daily peaks"
    label = "pods now" if usage.source is Source.METRICS else history
    return distribution(title, resource, label, usage.bars, levels)
