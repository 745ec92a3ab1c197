"""Exponentially decaying histograms, as the rows of one matrix.

Old weights never shrink; new samples weigh more instead, doubling every half-life from a row's
reference time. Buckets, thresholds and the order of operations are upstream's, so that the same
samples give the same numbers and checkpoints pass both ways.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from recommender.history.table import Bools, Floats, Ints, grown

BUCKETS = 176
EPSILON = 0.0001  # A bucket lighter than this counts as empty.
NEVER = -62135596800.0  # Go's zero time, from which references are counted.

_RATIO = 1.05
_MOST_HALF_LIVES = 100
_BLOCK_ROWS = 512  # Keeps scratch space in the CPU's cache.
_WIDTH_STEP = 8
_COLUMNS = np.arange(BUCKETS, dtype=np.uint8)


def _power(base: float, exponent: int) -> float:
    """By repeated squaring, as Go does it. The C library's `pow` puts one bucket a byte off."""
    result = 1.0
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


@cache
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
    """One resource's histogram for every row."""

    def __init__(self, first_width: float, half_life_seconds: float) -> None:
        self.half_life = half_life_seconds  # Of a row that has not been given its own.
        self.half_lives: Floats = np.zeros(0)
        starts = [first_width * (_power(_RATIO, n) - 1) / (_RATIO - 1) for n in range(BUCKETS)]
        self.ends = np.array([*starts[1:], starts[-1]])
        self._thresholds = np.array([_threshold(n, first_width) for n in range(1, BUCKETS)])
        # Only as wide as its highest sample needs. Half of the buckets are for 14 cores and more.
        self._weights: Floats = np.zeros((0, _WIDTH_STEP))
        self._totals: Floats = np.zeros(0)
        self._references: Floats = np.zeros(0)
        # Each row's last percentiles, their shares, and whether they still hold. In most passes no
        # memory peak is raised, so this spares half of the work.
        self._shares: Floats = np.zeros((0, 0))
        self._found: Floats = np.zeros((0, 0))
        self._current: Bools = np.zeros(0, bool)

    def reserve(self, rows: int) -> None:
        if rows > len(self._totals):
            self._weights = grown(self._weights, rows)
            self._totals = grown(self._totals, rows)
            self._references = grown(self._references, rows, NEVER)
            self.half_lives = grown(self.half_lives, rows, self.half_life)
            self._shares, self._found = grown(self._shares, rows), grown(self._found, rows)
            self._current = grown(self._current, rows)

    def clear(self, row: int) -> None:
        self._weights[row], self._totals[row], self._references[row] = 0, 0, NEVER
        self.half_lives[row], self._current[row] = self.half_life, False

    def set_half_life(self, rows: Ints, seconds: float, since: Floats) -> None:
        """What a row holds keeps the weight that it had against a sample at `since`, if finite."""
        references = np.where(np.isfinite(since), np.floor(since), self._references[rows])
        earliest = self._references[rows] - _MOST_HALF_LIVES * self.half_lives[rows]
        self._rebase(rows, np.maximum(references, earliest))
        self.half_lives[rows] = seconds

    def add(self, rows: Ints, values: Floats, times: Floats, weight: float | Floats) -> None:
        """Rows may repeat."""
        late = times > self._references[rows] + _MOST_HALF_LIVES * self.half_lives[rows]
        if late.any():
            latest = np.full(len(self._totals), NEVER)
            np.maximum.at(latest, rows[late], times[late])
            moved = np.flatnonzero(latest > NEVER)
            self._rebase(moved, self._reference_for(moved, latest[moved]))
        self._accumulate(rows, values, weight * self._growth(rows, times))

    def subtract(self, rows: Ints, values: Floats, times: Floats, weight: float) -> None:
        cells = self._accumulate(rows, values, -weight * self._growth(rows, times))
        flat = self._weights.reshape(-1)
        flat[cells[flat[cells] < EPSILON]] = 0
        self._totals[rows[self._totals[rows] < EPSILON]] = 0

    def percentiles(self, rows: Ints, shares: Sequence[float]) -> tuple[Floats, Bools]:
        """For each row the end of each share's bucket, and whether the row holds anything."""
        if len(shares) != self._shares.shape[1]:
            self._shares, self._found = np.zeros((2, len(self._totals), len(shares)))
            self._current[:] = False
        stale = rows[~self._current[rows] | (self._shares[rows] != shares).any(axis=1)]
        for start in range(0, len(stale), _BLOCK_ROWS):
            block = stale[start : start + _BLOCK_ROWS]
            self._found[block] = self._percentiles(block, shares)
        self._shares[stale], self._current[stale] = shares, True
        found = self._found[rows]
        return found, found[:, 0] > 0

    def take(self, row: int, *, less: tuple[Floats, Floats] | None = None) -> Histogram:
        """A copy of a row, less some samples of weight 1, given as values and times."""
        weights, total = grown(self._weights[row], BUCKETS), float(self._totals[row])
        if less and len(less[0]):
            values, removed = less[0], self._growth(row, less[1])
            np.subtract.at(weights, self.bucket_of(values), removed)
            # What is left of a sum after its terms are taken away again is rounding error.
            weights[weights < max(EPSILON, total * 1e-12)] = 0
            total = max(0.0, total - float(removed.sum())) if weights.any() else 0.0
        return Histogram(weights, total, float(self._references[row]))

    def merge(self, row: int, other: Histogram) -> None:
        if other.reference > self._references[row]:
            self._rebase(np.array([row]), np.array([other.reference]))
        scale = math.exp2((other.reference - self._references[row]) / self.half_lives[row])
        self._widen(other.weights.nonzero()[0])
        self._weights[row] += other.weights[: self._weights.shape[1]] * scale
        self._totals[row] += other.total * scale
        self._current[row] = False

    def bucket_of(self, values: Floats) -> Ints:
        return self._thresholds.searchsorted(values, side="right")

    def _reference_for(self, rows: Ints, times: Floats) -> Floats:
        seconds = self.half_lives[rows]
        return NEVER + np.floor((times - NEVER) / seconds + 0.5) * seconds

    def _percentiles(self, rows: Ints, shares: Sequence[float]) -> Floats:
        """Zeros for an empty row."""
        weights, totals = self._weights[rows], self._totals[rows]
        occupied, width = weights >= EPSILON, weights.shape[1]
        low = occupied.argmax(axis=1)
        high = width - 1 - occupied[:, ::-1].argmax(axis=1)
        np.copyto(weights, 0, where=low[:, None].astype(np.uint8) > _COLUMNS[:width])
        running = weights.cumsum(axis=1, out=weights)
        running[:, -1] = np.inf  # Rounding may leave the sum short of the total.
        reached = [(running >= (share * totals)[:, None]).argmax(axis=1) for share in shares]
        found: Floats = self.ends[np.minimum(np.maximum(reached, low), high)] * occupied.any(axis=1)
        return found.T

    def _growth(self, rows: Ints | int, times: Floats) -> Floats:
        return np.exp2((times - self._references[rows]) / self.half_lives[rows])

    def _accumulate(self, rows: Ints, values: Floats, weights: Floats) -> Ints:
        self._widen(buckets := self.bucket_of(values))
        cells: Ints = rows * self._weights.shape[1] + buckets
        # `matrix[cells] += weights` would count a repeated cell once.
        np.add.at(self._weights.reshape(-1), cells, weights)
        np.add.at(self._totals, rows, weights)
        self._current[rows] = False
        return cells

    def _widen(self, buckets: Ints) -> None:
        (rows, width), highest = self._weights.shape, buckets.max(initial=0)
        if highest >= width:
            wider = np.zeros((rows, (highest // _WIDTH_STEP + 1) * _WIDTH_STEP))
            # The rows that have never been used cost no memory while they are left alone.
            used = np.flatnonzero(self._weights.any(axis=1)).max(initial=-1) + 1
            wider[:used, :width] = self._weights[:used]
            self._weights = wider

    def _rebase(self, rows: Ints, references: Floats) -> None:
        scales = np.exp2((self._references[rows] - references) / self.half_lives[rows])
        used = self._totals[rows] > 0
        self._weights[rows[used]] *= scales[used, None]
        self._totals[rows] *= scales
        self._references[rows], self._current[rows] = references, False
