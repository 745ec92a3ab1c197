"""The terminal's tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from textwrap import TextWrapper

from rich.cells import cell_len
from rich.text import Text

from kubectl_vpa.output import terminal
from kubectl_vpa.report import words
from kubectl_vpa.report.findings.rows import Finding, Row
from kubectl_vpa.report.findings.totals import Report
from vpa.model.resources import RESOURCES

_STYLES = {
    words.FINDINGS[Finding.AT_RISK]: "red",
    words.FINDINGS[Finding.NO_REQUEST]: "red",
    words.FINDINGS[Finding.OVERSIZED]: "yellow",
    words.FINDINGS[Finding.FITS]: "green",
}
_LEGEND = "An arrow leads to what to set. Wasted and short are what switching on would change."
# What a narrow terminal does without, in this order.
_SPARE = ("Containers", "CPU requested", "Memory requested")


def print_table(report: Report) -> None:
    console = terminal.console()
    width = console.width
    parts = [
        wrapped([words.summary(report)], width, "bold"),
        _section("At risk", words.risks(report), width),
        _containers(report, width),
        _section("Why not the advice", words.holds(report), width),
        _section("Remarks", words.remarks(report), width),
        _namespaces(report, width),
        wrapped(filter(None, (_LEGEND, words.basis(report.heading))), width),
    ]
    lines = [line for part in parts if part for line in (Text(), *part)]
    console.print(Text("\n").join(lines[1:]), soft_wrap=True)


def _section(title: str, texts: list[str], width: int) -> list[Text]:
    return [Text(title.upper(), "bold"), *wrapped(texts, width)] if texts else []


def wrapped(texts: Iterable[str], width: int, style: str = "") -> list[Text]:
    wrapper = TextWrapper(max(width, 20), subsequent_indent="    ", break_on_hyphens=False)
    return [Text(line, style) for each in texts for line in wrapper.wrap(terminal.clean(each))]


def _containers(report: Report, width: int) -> list[Text]:
    """A line for each, or three where that would be too long."""
    headings, cells = words.container_table(report)
    # As kubectl does, name the namespace only where there can be several.
    first = 1 if report.heading.namespace else 0
    wide = list(aligned(headings[first:], [each[first:] for each in cells], headings[3:-2]))
    if fits(wide, width):
        return wide
    figures = [
        [f"  {words.NAMES[resource]}", *words.measure_cells(resource, measure)]
        for row in report.rows
        for resource, measure in row.measures.items()
    ]
    _, heading, *rest = aligned(["", *words.FIGURES], figures, words.FIGURES)
    lines, each = [heading], len(RESOURCES)
    for index, row in enumerate(report.rows):
        lines += [*_title(row, report, width), *rest[index * each : (index + 1) * each]]
    return lines


def _title(row: Row, report: Report, width: int) -> list[Text]:
    where = "" if report.heading.namespace else f"{row.workload.namespace} "
    finding = words.FINDINGS[row.finding]
    facts = [finding, words.count(row.pods, "pod")]
    if row.money and (saving := round(row.money.saving, 2)):
        facts.append(
            f"{'saves' if saving > 0 else 'costs'} {words.money(abs(saving), report.prices)}"
        )
    if row.confidence:
        facts.append(f"confidence {words.confidence(row)}")
    lines = wrapped([f"{where}{words.workload(row)} {row.container}: {', '.join(facts)}"], width)
    for line in lines:
        line.highlight_regex(f"(?<=: ){finding}", _STYLES.get(finding))
    return lines


def _namespaces(report: Report, width: int) -> list[Text]:
    headings, cells = words.namespace_table(report)
    for dropped in range(len(_SPARE) + 1):
        kept = [heading not in _SPARE[:dropped] for heading in headings]
        rows = [list(compress(each, kept)) for each in cells]
        lines = list(aligned(list(compress(headings, kept)), rows, headings[1:]))
        if fits(lines, width):
            break
    return lines


def fits(lines: list[Text], width: int) -> bool:
    return all(line.cell_len <= width for line in lines)


def aligned(headings: list[str], rows: list[list[str]], numbers: Sequence[str]) -> Iterator[Text]:
    """Not rich's Table, which takes seconds over a thousand rows."""
    stacked = [["", *heading.upper().split(" ", 1)][-2:] for heading in headings]
    grid = [*zip(*stacked, strict=True), *([terminal.clean(each) for each in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]
    for number, row in enumerate(grid):
        padded = []
        for heading, width, cell in zip(headings, widths, row, strict=True):
            gap = " " * (width - cell_len(cell))
            padded.append(gap + cell if heading in numbers else cell + gap)
        line = Text("  ".join(padded).rstrip(), "bold" if number < 2 else "")
        if style := _STYLES.get(row[-1]):
            line.stylize(style, -len(row[-1]))
        yield line
