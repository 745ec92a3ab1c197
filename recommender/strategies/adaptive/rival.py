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

    def targets(self, where: Bools | slice = slice(None)) -> Floats:
        """0 where it has none."""
        # All three, since the histograms remember their last answer to the same question.
        found, _ = self.past.histograms.percentiles(self.past.rows[where], self.tuning.percentiles)
        targets: Floats = np.floor(found[:, TARGET] * (self.per_unit * (1 + self.tuning.margin)))
        return targets
