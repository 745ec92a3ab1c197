"""Command-line flags with Go's syntax, each defined once as a field of a class.

    class Flags(CommonFlags):
        min_replicas: int = flag(INT, "2", "The smallest group that is touched.", AT_LEAST_ONE)

`--help` and the tables in docs/configuration.md are made from the same fields.

Upstream checks few ranges, and what starts it must start Snug. So a value of one of its flags that
makes no sense is replaced, with a warning: by `Check.or_else`, or by a `Remedy` if that depends on
other flags.
"""

import dataclasses
import math
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, dataclass_transform

from vpa.model.quantity import MAX_INT64, Quantity, parse_quantity
from vpa.model.slips import MAX_ALLOWED, slip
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
    tolerant: bool = False
    instead: str | None = None

    def or_else(self, instead: str | None = None) -> "Check":
        """Refuses nothing: a value that fails gives way to `instead`, or else to the default."""
        return Check(self.wanted, self.holds, True, instead)


class Replaceable(ValueError):
    """A value that upstream starts with. It gives way to `instead`, or else to the default."""

    def __init__(self, why: str, instead: str | None = None) -> None:
        super().__init__(why)
        self.instead = instead


@dataclass(frozen=True)
class Remedy:
    """A way to start in spite of a fault."""

    fault: str
    outcome: str
    # By field.
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Flag:
    name: str
    syntax: Syntax[Any]
    default: str
    help: str
    checks: tuple[Check, ...]
    # Why giving it changes nothing, if that is so.
    no_effect: str
    secret: bool

    @property
    def field(self) -> str:
        return self.name.replace("-", "_")

    def read(self, text: str) -> Any:
        """Raises ValueError."""
        value = self.syntax.parse(text)
        for check in self.checks:
            if not check.holds(value):
                why = f"it must be {check.wanted}"
                raise Replaceable(why, check.instead) if check.tolerant else ValueError(why)
        return value

    def fault(self, text: str, error: ValueError) -> str:
        return f"--{self.name}: {error}" if self.secret else f"--{self.name}={text[:80]}: {error}"

    def remedy(self, text: str, error: Replaceable) -> Remedy:
        instead = self.default if error.instead is None else error.instead
        outcome = f"Using {instead}" if instead else "Ignoring it"
        return Remedy(self.fault(text, error), outcome, {self.field: self.read(instead)})

    @property
    def description(self) -> str:
        return f"No effect: {self.no_effect}." if self.no_effect else self.help


def flag(
    syntax: Syntax[T],
    default: str,
    help: str = "",
    *checks: Check,
    no_effect: str = "",
    secret: bool = False,
) -> T:
    spec = Flag("", syntax, default, help, checks, no_effect, secret)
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
    # A warning for each remedy that was applied.
    remedied: tuple[str, ...] = ()

    def remedies(self, faults: Mapping[str, str]) -> Iterator[Remedy]:
        """`faults` are by name, for the flags that could not be read. Subclasses extend this."""
        yield from ()

    def validate(self) -> None:
        """Raise if flags contradict each other. Subclasses extend this."""

    def warnings(self) -> Iterator[str]:
        yield from self.remedied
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


def parse_flags(kind: type[F], arguments: Sequence[str], *, strict: bool = False) -> F:
    """`strict` refuses what has a remedy, for someone who is there to correct it."""
    known = {each.name: each for each in flags_of(kind)}
    texts, stray = _split(known, arguments)
    values: dict[str, Any] = {}
    faults: dict[str, str] = {}
    remedies: dict[str, Remedy] = {}
    for name, text in texts:
        spec = known[name]
        remedies.pop(name, None)
        try:
            values[spec.field] = spec.read(text)
        except Replaceable as error:
            remedies[name] = spec.remedy(text, error)
            values |= remedies[name].values
        except ValueError as error:  # It stands even if a later value replaces this one.
            faults.setdefault(name, spec.fault(text, error))
    flags = kind(given=frozenset(name for name, _ in texts), stray=tuple(stray), **values)
    applied = [*remedies.values(), *flags.remedies(faults)]
    if strict and applied:
        raise UsageError(applied[0].fault)
    for fault in faults.values():
        if all(remedy.fault != fault for remedy in applied):
            raise UsageError(fault)
    for remedy in applied:
        values |= remedy.values
    lines = (
        f"{each.fault}{'' if each.fault[-1] == '?' else '.'} {each.outcome}" for each in applied
    )
    flags = dataclasses.replace(flags, remedied=tuple(lines), **values)
    flags.validate()
    return flags


