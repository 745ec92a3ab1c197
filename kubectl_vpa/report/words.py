"""What the formats for people have in common."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kubectl_vpa.output import terminal
from kubectl_vpa.output.terminal import count as count  # The templates say `words.count`.
from kubectl_vpa.report.findings.rows import Finding, Measure, Prices, Row
from kubectl_vpa.report.findings.totals import Heading, Report, Sum, Total
from kubectl_vpa.report.targets import TargetWorkload, Usage
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.model.times import format_instant

UNKNOWN = "-"
NAMES = {CPU: "CPU", MEMORY: "memory"}
FIGURES = ("used", "request", "limit", "wasted", "short")
FINDINGS = {each: each.replace("-", " ") for each in Finding}


def amount(resource: str, value: float | None, absent: str = UNKNOWN) -> str:
    if value is None:
        return absent
    return terminal.amount(resource, value) if value else "0"


def used(resource: str, usage: Usage | None) -> str:
    """Of a histogram's bucket, only that it is below the end."""
    if usage is None:
        return UNKNOWN
    return ("" if usage.high_above is None else "<") + amount(resource, usage.high)


def peak(resource: str, usage: Usage) -> str:
    return ("" if usage.peak_above is None else "<") + amount(resource, usage.peak)


def money(value: float | None, prices: Prices | None) -> str:
    if value is None or prices is None:
        return UNKNOWN
    digits = f"{abs(value):,.0f}" if abs(value) >= 10 else f"{abs(value):.2f}"
    sign, currency = "-" if round(value, 2) < 0 else "", prices.currency
    return f"{sign}{digits} {currency}" if currency.isalpha() else f"{sign}{currency}{digits}"


def share(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.0%}"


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


def basis(heading: Heading) -> str:
    """The cluster, the period and the tuning."""
    cluster = f"Cluster {heading.cluster}." if heading.cluster else ""
    since = "" if heading.since is None else f"History since {format_instant(heading.since)[:10]}."
    return " ".join(filter(None, (cluster, since, heading.tuning)))


def tuning(targets: Sequence[TargetWorkload]) -> str:
    """That of most workloads."""
    (most, _), *others = Counter(map(_tuning, targets)).most_common()
    rest = sum(number for _, number in others)
    return f"{most}; other tuning for {count(rest, 'workload')}." if rest else f"{most}."


def _tuning(target: TargetWorkload) -> str:
    flags, settings = target.tuning, target.advice_settings
    text = f"Strategy {settings.strategy}"
    if settings.strategy == "classic":
        for resource in RESOURCES:
            percentile = getattr(settings, f"{resource}_percentile")
            percentile = percentile or getattr(flags, f"target_{resource}_percentile")
            margin = target.margin(resource)
            text += f", {NAMES[resource]} p{percentile * 100:g} + {margin * 100:g}%"
    return text + (
        "" if target.settings.profile == "default" else f", profile {target.settings.profile}"
    )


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
        text += f" Switching on would {verb} {net} a month."
    return text


def remarks(report: Report) -> list[str]:
    """A line for each, since one failing source gives every row the same."""
    return _grouped((row, row.remark) for row in report.rows)


def risks(report: Report) -> list[str]:
    """The evidence against each container that is at risk."""
    return _whys(report, at_risk=True)


def holds(report: Report) -> list[str]:
    """What keeps the others from their advice."""
    return _whys(report, at_risk=False)


def _whys(report: Report, *, at_risk: bool) -> list[str]:
    return _grouped(
        (row, f"{NAMES[resource]}: {measure.why}")
        for row in report.rows
        for resource, measure in row.measures.items()
        if measure.why and (measure.finding is Finding.AT_RISK) == at_risk
    )


def _grouped(texts: Iterable[tuple[Row, str]]) -> list[str]:
    names: dict[str, list[str]] = {}
    for row, text in texts:
        if text:
            name = f"{row.workload.namespace}/{row.name} {row.container}".rstrip()
            names.setdefault(text, []).append(name)
    return [
        f"{first}{f' and {len(rest):,} more' if rest else ''}: {text}"
        for text, (first, *rest) in names.items()
    ]


def workload(row: Row) -> str:
    return f"{row.workload.kind}/{row.name}" + (f" (HPA {row.hpa})" if row.hpa else "")


def container_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """Headings and cells. All but the first three and the last two columns hold numbers."""
    headings = ["Namespace", "Workload", "Container", "Pods"]
    headings += _for_each_resource(*FIGURES)
    headings += ["Saving a month"] if report.prices else []
    lines = [
        [
            row.workload.namespace,
            workload(row),
            row.container or UNKNOWN,
            str(row.pods),
            *(cell for each in RESOURCES for cell in measure_cells(each, row.measures[each])),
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


class Change(NamedTuple):
    """What pods have, and what to set. That is empty if it stays."""

    has: str
    gets: str


def changes(resource: str, measure: Measure) -> tuple[Change, Change]:
    """Of the request, and of the limit."""
    unseen = measure.finding is Finding.NO_ADVICE and measure.request is None

    def of(has: int | None, gets: int | None) -> Change:
        old, new = (amount(resource, each, UNKNOWN if unseen else "none") for each in (has, gets))
        return Change(old, "" if measure.advised_request is None or old == new else new)

    return of(measure.request, measure.advised_request), of(measure.limit, measure.advised_limit)


def measure_cells(resource: str, measure: Measure) -> list[str]:
    """One for each of `FIGURES`."""
    return [
        used(resource, measure.usage),
        *(f"{has} -> {gets}" if gets else has for has, gets in changes(resource, measure)),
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
