"""What the formats for people have in common."""

from collections.abc import Mapping

from kubectl_vpa.output import terminal
from kubectl_vpa.report.rows import Finding, Measure, Prices, Row
from kubectl_vpa.report.totals import Heading, Report, Sum, Total
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.model.times import format_instant

UNKNOWN = "-"
NAMES = {CPU: "CPU", MEMORY: "memory"}
FINDINGS = {each: each.replace("-", " ") for each in Finding}


def amount(resource: str, value: float | None, absent: str = UNKNOWN) -> str:
    if value is None:
        return absent
    return terminal.amount(resource, value) if value else "0"


def money(value: float | None, prices: Prices | None) -> str:
    if value is None or prices is None:
        return UNKNOWN
    digits = f"{abs(value):,.0f}" if abs(value) >= 10 else f"{abs(value):.2f}"
    sign, currency = "-" if round(value, 2) < 0 else "", prices.currency
    return f"{sign}{digits} {currency}" if currency.isalpha() else f"{sign}{currency}{digits}"


def share(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.0%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def confidence(row: Row) -> str:
    if row.confidence is None or row.history_seconds is None:
        return UNKNOWN
    return f"{row.confidence} ({terminal.span(row.history_seconds)})"


def scope(heading: Heading) -> str:
    where = f"Namespace {heading.namespace}" if heading.namespace else "All namespaces"
    labels = f" with {heading.selector}" if heading.selector else ""
    source = f"Prometheus at {heading.prometheus}" if heading.prometheus else "VPA statuses"
    when = format_instant(heading.at)[:16].replace("T", " ")
    return f"{where}{labels}, {when} UTC. Advice from {source}."


def summary(report: Report) -> str:
    total = report.total
    wasted = [
        f"{share(each.waste_share)} of the {NAMES[resource]}"
        for resource, each in total.sums.items()
        if each.waste_share is not None
    ]
    found = [
        f"{total.findings[each]:,} {FINDINGS[each]}" for each in Finding if total.findings[each]
    ]
    text = f"{count(total.containers, 'container')}: {', '.join(found)}."
    if wasted:
        text += f" Wasted: {' and '.join(wasted)} requested."
    if total.money:
        verb = "save" if total.money.saving >= 0 else "cost"
        net = money(abs(total.money.saving), report.prices)
        text += f" Following the advice would {verb} {net} a month."
    return text


def remarks(report: Report) -> list[str]:
    """A line for each, since one failing source gives every row the same."""
    names: dict[str, list[str]] = {}
    for row in report.rows:
        if row.remark:
            name = f"{row.workload.namespace}/{row.name} {row.container}".rstrip()
            names.setdefault(row.remark, []).append(name)
    return [
        f"{first}{f' and {len(rest):,} more' if rest else ''}: {remark}"
        for remark, (first, *rest) in names.items()
    ]


def container_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """Headings and cells. All but the first three and the last two columns hold numbers."""
    headings = ["Namespace", "Workload", "Container", "Pods"]
    headings += _for_each_resource("request", "used", "advice", "wasted", "short")
    headings += ["Saving a month"] if report.prices else []
    lines = [
        [
            row.workload.namespace,
            f"{row.workload.kind}/{row.name}",
            row.container or UNKNOWN,
            str(row.pods),
            *(cell for each in RESOURCES for cell in _measure_cells(each, row.measures[each])),
            *_saving(row, report.prices),
            confidence(row),
            FINDINGS[row.finding],
        ]
        for row in report.rows
    ]
    return [*headings, "Confidence", "Finding"], lines


def namespace_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """Headings and cells. All but the first column hold numbers."""
    headings = ["Namespace", "Containers", *_for_each_resource("requested", "wasted", "short")]
    headings += ["Saving a month"] if report.prices else []
    totals = report.namespaces | ({"Total": report.total} if len(report.namespaces) > 1 else {})
    return headings, [
        [name, str(total.containers), *_sum_cells(total.sums), *_saving(total, report.prices)]
        for name, total in totals.items()
    ]


def _for_each_resource(*figures: str) -> list[str]:
    return [f"{name} {figure}" for name in ("CPU", "Memory") for figure in figures]


def _measure_cells(resource: str, measure: Measure) -> list[str]:
    return [
        amount(resource, measure.request, "none"),
        amount(resource, measure.usage.high if measure.usage else None),
        amount(resource, measure.advice, "none"),
        amount(resource, measure.waste),
        amount(resource, measure.shortfall),
    ]


def _sum_cells(sums: Mapping[str, Sum]) -> list[str]:
    cells = []
    for resource, each in sums.items():
        part = "" if each.waste_share is None else f" ({share(each.waste_share)})"
        waste = amount(resource, each.waste) + part
        cells += [amount(resource, each.requested), waste, amount(resource, each.shortfall)]
    return cells


def _saving(of: Row | Total, prices: Prices | None) -> list[str]:
    return [money(of.money.saving if of.money else None, prices)] if prices else []
