"""What a check says."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

_NAMED = 3


class Level(StrEnum):
    """How a check turned out."""

    OK = "ok"
    # It does not apply here, or was not asked for.
    SKIPPED = "skipped"
    WARNING = "warning"
    # It applies, and could not be checked.
    UNKNOWN = "unknown"
    PROBLEM = "problem"


class Finding(NamedTuple):
    """One line of a check's result, with the way to mend it."""

    level: Level
    message: str
    fix: str = ""


def ok(message: str) -> Finding:
    return Finding(Level.OK, message)


def skipped(message: str) -> Finding:
    return Finding(Level.SKIPPED, message)


def warning(message: str, fix: str) -> Finding:
    return Finding(Level.WARNING, message, fix)


def problem(message: str, fix: str) -> Finding:
    return Finding(Level.PROBLEM, message, fix)


def forbidden(action: str) -> Finding:
    return Finding(Level.UNKNOWN, f"you may not {action}", "run this as someone who may")


def some(things: Iterable[object]) -> str:
    """A few by name, and a count of the rest."""
    names = sorted(map(str, things))
    rest = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + rest
