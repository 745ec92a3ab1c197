"""Where a CSV file's table begins, and what separates its cells."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_vpa.simulate.columns import HEADER, Chosen, roles_named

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
    above = None
    for number, line in enumerate(lines, 1):
        # A comma comes last, since beside another delimiter it is a decimal mark.
        delimiter = next((each for each in ";\t|" if _cells(line, each)[1:]), ",")
        cells = _cells(line, delimiter)
        if sum(map(bool, cells)) < 2 or line.startswith("#"):
            continue
        if sum(map(_is_number, cells)) < 2:
            above = Header(number, delimiter, cells)
        elif above and len(above.names) == len(cells) and not any(map(_is_number, above.names)):
            return above
        else:
            # A row with a number in it is a sample, however poor, and must not pass for a title.
            start = above.lines if above and len(above.names) == len(cells) else number
            return Header(start - 1, delimiter, [f"#{n + 1}" for n in range(len(cells))], False)
    if above:
        return above
    raise ValueError(
        f"its first {MOST_TITLE_LINES} lines have no header {','.join(HEADER)}, nor other columns "
        "for --columns between commas, semicolons, tabs or |"
    )


def _is_number(cell: str) -> bool:
    return cell[:1].isdigit()


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:_MOST_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]
