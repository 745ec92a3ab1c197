"""What `classic` would advise for the rows that are being fed."""

from typing import NamedTuple

import numpy as np

from recommender.history.strategy_state import PastUsage
from recommender.history.table import Bools, Floats, Ints
from recommender.strategies.classic import Tuning
from recommender.strategies.strategy import TARGET


class Rival(NamedTuple):
    """One resource of `classic`, as the flags tune it, and without its floor after an OOM kill."""

    past: PastUsage
    tuning: Tuning
    # Of the state's units in one of the histogram's.
    per_unit: float

    def among(self, positions: Ints) -> "Rival":
        past = PastUsage(self.past.histograms, self.past.rows[positions])
        return Rival(past, self.tuning, self.per_unit)

    def targets(self, where: Bools) -> Floats:
        """0 where it has none."""
        # All three, since the histograms remember their last answer to the same question.
        found, _ = self.past.histograms.percentiles(self.past.rows[where], self.tuning.percentiles)
        return self._with_margin(found[:, TARGET])

    def target_for(self, amounts: Floats) -> Floats:
        """What it would advise if these were its percentile."""
        histograms = self.past.histograms
        return self._with_margin(histograms.ends[histograms.bucket_of(amounts / self.per_unit)])

    def _with_margin(self, found: Floats) -> Floats:
        return np.floor(found * (self.per_unit * (1 + self.tuning.margin)))
