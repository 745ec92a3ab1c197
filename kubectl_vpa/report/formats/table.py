"""The terminal's tables."""

from collections.abc import Sequence

from rich.table import Table

from kubectl_vpa import terminal
from kubectl_vpa.report import words
from kubectl_vpa.report.rows import Finding
from kubectl_vpa.report.totals import Report

_STYLES = {
    words.FINDINGS[Finding.AT_RISK]: "red",
    words.FINDINGS[Finding.NO_REQUEST]: "red",
    words.FINDINGS[Finding.OVERSIZED]: "yellow",
    words.FINDINGS[Finding.FITS]: "green",
}
_WIDEST = 1000


def print_table(report: Report) -> None:
    headings, lines = words.container_table(report)
    # As kubectl does, name the namespace only where there can be several.
    first = 1 if report.heading.namespace else 0
    containers = _table(headings[first:], [line[first:] for line in lines], headings[3:-2])
    headings, lines = words.namespace_table(report)
    console = terminal.console()
    # Fourteen columns squeezed into a narrow terminal are harder to read than long lines.
    console.width = _WIDEST
    console.print(containers, "", _table(headings, lines, headings[1:]), "")
    console.print(terminal.text(words.summary(report), "bold"))


def _table(headings: list[str], lines: list[list[str]], numbers: Sequence[str]) -> Table:
    def stacked(heading: str) -> str:
        return heading.upper().replace(" ", "\n", 1)

    table = terminal.table(*map(stacked, headings), right=map(stacked, numbers))
    for *cells, last in lines:
        table.add_row(*map(terminal.text, cells), terminal.text(last, _STYLES.get(last, "")))
    return table
