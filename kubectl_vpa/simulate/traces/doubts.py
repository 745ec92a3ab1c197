"""Whether numbers without a unit are believable in the one that was assumed."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from kubectl_vpa.output.terminal import span
from kubectl_vpa.simulate.traces.units import SECONDS_IN
from recommender.history.table import Bools, Floats
from vpa.model.resources import MIB
from vpa.model.times import DAY, HOUR

# The years 2001 to 2099.
_UNIX_SECONDS = (1e9, 4.1e9)
# A spreadsheet's days for the years 1954 to 2119.
_SERIAL_DAYS = (20_000, 80_000)
_PACKED_DATE = re.compile(
    r"20[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])(([01][0-9]|2[0-3])([0-5][0-9]){0,2})?"
)


@dataclass(frozen=True, slots=True)
class Doubt:
    """One that is not `grave` is said, and the file is read all the same."""

    # The sample that shows it.
    row: int
    cause: str
    # The unit to suggest.
    unit: str | None
    grave: bool = True


def about_cpu(cores: Floats, bare: Bools) -> Doubt | None:
    rows = np.flatnonzero(bare & (cores > 0))
    if not len(rows):
        return None
    own, top = cores[rows], int(rows[cores[rows].argmax()])
    # Measured cores have fractions.
    whole = not (own % 1).any()
    if cores[top] > (32 if whole else 1000) or np.median(own) > 64:
        return Doubt(top, "is more like millicores or a percentage than cores", "m")
    if cores[top] > 8 or (whole and len(np.unique(own)) > 2):
        return Doubt(top, "is taken as cores", "cores", grave=False)
    return None


def about_memory(used: Floats, bare: Bools) -> Doubt | None:
    rows = np.flatnonzero(bare & (used > 0))
    if not len(rows):
        return None
    small = rows[used[rows] < MIB]
    if len(small) > len(rows) / 2:
        return Doubt(int(small[0]), "is too little to be bytes", "Mi")
    # As KiB, this would be up to 128Gi.
    if used[rows].max() < 128 * MIB:
        return Doubt(int(rows[0]), "is taken as bytes", "bytes", grave=False)
    return None


def about_times(
    texts: Collection[str], times: Floats, unit: str | None, *, step: float, longest: float
) -> Doubt | None:
    """Of times that are numbers. `longest` is the most seconds that one workload spans."""
    first, last = int(times.argmin()), int(times.argmax())
    # A unit that is mistaken is so by a thousand times or more. That leaves no round step, and
    # makes the one day that a replay needs into a thousand.
    beat = DAY if step > DAY else HOUR
    odd = step > 6 * HOUR and abs(step - round(step / beat) * beat) > beat / 20
    history = f"a history of {span(longest)} at {span(step)} steps"
    if unit == "ms" and longest < DAY and _UNIX_SECONDS[0] < times[first] * 1e3 < _UNIX_SECONDS[1]:
        # Some files say ms and hold seconds.
        return Doubt(first, "is more like Unix seconds than milliseconds", "s")
    if unit:
        return Doubt(last, f"gives {history}", None, grave=False) if odd else None
    if all(_PACKED_DATE.fullmatch(text.strip()) for text in texts):
        form = "%Y%m%d%H%M%S"[: len(next(iter(texts)).strip()) - 2]
        return Doubt(0, "is a date without separators, not Unix time", form)
    if _SERIAL_DAYS[0] < times[first] and times[last] < _SERIAL_DAYS[1] and step <= 1:
        return Doubt(0, "is a spreadsheet's serial date, not Unix time", "serial")
    counted, late = times[first] < _UNIX_SECONDS[0], times[last] > _UNIX_SECONDS[1]
    if odd or (longest > 1000 * DAY and (counted or late)):
        row = last if odd or late else first
        return Doubt(row, f"would as Unix time give {history}", _likely_unit(texts))
    if counted:
        return Doubt(last, "is taken as seconds since the trace began", "s", grave=False)
    return None


def _likely_unit(texts: Collection[str]) -> str:
    """The first in which samples are at most an hour apart."""
    numbers = np.unique([float(text) for text in texts if text.strip().isdecimal()])
    apart = np.median(np.diff(numbers)) if len(numbers) > 1 else 0
    return next((unit for unit in ("ms", "us") if apart * SECONDS_IN[unit] <= HOUR), "ns")
