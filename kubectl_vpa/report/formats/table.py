"""The terminal's tables."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from kubectl_vpa.output import terminal
from kubectl_vpa.report import words
from kubectl_vpa.report.rows import Finding
from kubectl_vpa.report.totals import Report

_STYLES = {
    words.FINDINGS[Finding.AT_RISK]: "red",
    words.FINDINGS[Finding.NO_REQUEST]: "red",
    words.FINDINGS[Finding.OVERSIZED]: "yellow",
    words.FINDINGS[Finding.FITS]: "green",
}


def print_table(report: Report) -> None:
    headings, cells = words.container_table(report)
    # As kubectl does, name the namespace only where there can be several.
    first = 1 if report.heading.namespace else 0
    lines = [*_table(headings[first:], [each[first:] for each in cells], headings[3:-2]), Text()]
    if remarks := words.remarks(report):
        lines += [*map(terminal.text, remarks), Text()]
    headings, cells = words.namespace_table(report)
    lines += [*_table(headings, cells, headings[1:]), Text()]
    lines.append(terminal.text(words.summary(report), "bold"))
    # Fourteen columns squeezed into a narrow terminal are harder to read than long lines.
    terminal.console().print(Text("\n").join(lines), soft_wrap=True)


def _table(headings: list[str], rows: list[list[str]], numbers: Sequence[str]) -> Iterator[Text]:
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
