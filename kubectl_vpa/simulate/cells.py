"""The times and amounts in a trace's cells, as people and spreadsheets write them."""

import math
import re
from collections.abc import Collection
from datetime import UTC, datetime

from vpa.model.quantity import parse_quantity

_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_AMOUNT = re.compile(r"\+?([0-9.,]*[0-9][0-9.,]*(?:[eE][+-]?[0-9]{1,3})?)([A-Za-z]*)")
_SPACING = re.compile(r"(?<=[0-9])[\s'\u2019]+")
_GROUPED = {
    ",": re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?"),
    ".": re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?"),
}
# One and a bit, or over a thousand.
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_OTHER = {",": ".", ".": ","}
# Unix seconds reach this in the year 5138, and Unix milliseconds did in 1973.
_MOST_SECONDS = 1e11


def decimal_marks(cells: Collection[str], delimiter: str) -> set[str]:
    """Those that the cells prove to be in use, or else the one that goes with the delimiter."""
    marks = set()
    for cell in cells:
        if ("." in cell or "," in cell) and (found := _AMOUNT.fullmatch(_SPACING.sub("", cell))):
            number, suffix = found.groups()
            if not suffix and not _EITHER_WAY.fullmatch(number):
                marks.add(_decimal_mark(number))
    return marks or ({".", ","} if delimiter == ";" else {"."})


def read_amount(cell: str, marks: set[str], *, unit: float, memory: bool) -> float:
    """Cores or bytes, or NaN for an empty cell. A bare number is of `unit`. Raises ValueError."""
    text = _SPACING.sub("", cell.strip())
    if text.lower() in _NOTHING:
        return math.nan
    found = _AMOUNT.fullmatch(text)
    wanted = "536870912 or 1.5Gi" if memory else "0.25 or 250m"
    if found is None:
        raise ValueError("is negative" if text[0] in "-\u2212" else f"is not like {wanted}")
    number, suffix = found.groups()
    if either := _EITHER_WAY.fullmatch(number):
        # Before `m` or `Mi` a thousand is as likely as a fraction, and nothing else tells.
        mark = either[1]
        if mark not in marks:
            whole = number.replace(mark, "")
            fraction = f"{number}0".replace(mark, _OTHER[mark])
            raise ValueError(f"could be a thousand times off; write {whole} or {fraction}")
    else:
        mark = _decimal_mark(number)
    if memory and suffix == "m":
        raise ValueError("is in thousandths of a byte; write M or Mi")
    try:
        if _GROUPED[_OTHER[mark]].fullmatch(number):
            number = number.replace(_OTHER[mark], "")
        scale = float(parse_quantity("1" + suffix.removesuffix("B"))) if suffix else unit
        amount = float(number.replace(mark, ".")) * scale
    except ValueError:
        raise ValueError(f"is not like {wanted}") from None
    if amount > (1e14 if memory else 1e5):
        raise ValueError(f"is too many {'bytes' if memory else 'cores'} for one container")
    return amount


def read_time(cell: str) -> float:
    """Unix seconds or milliseconds, or ISO 8601, in UTC unless it says. Raises ValueError."""
    text = cell.strip()
    try:
        if re.fullmatch(r"[0-9]+([.,][0-9]+)?", text):
            at = float(text.replace(",", "."))
            return datetime.fromtimestamp(at if at < _MOST_SECONDS else at / 1000, UTC).timestamp()
        if any(pattern.fullmatch(text) for pattern in _GROUPED.values()):
            return read_time(re.sub("[.,]", "", text))
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    except (ValueError, OverflowError, OSError):
        raise ValueError("is neither Unix time nor like 2026-01-31T09:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _decimal_mark(number: str) -> str:
    """Of a number that can be read only one way."""
    for mark, pattern in _GROUPED.items():
        if pattern.fullmatch(number):
            return _OTHER[mark]
    return "," if "," in number else "."
