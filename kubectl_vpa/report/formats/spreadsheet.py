"""CSV: the document's containers, flattened."""

import csv
import io
import re

from kubectl_vpa.output.terminal import clean
from kubectl_vpa.report.formats.document import Document, container
from kubectl_vpa.report.totals import Report

# Also after a semicolon, at which spreadsheets in much of Europe start a new cell.
_BEFORE_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+@-])')


def as_csv(report: Report) -> str:
    lines = [_flat(container(row)) for row in report.rows]
    text = io.StringIO()
    if lines:
        writer = csv.writer(text, lineterminator="\n")
        columns = max(lines, key=len)  # Only some rows have a class of nodes.
        writer.writerow(columns)
        writer.writerows([_inert(line.get(name)) for name in columns] for line in lines)
    return text.getvalue()


def _flat(fields: Document) -> Document:
    flat: Document = {}
    for name, value in fields.items():
        nested = isinstance(value, dict)
        flat |= {f"{name}.{key}": each for key, each in value.items()} if nested else {name: value}
    return flat


def _inert(value: object) -> object:
    return _BEFORE_FORMULA.sub(r"\1'", clean(value)) if isinstance(value, str) else value
