"""Traces from CSV files, and decisions to them."""

import csv
import gzip
import itertools
import re
import unicodedata
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from kubectl_vpa.simulate.cells import decimal_marks, read_amount, read_time
from kubectl_vpa.simulate.trace import Trace, on_a_grid
from recommender.history.table import Floats, Ints
from vpa.model.resources import MIB
from vpa.runtime.errors import FatalError

HEADER = ("timestamp", "workload", "cpu_cores", "memory_bytes")

# For each column its names, as letters only, and what a bare number under that name counts.
_NAMES: tuple[dict[str, float], ...] = (
    {"timestamp": 1, "time": 1, "datetime": 1},
    {"workload": 1},
    {"cpucores": 1, "cpu": 1, "cpumillicores": 0.001},
    {"memorybytes": 1, "memory": 1, "memorymib": MIB},
)
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
_BATCH_ROWS = 500


@dataclass(slots=True)
class _Column:
    """Each distinct text is held, and later read, once."""

    name: str
    index: int
    unit: float
    texts: dict[str, int] = field(default_factory=lambda: defaultdict(itertools.count().__next__))
    codes: "array[int]" = field(default_factory=lambda: array("q"))

    def extend(self, cells: Sequence[str]) -> None:
        self.codes.extend(map(self.texts.__getitem__, cells))

    def values(self, read: Callable[[str], float], lines: Sequence[int]) -> Floats:
        values = []
        for code, text in enumerate(self.texts):
            try:
                values.append(read(text))
            except ValueError as error:
                line = lines[self.codes.index(code)]
                raise ValueError(f"line {line}: {self.name} {text[:40]!r} {error}") from None
        return np.array(values, float).take(self.codes)


def read_trace(path: Path) -> Trace:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            return _read(path.name, file)
    except UnicodeDecodeError:
        raise FatalError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise FatalError(f"Cannot read {path}: {cause}") from None
    except ValueError as error:
        raise FatalError(f"{path}: {error}") from None


def write_decisions(file: TextIO, trace: Trace, requests: Floats) -> None:
    """Each workload's first requests and every change, at the first sample that ran under them."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(HEADER)
    for column, name in enumerate(trace.names):
        # A spreadsheet would run such a name as a formula.
        shown = f"'{name}" if name[0] in "=+-@" else name
        own = np.nan_to_num(requests[:, :, column])
        for step in np.flatnonzero(np.diff(own, prepend=0).any(axis=0)):
            millis, size = own[:, step]
            cores = _plain(millis / 1000) if millis else ""
            writer.writerow([_plain(trace.stamps[step, column]), shown, cores, int(size) or ""])


def _plain(number: float) -> str:
    return f"{number:.3f}".rstrip("0").rstrip(".")


def _read(source: str, file: TextIO) -> Trace:
    header_line, delimiter, header = _find_header(file)
    columns = _columns(header, header_line)
    lines = array("q")
    for numbers, rows in _batches(file, delimiter, header_line):
        cells = list(zip(*rows, strict=False))
        # A sample's time begins with a digit, which spares nearly all rows a closer look.
        even = set(map(len, rows)) == {len(header)}
        if not (even and "0" <= min(cells[columns[0].index]) <= max(cells[columns[0].index]) < ":"):
            own = [_is_sample(*each, header, columns) for each in zip(rows, numbers, strict=True)]
            numbers = list(itertools.compress(numbers, own))
            cells = list(zip(*itertools.compress(rows, own), strict=False))
        lines.extend(numbers)
        for column in columns if numbers else ():
            column.extend(cells[column.index])
    if not lines:
        raise ValueError("it has a header and no samples")
    time, workload, cpu, memory = columns
    names: dict[str, int] = {}
    spellings: dict[str, str] = {}

    def number_of(cell: str) -> int:
        if not (name := unicodedata.normalize("NFC", cell.strip())):
            raise ValueError("is empty")
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise ValueError(
                f"differs from {first[:40]!r} only in case; make them equal or distinct"
            )
        return names.setdefault(name, len(names))

    marks = decimal_marks([*cpu.texts, *memory.texts], delimiter)
    times, workloads = time.values(read_time, lines), workload.values(number_of, lines).astype(int)
    cores, used = (
        each.values(partial(read_amount, marks=marks, unit=each.unit, memory=is_memory), lines)
        for each, is_memory in ((cpu, False), (memory, True))
    )
    _refuse_rivals(workloads, times, np.stack([cores, used]), lines)
    return on_a_grid(source, list(names), workloads, times, cores, used)


def _find_header(file: TextIO) -> tuple[int, str, list[str]]:
    """The first line that names two or more of the columns."""
    for number, line in enumerate(itertools.islice(file, _MOST_TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if sum(any(_key(cell) in names for cell in cells) for names in _NAMES) >= 2:
                return number, delimiter, cells
    raise ValueError(f"its first {_MOST_TITLE_LINES} lines have no header {','.join(HEADER)}")


def _key(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _columns(header: list[str], line: int) -> list[_Column]:
    columns = []
    for wanted, names in zip(HEADER, _NAMES, strict=True):
        found = [index for index, cell in enumerate(header) if _key(cell) in names]
        if len(found) != 1:
            cause = "more than one column" if found else "no column"
            raise ValueError(f"line {line}: the header has {cause} for {wanted}")
        columns.append(_Column(wanted, found[0], names[_key(header[found[0]])]))
    return columns


def _batches(
    file: TextIO, delimiter: str, header_line: int
) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Some rows, and the line on which each begins."""
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        starts, rows = [header_line + reader.line_num + 1], []
        try:
            for row in itertools.islice(reader, _BATCH_ROWS):
                rows.append(row)
                starts.append(header_line + reader.line_num + 1)
        except csv.Error as error:
            raise ValueError(f"line {starts[-1]}: its quotes do not match ({error})") from None
        if not rows:
            return
        yield starts[:-1], rows


def _is_sample(row: list[str], line: int, header: list[str], columns: list[_Column]) -> bool:
    # A header comes again where files were joined.
    if not "".join(row).strip() or row == header or (len(row) == 1 and row[0][0] == "#"):
        return False
    if len(row) <= max(each.index for each in columns) or any(row[len(header) :]):
        hint = "; quote a number that has a comma" if len(row) > len(header) else ""
        raise ValueError(f"line {line}: {len(row)} cells under a header of {len(header)}{hint}")
    return True


def _refuse_rivals(workloads: Ints, times: Floats, amounts: Floats, lines: Sequence[int]) -> None:
    """A row that is there twice does no harm. Two that differ could be replicas or a mistake."""
    order = np.lexsort((times, workloads))
    same = (np.diff(workloads[order]) == 0) & (np.diff(times[order]) == 0)
    rivals = np.flatnonzero(same & np.diff(np.nan_to_num(amounts[:, order], nan=-1)).any(axis=0))
    if len(rivals):
        first, second = (lines[each] for each in order[rivals[0] : rivals[0] + 2])
        raise ValueError(
            f"line {second}: line {first} has other usage for the same workload and time; "
            "give each replica a name of its own, or keep the busiest"
        )
