"""Which of a file's columns holds what, by `--columns` or by their usual names."""

import re
import shlex
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from kubectl_vpa.simulate.traces.units import Unit, size_of, time_unit, unit_in_name
from vpa.model.resources import MIB
from vpa.runtime.errors import UsageError

HEADER = ("timestamp", "workload", "cpu_cores", "memory_bytes")

# By role, the text after its `=`. Only a header can tell which colon in it begins the unit.
Chosen = Mapping[str, str]

# As letters only.
_USUAL_NAMES = {
    "timestamp": {"timestamp", "time", "datetime"},
    "workload": {"workload"},
    "cpu": {"cpucores", "cpu", "cpumillicores"},
    "memory": {"memorybytes", "memory", "memorymib"},
}
_EXAMPLE = "--columns=timestamp=NAME,workload=NAME,cpu=NAME:m,memory=NAME:Mi"
_MOST_LISTED = 30


@dataclass(frozen=True, slots=True)
class Amounts:
    """A column of CPU or memory."""

    resource: str
    index: int
    unit: Unit
    # The column of which this one is a percentage.
    whole: "Amounts | None" = None


@dataclass(frozen=True, slots=True)
class Layout:
    """Columns are counted from 0."""

    time: int
    time_unit: str | None
    # Those that together name a row's workload.
    workload: list[int]
    cpu: list[Amounts]
    memory: Amounts | None
    # Whether each CPU column is a workload of its own.
    wide: bool

    @property
    def amounts(self) -> list[Amounts]:
        own = [*self.cpu, self.memory] if self.memory else self.cpu
        return [*own, *(each.whole for each in own if each.whole)]

    @property
    def used(self) -> set[int]:
        return {self.time, *self.workload, *(each.index for each in self.amounts)}


def parse_columns(text: str) -> Chosen:
    chosen: dict[str, str] = {}
    # A name may hold commas, and labels such as {a="b",c="d"}.
    for part in re.split(r',(?=\s*\w+\s*=(?!"))', text) if text else ():
        role, equals, value = (each.strip() for each in part.partition("="))
        if not equals or role not in _USUAL_NAMES:
            raise UsageError(f"--columns: {part!r} is not like any part of {_EXAMPLE}")
        if role in chosen:
            raise UsageError(f"--columns names {role} twice")
        if not value and role in ("timestamp", "cpu"):
            raise UsageError(f"--columns: a trace needs a column for {role}")
        chosen[role] = value
    return chosen


def roles_named(cells: Sequence[str], chosen: Chosen) -> set[str]:
    """Those whose column is in this line by name, which makes it a header."""
    return {
        role
        for role in _USUAL_NAMES
        if (_named(chosen[role], cells) if role in chosen else _usual(role, cells))
    }


def layout_of(header: Sequence[str], chosen: Chosen) -> Layout:
    """Raises ValueError."""
    time, unit = _find("timestamp", header, chosen) or _missing("timestamp")
    workload = _workload(header, chosen)
    every, _, cpu_unit = chosen.get("cpu", "").partition(":")
    memory = None
    if wide := every == "*":
        if workload or _find("memory", header, chosen):
            raise ValueError(
                "cpu=* takes each column for a workload's CPU, and not all of these are"
            )
        others = [index for index, name in enumerate(header) if name and index != time]
        cpu = [_amounts("cpu", index, cpu_unit, header) for index in others or _missing("cpu")]
    else:
        cpu = [_amounts("cpu", *(_find("cpu", header, chosen) or _missing("cpu")), header)]
        if found := _find("memory", header, chosen):
            memory = _amounts("memory", *found, header)
    layout = Layout(time, time_unit(unit) if unit else None, workload, cpu, memory, wide)
    if len(layout.used) < 1 + len(workload) + len(layout.amounts):
        raise ValueError("one column is taken for two things")
    if chosen or not (workload and memory):
        _refuse_capacity(layout, header, chosen)
    return layout


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if names[_MOST_LISTED:] else ""
    return ", ".join(repr(name[:80]) for name in names[:_MOST_LISTED]) + more


