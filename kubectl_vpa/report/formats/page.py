"""The HTML page."""

from collections import Counter
from collections.abc import Iterable

import yaml
from markupsafe import Markup

from kubectl_vpa.output.charts import Level, Line, Tone, distribution, timeline
from kubectl_vpa.output.html import render
from kubectl_vpa.report import words
from kubectl_vpa.report.rows import HOURS_A_MONTH, Finding, Measure, Row
from kubectl_vpa.report.targets import Source
from kubectl_vpa.report.totals import Report
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MEMORY

_TITLES = {CPU: "CPU", MEMORY: "Memory"}
_TONES = {
    Finding.AT_RISK: "bad",
    Finding.NO_REQUEST: "bad",
    Finding.OVERSIZED: "warn",
    Finding.FITS: "good",
    Finding.NO_ADVICE: "muted",
}
_MOST_NAMED = 5
_NEAR_THE_LIMIT = 0.9
# A limit further above everything else would flatten the chart.
_FURTHEST_LIMIT = 2


def as_html(report: Report) -> str:
    return render("kubectl_vpa.report", "report.html", **page_values(report))


def page_values(report: Report) -> dict[str, object]:
    """What `report.html` and `parts.html` need, and any template that extends or imports them."""
    # A row's number is its anchor on the page.
    numbered = list(enumerate(report.rows))
    groups: dict[Ref, list[tuple[int, Row]]] = {ref: [] for ref in report.workloads}
    for number, row in numbered:
        groups[row.workload].append((number, row))
    wasteful = [(n, row) for n, row in numbered if any(m.waste for m in row.measures.values())]
    risky = [(n, row) for n, row in numbered if row.finding is Finding.AT_RISK]
    risky.sort(key=lambda each: _danger(each[1]), reverse=True)
    return {
        "report": report,
        "groups": groups,
        "most_wasted": wasteful[:_MOST_NAMED],
        "most_at_risk": risky[:_MOST_NAMED],
        "first_steps": _first_steps(report.rows),
        "words": words,
        "titles": _TITLES,
        "tones": _TONES,
        "chart": _chart,
        "as_yaml": _as_yaml,
        "hours": HOURS_A_MONTH,
    }


def _danger(row: Row) -> tuple[bool, float]:
    """Memory near its limit comes first: that ends in a kill, and the rest in slowness."""
    risks = {name: each for name, each in row.measures.items() if each.finding is Finding.AT_RISK}
    fatal = MEMORY in risks and _share_of_limit(risks[MEMORY]) >= _NEAR_THE_LIMIT
    shares = (max(_share_of_request(each), _share_of_limit(each)) for each in risks.values())
    return fatal, max(shares)


def _share_of_request(measure: Measure) -> float:
    return measure.usage.high / measure.request if measure.usage and measure.request else 0


def _share_of_limit(measure: Measure) -> float:
    usage = measure.usage
    return (usage.peak or usage.high) / measure.limit if usage and measure.limit else 0


def _first_steps(rows: Iterable[Row]) -> list[tuple[str, int]]:
    """If no row has advice, the commonest remarks, each with its number of rows."""
    remarks: Counter[str] = Counter()
    for row in rows:
        if any(each.advice is not None for each in row.measures.values()):
            return []
        remarks[row.remark] += 1
    return remarks.most_common(_MOST_NAMED)


def _as_yaml(row: Row) -> str:
    block = {part: dict(amounts) for part, amounts in row.resources.items()}
    return yaml.safe_dump({"resources": block}, sort_keys=False)


def _chart(row: Row, resource: str) -> Markup:
    measure, title = row.measures[resource], _TITLES[resource]
    usage, levels = measure.usage, _levels(measure)
    if usage is None:
        return distribution(title, resource, "", [], levels) if levels else Markup()
    if usage.series is not None:
        times, amounts = (each.tolist() for each in usage.series)
        line = Line("busiest pod", "usage", list(zip(times, amounts, strict=True)))
        return timeline(title, resource, [line], levels)
    history = "how often used" if resource == CPU else "daily peaks"
    label = "pods now" if usage.source is Source.METRICS else history
    return distribution(title, resource, label, usage.bars, levels)


def _levels(measure: Measure) -> list[Level]:
    used = measure.usage and (measure.usage.peak or measure.usage.high)
    reach = _FURTHEST_LIMIT * max(
        each or 0 for each in (measure.request, measure.advised_request, used)
    )
    wanted: list[tuple[str, Tone, int | None]] = [
        ("request", "request", measure.request),
        ("advised", "advice", measure.advised_request),
        ("limit", "limit", measure.limit if (measure.limit or 0) <= reach else None),
    ]
    return [Level(label, tone, amount) for label, tone, amount in wanted if amount is not None]
