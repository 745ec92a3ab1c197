"""What a bare number in a column counts, by `--columns` or by the column's name."""

import re
from dataclasses import dataclass

from vpa.model.quantity import parse_quantity
from vpa.model.resources import MIB
from vpa.model.times import DAY, HOUR, MINUTE

SERIAL = "serial"
SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": MINUTE, "h": HOUR, "d": DAY}

# Words that mean one thing wherever they stand. KB, MB and GB do not: they are often 1024s.
_WORDS: dict[str, dict[str, float]] = {
    "cpu": {"cores": 1, "millicores": 1e-3, "microcores": 1e-6, "nanocores": 1e-9},
    "memory": {"bytes": 1, "kib": 1024, "mib": MIB, "gib": 1024 * MIB},
}
_QUANTITY = {
    "cpu": re.compile(r"([0-9.]*) ?([num]?)"),
    "memory": re.compile(r"([0-9.]*) ?([KMGT]i|[kKMGT]?)B?"),
}
_KNOWN = {
    "cpu": "cores, m, u, n, an amount such as 4, or `% of 4`",
    "memory": "bytes, Ki, Mi, Gi, kB, MB, GB, an amount such as 8Gi, or `% of 8Gi`",
}
_PERCENT = re.compile(r"%|percent|utili[sz]ation|\b(pct|perc|util)\b")
_OTHER_UNIT = re.compile(
    r"\b([kmg](b|i|hz| ?bytes)|(kilo|mega|giga) ?bytes|m ?cores|m ?cpu|millis?|nanos?|micros?"
    r"|m|seconds|pages|ratio|fraction|normali[sz]ed)\b"
)


@dataclass(frozen=True, slots=True)
class Unit:
    """Of CPU or memory."""

    # Cores or bytes.
    size: float = 1.0
    percent: bool = False
    # False where cores or bytes are only assumed.
    stated: bool = True
    # The word in the column's name, or `%`, that rules out cores and bytes but gives no size.
    unclear: str = ""


def time_unit(text: str) -> str:
    """A key of SECONDS_IN, SERIAL or a strptime format. Raises ValueError."""
    unit = re.sub("^[\u00b5\u03bc]s$", "us", text)
    if unit in SECONDS_IN or unit == SERIAL or unit.startswith("%"):
        return unit
    known = ", ".join([*SECONDS_IN, SERIAL])
    raise ValueError(f"{text!r} is no unit of time; use {known} or a format such as %d/%m/%Y %H:%M")


def size_of(text: str, resource: str) -> float:
    """The cores or bytes in a unit such as `m`, `MiB` or `8Gi`. Raises ValueError."""
    if text.lower() in _WORDS[resource]:
        return _WORDS[resource][text.lower()]
    found = _QUANTITY[resource].fullmatch(text)
    if text and found and re.fullmatch(r"([0-9]*\.?[0-9]+)?", found[1]):
        suffix = "k" if found[2] == "K" else found[2]
        if size := float(found[1] or 1) * float(parse_quantity("1" + suffix)):
            return size
    raise ValueError(f"{text!r} is no unit of {resource}; use {_KNOWN[resource]}")


def unit_in_name(name: str, resource: str) -> Unit:
    # Words part at a capital too, and the `5m` of a rate's window is no unit.
    words = re.sub("(?<=[a-z]{2})(?=[A-Z])|[0-9]m(?![a-zA-Z])", " ", name)
    spaced = re.sub("[^a-z%]+", " ", words.lower())
    if _PERCENT.search(spaced):
        return Unit(unclear="%")
    other = _OTHER_UNIT.search(spaced)
    # The longest first, since "milli cores" ends in "cores".
    for word in sorted(_WORDS[resource], key=len, reverse=True):
        size = _WORDS[resource][word]
        if re.search(rf"(\b|{resource}){' ?'.join(word)}\b", spaced) and (size != 1 or not other):
            return Unit(size)
    return Unit(unclear=other[0]) if other else Unit(stated=False)
