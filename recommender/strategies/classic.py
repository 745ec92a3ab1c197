"""The `classic` strategy: upstream's percentiles, margin and widening, to the byte."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recommender.history.histograms import Histograms
from recommender.history.history import History
from recommender.history.table import Bools, Floats, Ints
from vpa.model.resources import MOST_AMOUNT
from vpa.model.settings import Settings
from vpa.model.times import MINUTE

LOWER, TARGET, UPPER = range(3)


@dataclass(frozen=True, slots=True)
class Estimate:
    """Of one resource: for each row its lower bound, target and upper bound."""

    amounts: Ints
    # False where there is no data, and the amounts mean nothing.
    known: Bools


@dataclass(frozen=True, slots=True)
class Tuning:
    percentiles: tuple[float, float, float]
    margin: float
    confidence_seconds: float

    def but(self, percentile: float | None, margin: float | None) -> "Tuning":
        percentiles = lower, _, upper = self.percentiles
        if percentile is not None:  # The bounds make way, so that the target lies between them.
            percentiles = min(lower, percentile), percentile, max(upper, percentile)
        return Tuning(
            percentiles, self.margin if margin is None else margin, self.confidence_seconds
        )


def floored(values: NDArray[np.floating]) -> Ints:
    """NaN becomes 0."""
    amounts: Ints = np.minimum(np.fmax(values, 0), MOST_AMOUNT).astype(np.int64)
    return amounts


def confidence(history: History, rows: Ints, unit_seconds: float) -> Floats:
    """How many units of history there are, if a sample stands for at most a minute."""
    span = history.facts["last_at"][rows] - history.facts["first_at"][rows]
    by_count = history.facts["count"][rows] / (unit_seconds / MINUTE)
    units: Floats = np.maximum(np.minimum(span / unit_seconds, by_count), 0)
    return units


@dataclass(frozen=True, slots=True)
class Classic:
    cpu: Tuning
    memory: Tuning

    def tuned(self, settings: Settings) -> "Classic":
        return Classic(
            self.cpu.but(settings.cpu_percentile, settings.cpu_margin),
            self.memory.but(settings.memory_percentile, settings.memory_margin),
        )

    def estimate(self, history: History, rows: Ints) -> tuple[Estimate, Estimate]:
        return (
            _estimate(history, history.cpu, rows, self.cpu, per_unit=1000),
            _estimate(history, history.memory, rows, self.memory, per_unit=1),
        )


def _estimate(
    history: History, histograms: Histograms, rows: Ints, tuning: Tuning, *, per_unit: int
) -> Estimate:
    values, known = histograms.percentiles(rows, tuning.percentiles)
    amounts = floored(values * per_unit)
    amounts += floored(amounts * tuning.margin)
    # With little history the bounds lie far apart, so that few pods are found outside them.
    units = confidence(history, rows, tuning.confidence_seconds)
    with np.errstate(divide="ignore", invalid="ignore"):
        narrowing = 1 + 0.001 / units
        amounts[:, LOWER] = floored(amounts[:, LOWER] * (1 / (narrowing * narrowing)))
        amounts[:, UPPER] = floored(amounts[:, UPPER] * (1 + 1 / units))
    return Estimate(amounts, known)
