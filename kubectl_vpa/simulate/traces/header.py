"""Where a CSV file's table begins, and what separates its cells."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_vpa.simulate.traces.columns import HEADER, Chosen, roles_named

MOST_TITLE_LINES = 20

_DELIMITERS = ",;\t|"
# Within the csv module's limit for a cell.
_MOST_CHARACTERS = 130_000


@dataclass(frozen=True, slots=True)
class Header:
    """A file without one has the names #1, #2 and so on."""

    # The lines that come before the samples.
    lines: int
    delimiter: str
    names: list[str]
    written: bool = True


def find_header(lines: Sequence[str], chosen: Chosen) -> Header:
    """The line that names the most columns, or else that above the samples. Raises ValueError."""
    named = [
        (len(roles), Header(number, delimiter, cells))
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
        if (cells := _cells(line, delimiter))[1:]
        and (len(roles := roles_named(cells, chosen)) > 1 or "timestamp" in roles)
    ]
    if named:
        return max(named, key=lambda each: (each[0], len(each[1].names)))[1]
    rows = []
    for number, line in enumerate(lines, 1):
        # A comma comes last, since beside another delimiter it is a decimal mark.
        delimiter = next((each for each in ";\t|" if _cells(line, each)[1:]), ",")
        if sum(map(bool, cells := _cells(line, delimiter))) > 1 and not line.startswith("#"):
            rows.append(Header(number, delimiter, cells))
    if not rows:
        raise ValueError(
            f"its first {MOST_TITLE_LINES} lines have no header {','.join(HEADER)}, nor other "
            "columns for --columns between commas, semicolons, tabs or |"
        )
    return _by_shape(rows)


def _by_shape(rows: list[Header]) -> Header:
    """A row as wide as the next that has a number is a sample, however poor, and no title."""
    for at, row in enumerate(rows):
        width, numbers = len(row.names), sum(cell[:1].isdigit() for cell in row.names)
        as_wide = all(len(each.names) == width for each in rows[at + 1 : at + 2])
        if numbers > 1 or (numbers and as_wide):
            if at and len(rows[at - 1].names) == width:
                return rows[at - 1]
            return Header(row.lines - 1, row.delimiter, [f"#{n + 1}" for n in range(width)], False)
    return rows[0]


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:_MOST_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]
