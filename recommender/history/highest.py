"""The most memory that any replica has really used, which a histogram cannot tell: it decays,
drops light buckets, and counts an OOM kill as more than the container ever had.

Time is cut into slots, each with its maximum. So a peak leaves the window at most a slot late.
"""

import math
from collections.abc import Iterable

import numpy as np

from recommender.history.table import Floats, Ints, Table
from vpa.model.resources import MOST_AMOUNT

# The end of a slot, and the most bytes that were used in it.
Mark = tuple[float, int]

_SLOTS_A_WINDOW = 8
# The columns that `HighestMemory` needs in its table, beside `window`.
HIGHEST_COLUMNS = {"slot_end": -math.inf, "slot_bytes": 0.0}
_SHORTEST_SLOT_SECONDS = 600


def slot_seconds(window_seconds: Floats | float) -> Floats:
    """Whole, so that a slot's end is the same number whenever it is worked out."""
    seconds: Floats = np.maximum(window_seconds // _SLOTS_A_WINDOW, _SHORTEST_SLOT_SECONDS)
    return seconds


def lasting(marks: Iterable[Mark]) -> tuple[Mark, ...]:
    """Those that can ever be the highest: oldest first, and each lower than the one before."""
    kept: list[Mark] = []
    for mark in sorted(marks, reverse=True):
        if mark[1] > (kept[-1][1] if kept else 0):
            kept.append(mark)
    return tuple(reversed(kept))


class HighestMemory:
    """Each row's latest slot is in the table, so that a pass's samples go in all at once."""

    def __init__(self, facts: Table) -> None:
        self._facts = facts
        self._earlier: dict[int, tuple[Mark, ...]] = {}

    def add(self, rows: Ints, times: Floats, used_bytes: Floats) -> None:
        latest, most, windows = (self._facts[name] for name in (*HIGHEST_COLUMNS, "window"))
        seconds = slot_seconds(windows[rows])
        ends, used_bytes = np.ceil(times / seconds) * seconds, np.minimum(used_bytes, MOST_AMOUNT)
        if (ends != latest[rows]).any():
            over = np.unique(rows[ends > latest[rows]])
            for row in over[most[over] > 0].tolist():
                self._earlier[row] = self.marks(row, now=float(latest[row]))
            most[over] = 0
            np.maximum.at(latest, rows, ends)
            for late in np.flatnonzero(ends < latest[rows]).tolist():
                self.merge(int(rows[late]), [(float(ends[late]), math.ceil(used_bytes[late]))])
        higher = (ends == latest[rows]) & (used_bytes > most[rows])
        np.maximum.at(most, rows[higher], used_bytes[higher])
        self._facts["changes"][rows[higher]] += 1

    def add_one(self, row: int, at: float, used_bytes: float) -> None:
        self.add(np.array([row]), np.array([at]), np.array([float(min(used_bytes, MOST_AMOUNT))]))

    def merge(self, row: int, marks: Iterable[Mark]) -> None:
        if merged := lasting([*self._earlier.get(row, ()), *marks]):
            self._earlier[row] = merged

    def marks(self, row: int, *, now: float) -> tuple[Mark, ...]:
        return lasting(self._in_window(row, now))

    def bytes_of(self, row: int, *, now: float) -> int:
        """0 if nothing is known of the window."""
        return max([0, *(size for _, size in self._in_window(row, now))])

    def forget(self, row: int) -> None:
        self._earlier.pop(row, None)

    def _in_window(self, row: int, now: float) -> list[Mark]:
        facts = self._facts
        latest = facts["slot_end"].item(row), math.ceil(facts["slot_bytes"].item(row))
        since = now - facts["window"].item(row)
        return [each for each in (*self._earlier.get(row, ()), latest) if each[0] > since]
