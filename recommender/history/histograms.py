"""Exponentially decaying histograms, as the rows of one matrix.

Old weights never shrink; new samples weigh more instead, doubling every half-life from a row's
reference time. Buckets, thresholds and the order of operations are upstream's, so that the same
samples give the same numbers and checkpoints pass both ways.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recommender.history.table import Bools, Floats, Ints, grown

BUCKETS = 176
EPSILON = 0.0001  # A bucket lighter than this counts as empty.
NEVER = -62135596800.0  # Go's zero time, from which references are counted.

_RATIO = 1.05
_MOST_HALF_LIVES = 100
_BLOCK_ROWS = 512  # Keeps scratch space in the CPU's cache.


def _power(base: float, exponent: int) -> float:
    """By repeated squaring, as Go does it. The C library's `pow` puts one bucket a byte off."""
    result = 1.0
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


def _threshold(bucket: int, first_width: float) -> float:
    """The least value that upstream's logarithm puts in this bucket.

    That is the bucket's start give or take rounding, which decides for values such as exactly 10m.
    numpy's own logarithm rounds differently from one processor to the next.
    """
    low, high = 0.0, first_width * 1e6
    while low < (middle := (low + high) / 2) < high:
        index = math.log(middle * (_RATIO - 1) / first_width + 1) / math.log(_RATIO)
        low, high = (low, middle) if index >= bucket else (middle, high)
    return high


@dataclass(frozen=True, slots=True)
class Histogram:
    """One row, taken out to be saved or about to be merged in."""

    weights: Floats
    total: float
    reference: float


class Histograms:
    def __init__(self, first_width: float, half_life_seconds: float) -> None:
        self.half_life = half_life_seconds
        starts = [first_width * (_power(_RATIO, n) - 1) / (_RATIO - 1) for n in range(BUCKETS)]
        self.ends = np.array([*starts[1:], starts[-1]])
        self._thresholds = np.array([_threshold(n, first_width) for n in range(1, BUCKETS)])
        self._weights: Floats = np.zeros((0, BUCKETS))
        self._totals: Floats = np.zeros(0)
        self._references: Floats = np.zeros(0)

    def reserve(self, rows: int) -> None:
        if rows > len(self._totals):
            self._weights = grown(self._weights, rows)
            self._totals = grown(self._totals, rows)
            self._references = grown(self._references, rows, NEVER)

    def clear(self, row: int) -> None:
        self._weights[row], self._totals[row], self._references[row] = 0, 0, NEVER

    def add(self, rows: Ints, values: Floats, times: Floats, weight: float | Floats) -> None:
        """Rows may repeat."""
        late = times > self._references[rows] + _MOST_HALF_LIVES * self.half_life
        if late.any():
            latest = np.full(len(self._totals), NEVER)
            np.maximum.at(latest, rows[late], times[late])
            moved = np.flatnonzero(latest > NEVER)
            self._rebase(moved, self.reference_for(latest[moved]))
        self._accumulate(rows, values, weight * self._growth(rows, times))

    def subtract(self, rows: Ints, values: Floats, times: Floats, weight: float) -> None:
        cells = self._accumulate(rows, values, -weight * self._growth(rows, times))
        flat = self._weights.reshape(-1)
        flat[cells[flat[cells] < EPSILON]] = 0
        self._totals[rows[self._totals[rows] < EPSILON]] = 0

    def percentiles(self, rows: Ints, shares: Sequence[float]) -> tuple[Floats, Bools]:
        """For each row the end of each share's bucket, and whether the row holds anything."""
        found = np.zeros((len(rows), len(shares)))
        filled = np.zeros(len(rows), bool)
        columns = np.arange(BUCKETS, dtype=np.uint8)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            weights, totals = self._weights[rows[block]], self._totals[rows[block]]
            occupied = weights >= EPSILON
            low = occupied.argmax(axis=1)
            high = BUCKETS - 1 - occupied[:, ::-1].argmax(axis=1)
            np.copyto(weights, 0, where=columns < low[:, None].astype(np.uint8))
            running = np.cumsum(weights, axis=1, out=weights)
            running[:, -1] = np.inf  # Rounding may leave the sum short of the total.
            for column, share in enumerate(shares):
                reached = (running >= (share * totals)[:, None]).argmax(axis=1)
                found[block, column] = self.ends[np.clip(reached, low, high)]
            filled[block] = occupied.any(axis=1)
        found[~filled] = 0
        return found, filled

    def take(self, row: int, *, less: Sequence[tuple[float, float]] = ()) -> Histogram:
        """A copy of a row, less some samples of weight 1, given as value and time."""
        weights, total = self._weights[row].copy(), float(self._totals[row])
        if less:
            values, times = np.array(less).T
            removed = self._growth(np.full(len(less), row), times)
            np.subtract.at(weights, self.bucket_of(values), removed)
            # What is left of a sum after its terms are taken away again is rounding error.
            weights[weights < max(EPSILON, total * 1e-12)] = 0
            total = max(0.0, total - float(removed.sum())) if weights.any() else 0.0
        return Histogram(weights, total, float(self._references[row]))

    def merge(self, row: int, other: Histogram) -> None:
        if other.reference > self._references[row]:
            self._rebase(np.array([row]), np.array([other.reference]))
        scale = math.exp2((other.reference - self._references[row]) / self.half_life)
        self._weights[row] += other.weights * scale
        self._totals[row] += other.total * scale

    def bucket_of(self, values: Floats) -> Ints:
        return np.searchsorted(self._thresholds, values, side="right")

    def reference_for(self, times: Floats) -> Floats:
        half_lives = np.floor((times - NEVER) / self.half_life + 0.5)
        return NEVER + half_lives * self.half_life

    def _growth(self, rows: Ints, times: Floats) -> Floats:
        return np.exp2((times - self._references[rows]) / self.half_life)

    def _accumulate(self, rows: Ints, values: Floats, weights: Floats) -> Ints:
        cells = rows * BUCKETS + self.bucket_of(values)
        # `matrix[cells] += weights` would count a repeated cell once.
        np.add.at(self._weights.reshape(-1), cells, weights)
        np.add.at(self._totals, rows, weights)
        return cells

    def _rebase(self, rows: Ints, references: Floats) -> None:
        scales = np.exp2((self._references[rows] - references) / self.half_life)
        used = self._totals[rows] > 0
        self._weights[rows[used]] *= scales[used, None]
        self._totals[rows] *= scales
        self._references[rows] = references