def unused(faults: Mapping[str, str], names: Collection[str], why: str) -> Iterator[Remedy]:
    """For flags that upstream does not look at with this command line."""
    return (Remedy(fault, f"Ignoring it {why}") for name, fault in faults.items() if name in names)


def _split(
    known: Mapping[str, Flag], arguments: Sequence[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Each flag's name and text in their order, and the stray words."""
    texts: list[tuple[str, str]] = []
    stray: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            stray += words
        elif not word.startswith("-") or word == "-":
            stray.append(word)
        else:
            word = re.sub(r"^-v(?=[0-9+-])", "-v=", word)
            name, has_value, text = word.removeprefix("-").removeprefix("-").partition("=")
            name = name.replace("_", "-")
            if name in ("h", "help"):
                raise HelpWanted
            if name not in known:
                raise UsageError(f"unknown flag --{name[:80]}; --help lists the flags")
            if not has_value:
                text = _value_after(known[name], words)
            if (joiner := known[name].syntax.joiner) and name in (earlier := dict(texts)):
                text = earlier[name] + joiner + text
            texts.append((name, text))
    return texts, stray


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


def _parse_whole(text: str) -> int:
    # Python's literals are Go's, but for octal with a bare leading zero.
    try:
        return int(re.sub(r"^([+-]?)0(?=[0-9_])", r"\g<1>0o", text), 0)
    except ValueError:
        raise ValueError("it must be a whole number") from None


def _parse_int(text: str) -> int:
    if not -MAX_INT64 - 1 <= (value := _parse_whole(text)) <= MAX_INT64:
        raise ValueError("it is too large")
    return value


def _parse_float(text: str) -> float:
    try:
        value = float.fromhex(text.replace("_", "")) if "0x" in text.lower() else float(text)
    except (ValueError, OverflowError):
        raise ValueError("it must be a number") from None
    if math.isnan(value):
        raise Replaceable("it must be a number")
    if math.isinf(value) and "inf" not in text.lower():
        raise ValueError("it is too large")
    # As good as Go's `Inf` in any comparison, and nothing becomes NaN by it.
    return max(-sys.float_info.max, min(value, sys.float_info.max))


def cap(resource: str, *, instead: str = "") -> Syntax[Quantity | None]:
    """One of upstream's ceilings, which it would apply however small."""

    def parse(text: str) -> Quantity | None:
        if not text:
            return None
        if (quantity := parse_quantity(text)).nanos < 0:
            raise Replaceable("it must be 0 or more", instead)
        if why := slip(resource, text, MAX_ALLOWED):
            raise Replaceable(why, instead)
        return quantity

    return Syntax("quantity", parse)


def _parse_list(text: str) -> tuple[str, ...]:
    return tuple(filter(None, text.split(",")))


def one_of(*choices: str) -> Check:
    return Check(f"one of {', '.join(filter(None, choices))}", lambda value: value in choices)


STRING = Syntax("string", str)
LIST = Syntax("list", _parse_list)
BOOL = Syntax("bool", parse_bool)
INT = Syntax("int", _parse_int)
# For a `uint64` that has no effect.
ANY_INT = Syntax("int", _parse_whole)
FLOAT = Syntax("float", _parse_float)
DURATION = Syntax("duration", parse_duration)
PROMETHEUS_DURATION = Syntax("duration", parse_prometheus_duration)

POSITIVE = Check("above 0", lambda value: value > 0)
NOT_NEGATIVE = Check("0 or more", lambda value: value >= 0)
AT_LEAST_ONE = Check("1 or more", lambda value: value >= 1)
# Upstream acts on a value beyond one of these as it does on the bound.
FROM_ZERO = NOT_NEGATIVE.or_else("0")
UP_TO_ONE = Check("1 or less", lambda value: value <= 1).or_else("1")
PORT = Check("a port, up to 65535", lambda value: 0 <= value < 65536)
