"""The times and amounts in a trace's cells, as people and spreadsheets write them."""

import itertools
import math
import re
from collections.abc import Collection
from datetime import UTC, datetime

from kubectl_vpa.simulate.traces.units import SECONDS_IN, SERIAL, Unit
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY

_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "undefined"}
_AMOUNT = re.compile(r"\+?([0-9.,]*[0-9][0-9.,]*(?:[eE][+-]?[0-9]{1,3})?)([A-Za-z]*|%)")
_SPACING = re.compile(r"(?<=[0-9])[\s'\u2019]+")
_GROUPED = {
    ",": re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?"),
    ".": re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?"),
}
# One and a bit, or over a thousand.
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_HUNDREDS = re.compile(r"[1-9][0-9]{2}")
_OTHER = {",": ".", ".": ","}
# Unix seconds reach this in the year 5138, and Unix milliseconds did in 1973.
_MOST_SECONDS = 1e11
# A spreadsheet's number for 1970-01-01.
_SERIAL_EPOCH = 25569
_COUNT = re.compile(r"[0-9]+([.,][0-9]+)?")
_SCIENTIFIC = re.compile(r"[0-9]([.,][0-9]+)?[eE]\+?[0-9]{1,2}")
_SPACED = re.compile(r"[0-9]{1,3}([\s'\u2019][0-9]{3})+")
_YEAR_LAST = re.compile(r"[0-9]{1,2}([./-])([0-9]{1,2})\1[0-9]{4}( [0-9]{1,2}(:[0-9]{2}){1,2})?")
_YEAR_FIRST = re.compile(r"^([0-9]{4})/([0-9]{2})/")


class UnitError(ValueError):
    """A cell that could be read if its column had a unit such as this one."""

    def __init__(self, cause: str, unit: str) -> None:
        super().__init__(cause)
        self.unit = unit


def decimal_marks(columns: Collection[Collection[str]], delimiter: str) -> set[str]:
    """Those that the cells prove to be in use, or else the one that goes with the delimiter."""
    marks = set()
    for cell in itertools.chain(*columns):
        if ("." in cell or "," in cell) and (found := _AMOUNT.fullmatch(_SPACING.sub("", cell))):
            number, suffix = found.groups()
            if not suffix and not _EITHER_WAY.fullmatch(number):
                marks.add(_decimal_mark(number))
    if marks or delimiter != ";":
        return marks or {"."}
    # In a column that also has 950, a 1.250 may well be a thousand.
    mixed = any(
        all(any(form.fullmatch(cell.strip()) for cell in own) for form in (_HUNDREDS, _EITHER_WAY))
        for own in columns
    )
    return set() if mixed else {".", ","}


def is_bare(cell: str) -> bool:
    return cell.rstrip()[-1:].isdigit()


def is_count(cell: str) -> bool:
    """Whether a time is a number rather than a date."""
    return not cell.strip().strip("0123456789.,")


def read_amount(cell: str, marks: set[str], *, unit: Unit, memory: bool) -> float:
    """Cores or bytes, or NaN for an empty cell. A bare number is of `unit`. Raises ValueError."""
    text = _SPACING.sub("", cell.strip())
    if text.lower() in _NOTHING:
        return math.nan
    found = _AMOUNT.fullmatch(text)
    wanted = "12.5" if unit.percent else "536870912 or 1.5Gi" if memory else "0.25 or 250m"
    if found is None:
        raise ValueError("is negative" if text[0] in "-\u2212" else f"is not like {wanted}")
    number, suffix = found.groups()
    if unit.percent and suffix not in ("", "%"):
        raise ValueError("is not a percentage")
    if not unit.percent and (suffix or unit.unclear) == "%":
        share = "% of 8Gi" if memory else "% of 4"
        raise UnitError("is a percentage, and nothing says of what", share)
    if unit.unclear and not suffix:
        cause = f"has no unit, and the {unit.unclear!r} in its column's name is not a clear one"
        raise UnitError(cause, "Mi" if memory else "m")
    mark = _mark_in(number, marks)
    if memory and suffix == "m":
        raise ValueError("is in thousandths of a byte; write M or Mi")
    try:
        if _GROUPED[_OTHER[mark]].fullmatch(number):
            number = number.replace(_OTHER[mark], "")
        own = suffix and not unit.percent
        scale = float(parse_quantity("1" + suffix.removesuffix("B"))) if own else unit.size
        amount = float(number.replace(mark, ".")) * scale
    except ValueError:
        raise ValueError(f"is not like {wanted}") from None
    if amount > (1e14 if memory else 1e5):
        cause = f"is too many {'bytes' if memory else 'cores'} for one container"
        raise ValueError(cause) if suffix or memory else UnitError(cause, "n")
    return amount


