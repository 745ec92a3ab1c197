"""Growable numpy storage whose rows are handed out and taken back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
# Structured: one record for each row.
Records = NDArray[Any]


def grown(array: NDArray[Any], length: int, fill: float = 0) -> NDArray[Any]:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:  # Untouched zeros cost no memory.
        larger[len(array) :] = fill
    return larger


class Table:
    """Named columns, each with the value that a new row starts with."""

    def __init__(self, **blanks: float) -> None:
        self._blanks = blanks
        self._columns = {name: np.array([], type(blank)) for name, blank in blanks.items()}
        self._free: list[int] = []
        self._used = self.capacity = 0

    def __getitem__(self, column: str) -> NDArray[Any]:
        """The column itself, valid until the next `allocate`."""
        return self._columns[column]

    def __len__(self) -> int:
        return self._used - len(self._free)

    def allocate(self) -> int:
        if self._free:
            return self._free.pop()
        if self._used == self.capacity:
            self.capacity = max(64, self.capacity * 5 // 4)
            for name, blank in self._blanks.items():
                self._columns[name] = grown(self._columns[name], self.capacity, blank)
        self._used += 1
        return self._used - 1

    def release(self, row: int) -> None:
        for name, blank in self._blanks.items():
            self._columns[name][row] = blank
        self._free.append(row)