def option(role: str, value: str) -> str:
    """As it is typed in a shell."""
    return f"--columns={shlex.quote(f'{role}={value}')}"


def how_to_choose(header: Sequence[str]) -> str:
    return f"Its columns are {listed(header)}. Choose among them as in {_EXAMPLE}"


def _missing(role: str) -> NoReturn:
    raise ValueError(f"the header has no column for {role}")


def _usual(role: str, cells: Sequence[str]) -> list[int]:
    names = _USUAL_NAMES[role]
    return [n for n, cell in enumerate(cells) if re.sub("[^a-z]", "", cell.lower()) in names]


def _splits(text: str) -> Iterator[tuple[str, str]]:
    """Each way to read it as NAME:UNIT, the longest name first."""
    yield text, ""
    for colon in reversed(list(re.finditer(":", text))):
        yield text[: colon.start()].strip(), text[colon.end() :].strip()


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _named(text: str, cells: Sequence[str]) -> list[tuple[int, str]]:
    for name, unit in _splits(text):
        found = [n for n, cell in enumerate(cells) if name and _folded(cell) == _folded(name)]
        if found:
            return [(n, unit) for n in [n for n in found if cells[n] == name] or found]
    return []


def _located(text: str, header: Sequence[str]) -> list[tuple[int, str]]:
    """The columns that answer to a name or a place, each with the text of its unit."""
    places = [f"#{n + 1}" for n in range(len(header))]
    return _named(text, header) or _named(text, places)


def _find(role: str, header: Sequence[str], chosen: Chosen) -> tuple[int, str] | None:
    if role not in chosen:
        return _only(role, [(index, "") for index in _usual(role, header)])
    found = _only(role, _located(chosen[role], header))
    if chosen[role] and not found:
        raise ValueError(f"the header has no column for {role}={chosen[role]}")
    return found


def _only(role: str, found: list[tuple[int, str]]) -> tuple[int, str] | None:
    if found[1:]:
        places = " and ".join(f"#{index + 1}" for index, _ in found)
        raise ValueError(f"the header has more than one column for {role}, {places}")
    return found[0] if found else None


def _workload(header: Sequence[str], chosen: Chosen) -> list[int]:
    text = chosen.get("workload", "")
    parts = [chosen]
    if "+" in text and not _located(text, header):
        parts = [{"workload": part.strip()} for part in text.split("+")]
    found = [each for part in parts if (each := _find("workload", header, part))]
    if any(unit for _, unit in found):
        raise ValueError("a workload has no unit")
    return [index for index, _ in found]


def _amounts(resource: str, index: int, unit: str, header: Sequence[str]) -> Amounts:
    if not unit:
        return Amounts(resource, index, unit_in_name(header[index], resource))
    if not (share := re.fullmatch(r"%\s*(?:of\s*)?(.*)", unit)):
        return Amounts(resource, index, Unit(size_of(unit, resource)))
    percent = Amounts(resource, index, Unit(0.01, percent=True))
    if (found := _only(resource, _located(share[1], header))) and "%" not in found[1]:
        return replace(percent, whole=_amounts(resource, *found, header))
    size = size_of(share[1], resource) if share[1][:1].isdigit() else 0
    if size < (MIB if resource == "memory" else 0.001):
        wanted = "8Gi" if resource == "memory" else "4"
        raise ValueError(f"{unit!r} does not say of what; write `% of {wanted}` or `% of COLUMN`")
    return replace(percent, unit=Unit(size / 100, percent=True))


def _refuse_capacity(layout: Layout, header: Sequence[str], chosen: Chosen) -> None:
    """Beside `CPU usage`, a column `CPU cores` is what the machine has."""
    for own in (layout.cpu[0], layout.memory):
        if own is None or own.resource in chosen:
            continue
        for name in header:
            if own.resource[:3] in name.lower() and re.search("usage|used|util", name.lower()):
                raise ValueError(f"{header[own.index]!r} or {name!r} could be the {own.resource}")
