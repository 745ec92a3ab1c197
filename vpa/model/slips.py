"""Unit slips: valid quantities that nobody can have meant, such as `512m` of memory."""

import math
import re
from typing import NamedTuple

from vpa.model.quantity import Quantity, parse_quantity
from vpa.model.resources import CPU, MIB

_NUMBER_AND_UNIT = re.compile(r"\+?([0-9]*\.?[0-9]+) ?([A-Za-z]*)")
# A bare number of memory below the first was most likely in Gi, and from the second in Mi.
_FEW, _MANY = 16, 256


class Plausible(NamedTuple):
    """What a size can be in one role."""

    least_bytes: int
    most_cores: float


# A cap that is too high only fails to cap, and upstream's users have such.
MAX_ALLOWED = Plausible(10**6, math.inf)
# These raise a limit, and with it what a pod may take.
FLOOR_OR_HEADROOM = Plausible(10**6, 99)
# Hardly any container starts with less memory.
CEILING = Plausible(6 * MIB, 256)
NODE = Plausible(257 * MIB, 1999)


def parse_size(resource: str, text: str, plausible: Plausible) -> Quantity:
    """A quantity above 0 that is no slip. Raises ValueError, with what was probably meant."""
    try:
        quantity = parse_quantity(text)
    except ValueError as error:
        raise ValueError(f"{error}{_guess(resource, text)}") from None
    if quantity.nanos <= 0:
        raise ValueError("it must be above 0")
    if why := slip(resource, text, plausible):
        raise ValueError(why)
    return quantity


def slip(resource: str, text: str, plausible: Plausible) -> str:
    """Why this valid quantity of CPU or memory is a slip; empty if it is none, or not above 0."""
    amount = float(parse_quantity(text))
    if resource == CPU:
        unit, fits = "cores", 0.001 <= amount <= plausible.most_cores
    else:
        unit, fits = "bytes", amount >= plausible.least_bytes
    if fits or amount <= 0:
        return ""
    return f"{text[:40]} is {amount:,.12g} {unit}{_guess(resource, text)}"


def _guess(resource: str, text: str) -> str:
    if not (found := _NUMBER_AND_UNIT.fullmatch(text[:40])):
        return ""
    number, unit = found.groups()
    units = _cpu_units(unit) if resource == CPU else _memory_units(float(number), unit)
    meant = " or ".join(number + each for each in units)
    return f"; did you mean {meant}?" if meant else ""


def _cpu_units(unit: str) -> tuple[str, ...]:
    if unit.lower() in ("m", "core", "cores", "cpu", "cpus") and unit != "M":
        return ("",)
    return ("m",) if unit.lower() in ("", "m", "mi", "u") else ()


def _memory_units(number: float, unit: str) -> tuple[str, ...]:
    if not unit:
        return ("Gi",) if number < _FEW else ("Mi",) if number >= _MANY else ("Mi", "Gi")
    if unit in ("M", "Mi"):  # Well spelt, and so too small.
        return ("Gi",)
    return {"k": ("Mi",), "m": ("Mi",), "g": ("Gi",), "t": ("Ti",)}.get(unit[0].lower(), ())
