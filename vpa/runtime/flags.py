"""Command-line flags with Go's syntax, each defined once as a field of a class.

    class Flags(CommonFlags):
        min_replicas: int = flag(INT, "2", "The smallest group that is touched.", AT_LEAST_ONE)

`--help` and the tables in docs/configuration.md are made from the same fields.
"""

import dataclasses
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, dataclass_transform

from vpa.model.quantity import MAX_INT64, Quantity, parse_quantity
from vpa.model.times import parse_duration, parse_prometheus_duration
from vpa.runtime.errors import UsageError

T = TypeVar("T")
F = TypeVar("F", bound="FlagSet")


@dataclass(frozen=True)
class Syntax(Generic[T]):
    """A type of flag: its name in `--help`, and how to read a value."""

    name: str
    parse: Callable[[str], T]
    # If set, repeats are joined with this instead of the last one winning.
    joiner: str = ""


@dataclass(frozen=True)
class Check:
    """A condition on a flag's value, with its wording for the error."""

    wanted: str
    holds: Callable[[Any], bool]


@dataclass(frozen=True)
class Flag:
    name: str
    syntax: Syntax[Any]
    default: str
    help: str
    check: Check | None
    # Why giving it changes nothing, if that is so.
    no_effect: str
    secret: bool

    def read(self, text: str) -> Any:
        shown = f"--{self.name}" if self.secret else f"--{self.name}={text[:80]}"
        try:
            value = self.syntax.parse(text)
        except ValueError as error:
            raise UsageError(f"{shown}: {error}") from None
        if self.check and value is not None and not self.check.holds(value):
            raise UsageError(f"{shown}: it must be {self.check.wanted}")
        return value

    @property
    def description(self) -> str:
        return f"No effect: {self.no_effect}." if self.no_effect else self.help


def flag(
    syntax: Syntax[T],
    default: str,
    help: str = "",
    check: Check | None = None,
    *,
    no_effect: str = "",
    secret: bool = False,
) -> T:
    spec = Flag("", syntax, default, help, check, no_effect, secret)
    value: T = dataclasses.field(default=spec.read(default), repr=not secret, metadata={Flag: spec})
    return value


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Fields:
    """Makes each subclass a dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class FlagSet(_Fields):
    """A program's parsed flags. A subclass declares each as a field, with `flag`."""

    # The names of the flags that were on the command line, and the words that were not flags.
    given: frozenset[str] = frozenset()
    stray: tuple[str, ...] = ()

    def validate(self) -> None:
        """Raise if flags contradict each other. Subclasses extend this."""

    def warnings(self) -> Iterator[str]:
        if self.stray:
            # Not quoted: one of them may be half of an unquoted password.
            yield (
                f"Ignoring {len(self.stray)} word(s) that belong to no flag; "
                "note that `--flag false` means true, and `--flag=false` means false"
            )
        for each in flags_of(type(self)):
            if each.no_effect and each.name in self.given:
                yield f"--{each.name} has no effect: {each.no_effect}"


def flags_of(kind: type[FlagSet]) -> list[Flag]:
    fields = [each for each in dataclasses.fields(kind) if Flag in each.metadata]
    named = [dataclasses.replace(f.metadata[Flag], name=f.name.replace("_", "-")) for f in fields]
    return sorted(named, key=lambda each: each.name)


class HelpWanted(Exception):
    pass


def parse_flags(kind: type[F], arguments: Sequence[str]) -> F:
    known = {each.name: each for each in flags_of(kind)}
    texts: dict[str, str] = {}
    stray: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            stray += words
        elif not word.startswith("-") or word == "-":
            stray.append(word)
        else:
            word = re.sub(r"^-v(?=[0-9])", "-v=", word)
            name, has_value, text = word.removeprefix("-").removeprefix("-").partition("=")
            name = name.replace("_", "-")
            if name in ("h", "help"):
                raise HelpWanted
            if name not in known:
                raise UsageError(f"unknown flag --{name[:80]}; --help lists the flags")
            if not has_value:
                text = _value_after(known[name], words)
            known[name].read(text)  # A bad value is an error even if a later one replaces it.
            joiner = known[name].syntax.joiner
            texts[name] = texts[name] + joiner + text if joiner and name in texts else text
    values: dict[str, Any] = {
        name.replace("-", "_"): known[name].read(text) for name, text in texts.items()
    }
    flags = kind(given=frozenset(texts), stray=tuple(stray), **values)
    flags.validate()
    return flags


def _value_after(spec: Flag, words: Iterator[str]) -> str:
    text = "true" if spec.syntax is BOOL else next(words, None)
    if text is None:
        raise UsageError(f"--{spec.name} needs a value")
    return text


def usage(program: str, kind: type[FlagSet]) -> str:
    lines = [f"Usage: {program} [flags]", ""]
    for each in flags_of(kind):
        default = f" (default {each.default})" if each.default else ""
        lines.append(f"  --{each.name} {each.syntax.name}{default}")
        lines += textwrap.wrap(
            each.description, 100, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
    return "\n".join(lines)


def parse_bool(text: str) -> bool:
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    if text in ("0", "f", "F", "false", "False", "FALSE"):
        return False
    raise ValueError("it must be true or false")


def _parse_int(text: str) -> int:
    # Python's literals are Go's, but for octal with a bare leading zero.
    try:
        value = int(re.sub(r"^([+-]?)0(?=[0-9_])", r"\g<1>0o", text), 0)
    except ValueError:
        raise ValueError("it must be a whole number") from None
    if abs(value) > MAX_INT64:
        raise ValueError("it is too large")
    return value


def _parse_float(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("it must be a number")
    return value


def _parse_optional_quantity(text: str) -> Quantity | None:
    return parse_quantity(text) if text else None


def _parse_list(text: str) -> tuple[str, ...]:
    return tuple(filter(None, text.split(",")))


def one_of(*choices: str) -> Check:
    return Check(f"one of {', '.join(filter(None, choices))}", lambda value: value in choices)


STRING = Syntax("string", str)
LIST = Syntax("list", _parse_list)
BOOL = Syntax("bool", parse_bool)
INT = Syntax("int", _parse_int)
FLOAT = Syntax("float", _parse_float)
DURATION = Syntax("duration", parse_duration)
PROMETHEUS_DURATION = Syntax("duration", parse_prometheus_duration)
QUANTITY = Syntax("quantity", _parse_optional_quantity)

POSITIVE = Check("above 0", lambda value: float(value) > 0)
NOT_NEGATIVE = Check("0 or more", lambda value: float(value) >= 0)
AT_LEAST_ONE = Check("1 or more", lambda value: value >= 1)
FRACTION = Check("between 0 and 1", lambda value: 0 <= value <= 1)
PORT = Check("a port between 1 and 65535", lambda value: 0 < value < 65536)
