"""CSV: the document's containers, flattened."""

import csv
import io
import re

from kubectl_vpa.output.terminal import clean
from kubectl_vpa.report.findings.totals import Report
from kubectl_vpa.report.formats.document import Document, container

# Also after a semicolon, at which spreadsheets in much of Europe start a new cell.
_BEFORE_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+@-])')
# These go last, so that a script that counts columns finds the others where they were.
_LATER = (
    "usageExact",
    "peak",
    "peakExact",
    "advisedRequest",
    "advisedLimit",
    "why",
    "hpa",
    "injected",
)


def as_csv(report: Report) -> str:
    lines = [_flat(container(row), without="resources") for row in report.rows]
    text = io.StringIO()
    if lines:
        writer = csv.writer(text, lineterminator="\n")
        fullest = max(lines, key=len)  # Only some rows have a class of nodes.
        columns = sorted(fullest, key=lambda name: name.rpartition(".")[2] in _LATER)
        writer.writerow(columns)
        writer.writerows([inert(line.get(name)) for name in columns] for line in lines)
    return text.getvalue()


def _flat(fields: Document, *, without: str) -> Document:
    flat: Document = {}
    for name, value in fields.items():
        if name == without:
            continue
        nested = isinstance(value, dict)
        flat |= {f"{name}.{key}": each for key, each in value.items()} if nested else {name: value}
    return flat


def inert(value: object) -> object:
    return _BEFORE_FORMULA.sub(r"\1'", clean(value)) if isinstance(value, str) else value
