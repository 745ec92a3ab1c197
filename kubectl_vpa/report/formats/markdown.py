"""GitHub's Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterator, Sequence

from kubectl_vpa.output.terminal import clean
from kubectl_vpa.report import words
from kubectl_vpa.report.findings.totals import Report

# Markup, HTML and table borders, and what would make a link of an address.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~$!#@]|:(?=/)|(?<=www)\.")


def as_markdown(report: Report) -> str:
    scope = f"{words.scope(report.heading)} {words.basis(report.heading)}".rstrip()
    lines = ["# Resource report", "", escaped(scope)]
    if report.rows:
        lines += ["", escaped(words.summary(report))]
        if risks := words.risks(report):
            lines += ["", "## At risk", "", *(f"- {escaped(each)}" for each in risks)]
        lines += ["", "## Namespaces", ""]
        headings, cells = words.namespace_table(report)
        lines += [*markdown_table(headings, cells, headings[1:]), "", "## Containers", ""]
        headings, cells = words.container_table(report)
        lines += markdown_table(headings, cells, headings[3:-2])
    if notes := [*words.holds(report), *words.remarks(report), *report.heading.notes]:
        lines += ["", *(f"- Note: {escaped(note)}" for note in notes)]
    return "\n".join([*lines, ""])


def markdown_table(
    headings: list[str], lines: list[list[str]], numbers: Sequence[str]
) -> Iterator[str]:
    rule = ["--:" if heading in numbers else "---" for heading in headings]
    for cells in (headings, rule, *lines):
        yield f"| {' | '.join(map(escaped, cells))} |"


def escaped(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", clean(text))
