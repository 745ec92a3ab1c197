"""Traces from CSV files, and decisions to them."""

import csv
import gzip
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from kubectl_vpa.output import terminal
from kubectl_vpa.simulate.traces.columns import HEADER, Chosen, Layout, how_to_choose, layout_of
from kubectl_vpa.simulate.traces.header import MOST_TITLE_LINES, Header, find_header
from kubectl_vpa.simulate.traces.samples import Samples
from kubectl_vpa.simulate.traces.trace import Trace
from recommender.history.table import Floats
from vpa.runtime.errors import FatalError

_BATCH_ROWS = 500


def read_trace(path: Path, chosen: Chosen | None = None) -> Trace:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            samples = _read(file, chosen or {})
        trace = samples.trace(path.name, re.sub(r"(?i)(?<=.)(\.[ct]sv)?(\.gz)?$", "", path.name))
    except UnicodeDecodeError:
        raise FatalError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise FatalError(f"Cannot read {path}: {cause}") from None
    except ValueError as error:
        raise FatalError(f"{path}: {error}") from None
    for note in samples.notes:
        terminal.note(f"{path}: {note}")
    return trace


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


def _read(file: TextIO, chosen: Chosen) -> Samples:
    top = list(itertools.islice(file, MOST_TITLE_LINES))
    header = find_header(top, chosen)
    layout = _layout(header, chosen, top)
    samples = Samples(header, layout, chosen)
    for numbers, rows in _batches(itertools.chain(top[header.lines :], file), header):
        cells = list(zip(*rows, strict=False))
        # A sample's time begins with a digit, which spares nearly all rows a closer look.
        even = set(map(len, rows)) == {len(header.names)}
        if not (even and "0" <= min(cells[layout.time]) <= max(cells[layout.time]) < ":"):
            own = [
                _is_sample(*each, header, samples.width) for each in zip(rows, numbers, strict=True)
            ]
            numbers = list(itertools.compress(numbers, own))
            cells = list(zip(*itertools.compress(rows, own), strict=False))
        if numbers:
            samples.extend(numbers, cells)
    return samples


def _layout(header: Header, chosen: Chosen, top: list[str]) -> Layout:
    try:
        return layout_of(header.names, chosen)
    except ValueError as error:
        if header.written:
            cause = f"line {header.lines}: {error}. {how_to_choose(header.names)}"
        else:
            own = f"{error}; " * bool(chosen)
            cause = (
                f"line {header.lines + 1}: {own}it has no header, and {len(header.names)} columns: "
                f"{top[header.lines].strip()[:200]!r}. Choose by their places, as in "
                "--columns='timestamp=#1:s,workload=#2,cpu=#3:m,memory=#4:Mi'"
            )
        raise ValueError(cause) from None


def _batches(
    lines: Iterable[str], header: Header
) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    """Some rows, and the line on which each begins."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    while True:
        first = header.lines + reader.line_num + 1
        rows: list[list[str]] = []
        try:
            rows.extend(itertools.islice(reader, _BATCH_ROWS))
        except csv.Error as error:
            line = _starts(rows, first)[-1]
            raise ValueError(f"line {line}: its quotes do not match ({error})") from None
        if not rows:
            return
        numbers = range(first, header.lines + reader.line_num + 1)
        yield numbers if len(numbers) == len(rows) else _starts(rows, first)[:-1], rows


def _starts(rows: list[list[str]], first: int) -> list[int]:
    """Of each row and of the one after them, where quoted cells may hold line breaks."""
    heights = (1 + len(re.findall(r"\r\n?|\n", ",".join(row))) for row in rows)
    return list(itertools.accumulate(heights, initial=first))


def _is_sample(row: list[str], line: int, header: Header, needed: int) -> bool:
    if not "".join(row).strip() or (len(row) == 1 and row[0][0] == "#"):
        return False
    # A header comes again where files were joined.
    if row[0].strip() == header.names[0] and [cell.strip() for cell in row] == header.names:
        return False
    width = len(header.names)
    if len(row) < needed or any(row[width:]):
        hint = "; quote a number that has a comma" if len(row) > width else ""
        above = "a header" if header.written else "a first row"
        raise ValueError(f"line {line}: {len(row)} cells under {above} of {width}{hint}")
    return True
