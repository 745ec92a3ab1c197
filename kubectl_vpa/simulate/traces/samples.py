"""A file's cells, gathered by column and then read as a trace."""

import itertools
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kubectl_vpa.simulate.traces import doubts
from kubectl_vpa.simulate.traces.cells import (
    UnitError,
    decimal_marks,
    is_bare,
    is_count,
    read_amount,
    read_time,
)
from kubectl_vpa.simulate.traces.columns import Amounts, Chosen, Layout, listed, option
from kubectl_vpa.simulate.traces.header import Header
from kubectl_vpa.simulate.traces.trace import Trace, on_a_grid
from recommender.history.table import Bools, Floats, Ints

# The names of columns that often tell workloads apart.
_OWNER = re.compile(
    r"(?i)(pod|container|deployment|service|app|application|job|task|host|instance|machine|node|vm"
    r"|server|series|name|namespace|id)\W*$"
)


@dataclass(slots=True)
class _Column:
    """Each distinct text is held, and later read, once."""

    name: str
    texts: dict[str, int] = field(default_factory=lambda: defaultdict(itertools.count().__next__))
    codes: "array[int]" = field(default_factory=lambda: array("q"))


class Samples:
    """What was assumed on the way, and could be wrong, is left in `notes`."""

    def __init__(self, header: Header, layout: Layout, chosen: Chosen) -> None:
        self.notes: list[str] = []
        self._header, self._layout = header, layout
        self._lines = array("q")
        unused = [n for n, name in enumerate(header.names) if name and n not in layout.used]
        others = listed([header.names[n] for n in unused])
        self._owners = []
        if unused and not layout.workload and "workload" not in chosen:
            self._owners = [n for n in unused if _OWNER.search(header.names[n])]
            self.notes.append(
                f"read as one workload. If one of {others} tells several apart, "
                f"add {option('workload', 'NAME')}"
            )
        if unused and not layout.memory and "memory" not in chosen:
            self.notes.append(
                f"scored for CPU only. If one of {others} is memory, "
                f"add {option('memory', 'NAME:Mi')}"
            )
        self._columns = {
            n: _Column(header.names[n] or f"#{n + 1}") for n in [*layout.used, *self._owners]
        }
        # The cells that a row must have.
        self.width = max(self._columns) + 1

    def extend(self, lines: Sequence[int], cells: Sequence[Sequence[str]]) -> None:
        """`cells` is by column and row. An array takes a list faster than an iterator."""
        self._lines.fromlist(list(lines))
        for index, column in self._columns.items():
            column.codes.fromlist(list(map(column.texts.__getitem__, cells[index])))

    def trace(self, source: str, lone_name: str) -> Trace:
        """Raises ValueError."""
        if not self._lines:
            raise ValueError("it has a header and no samples")
        layout, delimiter = self._layout, self._header.delimiter
        time = self._columns[layout.time]
        marks = decimal_marks([time.texts], delimiter)
        read = partial(read_time, marks=marks, unit=layout.time_unit)
        times = self._values(time, read, "timestamp")
        names, workloads = self._workloads(lone_name)
        order = np.lexsort((times, workloads))
        follows, apart = np.diff(workloads[order]) == 0, np.diff(times[order])
        self._weigh_times(times, follows, apart)
        marks = decimal_marks(
            [self._columns[each.index].texts for each in layout.amounts], delimiter
        )
        cores = np.stack([self._amounts(each, marks) for each in layout.cpu])
        used = self._amounts(layout.memory, marks) if layout.memory else np.full(len(times), np.nan)
        repeats = np.flatnonzero(follows & (apart == 0))
        self._refuse_rivals(order[repeats], order[repeats + 1], [*cores, used])
        if not layout.wide:
            return on_a_grid(source, names, workloads, times, cores[0], used)
        return self._side_by_side(source, times, cores)

    def _values(self, column: _Column, read: Callable[[str], float], role: str) -> Floats:
        values = []
        for code, text in enumerate(column.texts):
            try:
                values.append(read(text))
            except ValueError as error:
                unit = error.unit if isinstance(error, UnitError) else None
                row = column.codes.index(code)
                raise ValueError(self._about(column, row, str(error), role, unit)) from None
        return np.array(values, float).take(column.codes)

    def _about(self, column: _Column, row: int, cause: str, role: str, unit: str | None) -> str:
        text = list(column.texts)[column.codes[row]].strip()
        said = f"line {self._lines[row]}: {column.name} {text[:40]!r} {cause}"
        name = "*" if role == "cpu" and self._layout.wide else column.name
        return f"{said}; give its unit, as in {option(role, f'{name}:{unit}')}" if unit else said

    def _voice(self, doubt: doubts.Doubt | None, column: _Column, role: str) -> None:
        if doubt is None:
            return
        said = self._about(column, doubt.row, doubt.cause, role, doubt.unit)
        if doubt.grave:
            raise ValueError(f"{said}. Its columns are {listed(self._header.names)}")
        # Columns side by side share their unit, so one note does for all.
        if not (self._layout.wide and role == "cpu" and self.notes):
            self.notes.append(said)

    def _weigh_times(self, times: Floats, follows: Bools, apart: Floats) -> None:
        """Of rows sorted by workload and time; `follows` is false between two workloads."""
        column = self._columns[self._layout.time]
        if not any(map(is_count, column.texts)):
            return
        steps = apart[follows & (apart > 0)]
        spans = np.bincount(np.cumsum(~follows), apart * follows, 1)
        doubt = doubts.about_times(
            column.texts,
            times,
            self._layout.time_unit,
            step=float(np.median(steps)) if len(steps) else 0,
            longest=float(spans.max()),
        )
        self._voice(doubt, column, "timestamp")

    def _workloads(self, lone_name: str) -> tuple[list[str], Ints]:
        for column in (self._columns[index] for index in self._owners):
            # One that differs on every row only numbers them.
            if 1 < len(column.texts) < len(self._lines):
                cause = (
                    f"follows {next(iter(column.texts))[:40]!r}; if these are workloads add "
                    f"{option('workload', column.name)}, and if not {option('workload', '')}"
                )
                raise ValueError(self._about(column, column.codes.index(1), cause, "", None))
        parts = [self._names(self._columns[index]) for index in self._layout.workload]
        names, numbers = parts[0] if parts else ([lone_name], np.zeros(len(self._lines), np.int64))
        for more, theirs in parts[1:]:
            pairs, numbers = np.unique(numbers * len(more) + theirs, return_inverse=True)
            names = [f"{names[pair // len(more)]}/{more[pair % len(more)]}" for pair in pairs]
        _refuse_namesakes(names)
        return names, numbers

    def _names(self, column: _Column) -> tuple[list[str], Ints]:
        names: dict[str, int] = {}
        spellings: dict[str, str] = {}

        def number_of(cell: str) -> int:
            if not (name := unicodedata.normalize("NFC", cell.strip())):
                raise ValueError("is empty")
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".\0")
            if (first := spellings.setdefault(plain, name)) != name:
                raise ValueError(
                    f"differs from {first[:40]!r} only in case or form; make them equal or distinct"
                )
            return names.setdefault(name, len(names))

        numbers = self._values(column, number_of, "workload").astype(np.int64)
        return list(names), numbers

    def _amounts(self, own: Amounts, marks: set[str]) -> Floats:
        column, memory = self._columns[own.index], own.resource == "memory"
        read = partial(read_amount, marks=marks, unit=own.unit, memory=memory)
        values = self._values(column, read, own.resource)
        if not own.unit.stated:
            bare = np.array(list(map(is_bare, column.texts))).take(column.codes)
            weigh = doubts.about_memory if memory else doubts.about_cpu
            self._voice(weigh(values, bare), column, own.resource)
        return values * self._amounts(own.whole, marks) if own.whole else values

    def _refuse_rivals(self, firsts: Ints, seconds: Ints, amounts: list[Floats]) -> None:
        """A row that is there twice does no harm. Two that differ could be replicas or a slip."""
        one, other = (
            np.nan_to_num([each[rows] for each in amounts], nan=-1) for rows in (firsts, seconds)
        )
        for rival in np.flatnonzero((one != other).any(axis=0))[:1]:
            fix = "give each replica a name of its own, or keep the busiest"
            if len(self._layout.used) < len(self._header.names):
                fix += (
                    f". Its columns are {listed(self._header.names)}; name those that tell rows "
                    f"apart, as in {option('workload', 'NAME+NAME')}"
                )
            raise ValueError(
                f"line {self._lines[seconds[rival]]}: line {self._lines[firsts[rival]]} has other "
                f"usage for the same workload and time; {fix}"
            )

    def _side_by_side(self, source: str, times: Floats, cores: Floats) -> Trace:
        """An empty cell is no sample here: its row is there for another workload."""
        kept = np.flatnonzero(np.isfinite(cores).any(axis=1))
        if not len(kept):
            raise ValueError("it has a header and no samples")
        names = [self._columns[self._layout.cpu[n].index].name for n in kept]
        _refuse_namesakes(names)
        workloads, rows = np.nonzero(np.isfinite(cores[kept]))
        own = cores[kept[workloads], rows]
        return on_a_grid(source, names, workloads, times[rows], own, np.full(len(own), np.nan))


def _refuse_namesakes(names: list[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} workloads would have the name {name[:80]!r}")