def read_time(cell: str, marks: set[str], *, unit: str | None) -> float:
    """Seconds, from Unix time or ISO 8601 unless `unit` says otherwise. Raises ValueError."""
    text = cell.strip()
    if unit and unit.startswith("%"):
        try:
            return _in_seconds(datetime.strptime(text, unit))  # noqa: DTZ007
        except (ValueError, re.error):
            raise ValueError(f"does not fit the format {unit}") from None
    if _SPACED.fullmatch(text):
        text = _SPACING.sub("", text)
    if _COUNT.fullmatch(text) or (unit and _SCIENTIFIC.fullmatch(text)):
        return _counted(float(text.replace(_mark_in(text, marks), ".")), unit)
    if any(pattern.fullmatch(text) for pattern in _GROUPED.values()):
        mark = _decimal_mark(text)
        return _counted(float(text.replace(_OTHER[mark], "").replace(mark, ".")), unit)
    if _SCIENTIFIC.fullmatch(text):
        raise UnitError("may have lost digits in a spreadsheet", "s")
    if found := _YEAR_LAST.fullmatch(text):
        day = found[1].join(["%m", "%d", "%Y"] if int(found[2]) > 12 else ["%d", "%m", "%Y"])
        form = f"{day} %H:%M:%S"[: len(day) + 3 * text.count(":") + 3 * bool(found[3])]
        raise UnitError("needs a format, with %d for the day and %m for the month", form)
    try:
        dashed = _YEAR_FIRST.sub(r"\1-\2-", text.upper().removesuffix(" UTC"))
        return _in_seconds(datetime.fromisoformat(dashed))
    except (ValueError, OverflowError):
        cause = "is neither Unix time nor like 2026-01-31T09:00:00Z"
        dated = text[:1].isdigit() and not is_count(text)
        raise (UnitError(cause, "%d %b %Y %H:%M") if dated else ValueError(cause)) from None


def _in_seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _counted(number: float, unit: str | None) -> float:
    if unit == SERIAL:
        # Its fraction is rounded, and is meant to the second.
        at = round((number - _SERIAL_EPOCH) * DAY, 0)
    elif unit:
        at = number * SECONDS_IN[unit]
    else:
        at = next((number / 10**n for n in (0, 3, 6, 9) if number / 10**n < _MOST_SECONDS), number)
    if not 0 <= at < _MOST_SECONDS:
        raise ValueError("is not between the years 1970 and 5000")
    return round(at, 6)


def _mark_in(number: str, marks: set[str]) -> str:
    """Its decimal mark. Raises ValueError."""
    if not (either := _EITHER_WAY.fullmatch(number)):
        return _decimal_mark(number)
    # Before `m` or `Mi` a thousand is as likely as a fraction, and nothing else tells.
    mark = either[1]
    if mark not in marks:
        whole = number.replace(mark, "")
        fraction = f"{number}0".replace(mark, _OTHER[mark])
        raise ValueError(f"could be a thousand times off; write {whole} or {fraction}")
    return mark


def _decimal_mark(number: str) -> str:
    """Of a number that can be read only one way."""
    for mark, pattern in _GROUPED.items():
        if pattern.fullmatch(number):
            return _OTHER[mark]
    return "," if "," in number else "."
