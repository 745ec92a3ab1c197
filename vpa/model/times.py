"""Durations in Go's and Prometheus's syntax, and RFC 3339 instants. All are held as seconds."""

import re
from datetime import UTC, datetime
from fractions import Fraction

from vpa.model.quantity import MAX_INT64

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_NANOS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9}
_NANOS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_GO_PART = rf"([0-9]{{1,30}}(?:\.[0-9]{{0,30}})?|\.[0-9]{{1,30}})({'|'.join(_NANOS)})"
_GO = re.compile(rf"[+-]?(?:0|(?:{_GO_PART})+)")

_SECONDS = {"y": 365 * DAY, "w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1.0, "ms": 0.001}
_PROMETHEUS = re.compile("".join(f"(?:([0-9]{{1,15}}){unit})?" for unit in _SECONDS))


def parse_duration(text: str) -> float:
    """Read a Go duration such as `1h30m`, or raise ValueError."""
    if not _GO.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not a duration such as 90s, 1h30m or 24h")
    nanos = sum(int(Fraction(number) * _NANOS[unit]) for number, unit in re.findall(_GO_PART, text))
    if nanos > MAX_INT64:
        raise ValueError(f"{text[:40]!r} is longer than 292 years")
    return (-nanos if text.startswith("-") else nanos) / 10**9


def parse_prometheus_duration(text: str) -> float:
    """Read a Prometheus duration such as `1d12h`, or raise ValueError."""
    if text == "0":
        return 0.0
    match = _PROMETHEUS.fullmatch(text) if text else None
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a duration such as 30m, 1d12h or 8d")
    total = sum(int(n) * unit for n, unit in zip(match.groups("0"), _SECONDS.values(), strict=True))
    if total * 10**9 > MAX_INT64:
        raise ValueError(f"{text[:40]!r} is longer than 292 years")
    return total


def parse_span(text: str) -> float:
    """Go's syntax, or Prometheus's, which has days."""
    in_days = any(unit in text for unit in "dwy")
    return parse_prometheus_duration(text) if in_days else parse_duration(text)


def format_instant(at: float, *, micros: bool = False) -> str:
    text = datetime.fromtimestamp(at, UTC).isoformat("T", "microseconds" if micros else "seconds")
    return text.replace("+00:00", "Z")


def seconds(moment: datetime | None) -> float | None:
    return None if moment is None else moment.timestamp()
