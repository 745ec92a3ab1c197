"""Kubernetes quantities, held exactly."""

import math
import re
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

MAX_INT64 = 2**63 - 1
_NANO = 10**9
_FRACTION_SUFFIXES = ("n", "u", "m")
_WHOLE_SUFFIXES = ("", "k", "M", "G", "T", "P", "E")
_DECIMAL_SUFFIXES = _FRACTION_SUFFIXES + _WHOLE_SUFFIXES
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
# The lengths are bounded so that "1e999999999" is refused instead of computed.
_SYNTAX = re.compile(
    r"(?P<sign>[+-]?)(?P<whole>[0-9]{0,64})(?:\.(?P<fraction>[0-9]{0,64}))?"
    r"(?:(?P<binary>[KMGTPE]i)|[eE](?P<exponent>[+-]?[0-9]{1,3})|(?P<decimal>[numkMGTPE]?))"
)


class Format(StrEnum):
    """The family of suffixes that a quantity is written in."""

    DECIMAL = "DecimalSI"
    BINARY = "BinarySI"
    EXPONENT = "DecimalExponent"


# Looking a member up on its enum costs Python 3.11 as much as a call.
_BINARY, _EXPONENT = Format.BINARY, Format.EXPONENT


class Quantity(Struct, frozen=True, eq=False, gc=False):
    """A number and the family of suffixes it is written in. Compared by number alone."""

    nanos: int
    format: Format = Format.DECIMAL

    @property
    def millis(self) -> int:
        return _away_from_zero(self.nanos, 10**6)

    @property
    def whole(self) -> int:
        return _away_from_zero(self.nanos, _NANO)

    def __float__(self) -> float:
        try:
            return self.nanos / _NANO
        except OverflowError:
            return math.inf if self.nanos > 0 else -math.inf

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.nanos == other.nanos

    def __ne__(self, other: object) -> bool:
        # A Struct has its own, which does not ask `__eq__`.
        return not self == other

    def __hash__(self) -> int:
        return hash(self.nanos)

    def __lt__(self, other: "Quantity") -> bool:
        return self.nanos < other.nanos

    def __le__(self, other: "Quantity") -> bool:
        return self.nanos <= other.nanos

    def __repr__(self) -> str:
        return f"Quantity({self})"

    def __str__(self) -> str:
        return _text(self.nanos, self.format)


@lru_cache(maxsize=4096)
def _text(number: int, family: Format) -> str:
    """The canonical text: a whole mantissa, and the largest suffix that keeps it exact."""
    if not number:
        return "0"
    if family is _EXPONENT:
        mantissa, steps = _factor_out(number, 1000, 300)
        return f"{mantissa}e{3 * steps - 9}".removesuffix("e0")
    whole, fraction = divmod(number, _NANO)
    if fraction:
        mantissa, steps = _factor_out(number, 1000, 2)
        return f"{mantissa}{_FRACTION_SUFFIXES[steps]}"
    binary = family is _BINARY and abs(whole) >= 1024
    base, suffixes = (1024, _BINARY_SUFFIXES) if binary else (1000, _WHOLE_SUFFIXES)
    mantissa, steps = _factor_out(whole, base, len(suffixes) - 1)
    return f"{mantissa}{suffixes[steps]}"


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Quantity:
    """Read a quantity as the API server does, or raise ValueError."""
    match = _SYNTAX.fullmatch(text) if text else None
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a quantity such as 250m, 2 or 1.5Gi")
    fraction = match["fraction"] or ""
    digits = int(match["whole"] + fraction or "0")
    exponent = 9 - len(fraction)
    if match["binary"]:
        family = Format.BINARY
        digits *= 1024 ** _BINARY_SUFFIXES.index(match["binary"])
    elif match["exponent"]:
        family = Format.EXPONENT
        exponent += int(match["exponent"])
    else:
        family = Format.DECIMAL
        exponent += 3 * _DECIMAL_SUFFIXES.index(match["decimal"]) - 9
    nanos = digits * 10**exponent if exponent >= 0 else _away_from_zero(digits, 10**-exponent)
    if family is Format.BINARY:
        nanos = min(nanos, MAX_INT64 * _NANO)
    return Quantity(-nanos if match["sign"] == "-" else nanos, family)


def _away_from_zero(number: int, divisor: int) -> int:
    return -(-number // divisor) if number > 0 else number // divisor


def _factor_out(number: int, base: int, at_most: int) -> tuple[int, int]:
    steps = 0
    while steps < at_most and number % base == 0:
        number //= base
        steps += 1
    return number, steps
