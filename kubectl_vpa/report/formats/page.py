"""The HTML page."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import yaml
from markupsafe import Markup

from kubectl_vpa.output.charts import Level, Line, Tone, distribution, timeline
from kubectl_vpa.output.html import render
from kubectl_vpa.report import words
from kubectl_vpa.report.findings.rows import HOURS_A_MONTH, Finding, Measure, Row
from kubectl_vpa.report.findings.totals import Report
from kubectl_vpa.report.targets import Source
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


class _Ranked(NamedTuple):
    """A row, its number, and the resource that it is ranked for."""

    number: int
    row: Row
    resource: str


def as_html(report: Report) -> str:
    return render("kubectl_vpa.report", "report.html", **page_values(report))


def page_values(report: Report) -> dict[str, object]:
    """What `report.html` and `parts.html` need, and any template that extends or imports them."""
    # A row's number is its anchor on the page.
    groups: dict[Ref, list[tuple[int, Row]]] = {ref: [] for ref in report.workloads}
    for number, row in enumerate(report.rows):
        groups[row.workload].append((number, row))
    return {
        "report": report,
        "groups": groups,
        "most_wasted": _most_wasted(report)[:_MOST_NAMED],
        "most_at_risk": _most_at_risk(report)[:_MOST_NAMED],
        "first_steps": _first_steps(report.rows),
        "words": words,
        "titles": _TITLES,
        "tones": _TONES,
        "chart": _chart,
        "as_yaml": _as_yaml,
        "hours": HOURS_A_MONTH,
    }


def _most_wasted(report: Report) -> list[_Ranked]:
    """Also those at risk, since a container can waste one resource and lack the other."""
    ranked = []
    for number, row in enumerate(report.rows):
        shares = {
            resource: each.waste / (each.requested or 1)
            for resource, each in row.measures.items()
            if each.waste and each.finding is not Finding.FITS
        }
        if shares:
            ranked.append(_Ranked(number, row, max(shares, key=shares.__getitem__)))
    return ranked


def _most_at_risk(report: Report) -> list[_Ranked]:
    ranked = []
    for number, row in enumerate(report.rows):
        risks = [
            (_danger(r, m), r) for r, m in row.measures.items() if m.finding is Finding.AT_RISK
        ]
        if risks:
            danger, resource = max(risks)
            ranked.append((danger, _Ranked(number, row, resource)))
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _danger(resource: str, measure: Measure) -> tuple[bool, float]:
    """Memory near its limit comes first: that ends in a kill, and the rest mostly in slowness."""
    if (usage := measure.usage) is None:
        return False, 0
    of_request = usage.high / measure.request if measure.request else 0
    of_limit = (usage.peak or usage.high) / measure.limit if measure.limit else 0
    return resource == MEMORY and of_limit >= _NEAR_THE_LIMIT, max(of_request, of_limit)


def _first_steps(rows: Iterable[Row]) -> list[tuple[str, int]]:
    """If no row has advice, the commonest remarks, each with its number of rows."""
    remarks: Counter[str] = Counter()
    for row in rows:
        if any(each.advice is not None for each in row.measures.values()):
            return []
        remarks[row.remark] += 1
    return remarks.most_common(_MOST_NAMED)


def _as_yaml(row: Row) -> str:
    return yaml.dump({"resources": row.resources}, Dumper=yaml.CSafeDumper, sort_keys=False)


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
    same = measure.limit == measure.request
    wanted: list[tuple[str, Tone, int | None]] = [
        ("request and limit" if same else "request", "request", measure.request),
        ("advised", "advice", measure.advised_request),
        ("limit", "limit", None if same or (measure.limit or 0) > reach else measure.limit),
    ]
    return [Level(label, tone, amount) for label, tone, amount in wanted if amount is not None]
