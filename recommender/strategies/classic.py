"""The `classic` strategy: upstream's percentiles, margin and widening, to the byte."""

from dataclasses import dataclass

import numpy as np

from recommender.history.history import History
from recommender.history.table import Floats, Ints
from recommender.strategies.strategy import (
    LOWER,
    TARGET,
    UPPER,
    Batch,
    Estimate,
    Step,
    StrategySettings,
    floored,
)
from vpa.model.resources import CPU, MEMORY
from vpa.model.settings import Settings
from vpa.model.times import MINUTE


@dataclass(frozen=True, slots=True)
class Tuning:
    """One resource's three percentiles, its margin, and the history that counts as confident."""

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


def confidence(history: History, rows: Ints, unit_seconds: float) -> Floats:
    """How many units of history there are, if a sample stands for at most a minute."""
    span = history.facts["last_at"][rows] - history.facts["first_at"][rows]
    by_count = history.facts["count"][rows] / (unit_seconds / MINUTE)
    units: Floats = np.maximum(np.minimum(span / unit_seconds, by_count), 0)
    return units


@dataclass(frozen=True, slots=True)
class Classic:
    """Percentiles of the decaying histograms, with a margin."""

    cpu: Tuning
    memory: Tuning
    state_rules = None

    def estimate(self, batch: Batch) -> tuple[Estimate, Estimate]:
        cpu, memory = (
            _estimate(batch, each, self._tuning(batch.settings, each)) for each in (CPU, MEMORY)
        )
        return cpu, _above_floors(memory, *batch.history.floor_bytes(batch.rows, now=batch.now))

    def explain(self, batch: Batch, resource: str) -> list[Step]:
        tuning = self._tuning(batch.settings, resource)
        bare, padded = (_estimate(batch, resource, each) for each in (tuning.but(None, 0), tuning))
        of = "usage" if resource == CPU else "peaks"
        share = f"p{tuning.percentiles[TARGET] * 100:g} of the {of}"
        steps = [
            Step("percentile", share, int(bare.amounts[0, TARGET])),
            Step("margin", f"+{tuning.margin * 100:g}%", int(padded.amounts[0, TARGET])),
        ]
        return steps if bare.known[0] else []

    def _tuning(self, settings: Settings | StrategySettings, resource: str) -> Tuning:
        if resource == CPU:
            return self.cpu.but(settings.cpu_percentile, settings.cpu_margin)
        return self.memory.but(settings.memory_percentile, settings.memory_margin)


def _above_floors(memory: Estimate, floors: Ints, child_floors: Ints) -> Estimate:
    """One kill among many replicas moves no percentile, so it is a floor as well as a sample."""
    amounts = memory.amounts.copy()
    amounts[:, TARGET:] = np.maximum(amounts[:, TARGET:], floors[:, None])
    # No pod status shows a child's kill, so only being out of range gets its pod more memory.
    amounts[:, LOWER] = np.maximum(amounts[:, LOWER], child_floors)
    return Estimate(amounts, memory.known | (floors > 0))


def _estimate(batch: Batch, resource: str, tuning: Tuning) -> Estimate:
    history, rows = batch.history, batch.rows
    histograms, per_unit = (history.cpu, 1000) if resource == CPU else (history.memory, 1)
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
