"""What a strategy is asked, and what it answers."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from recommender.history.history import History
from recommender.history.strategy_state import StateRules
from recommender.history.table import Bools, Ints
from vpa.model.resources import MOST_AMOUNT
from vpa.model.settings import Settings

LOWER, TARGET, UPPER = range(3)


class StrategySettings(NamedTuple):
    """Those that decide an estimate. VPAs that differ only in others share a batch."""

    strategy: str
    cpu_percentile: float | None
    memory_percentile: float | None
    cpu_margin: float | None
    memory_margin: float | None


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows of the history that have the same settings, and so are estimated together."""

    history: History
    rows: Ints
    settings: Settings | StrategySettings
    # Whether their pods are resized without a restart, so that a change costs little.
    in_place: bool
    now: float


@dataclass(frozen=True, slots=True)
class Estimate:
    """Of one resource: for each row its lower bound, target and upper bound."""

    amounts: Ints
    # False where there is no data, and the amounts mean nothing.
    known: Bools


class Step(NamedTuple):
    """A line of `vpa explain`, with the target once it is done."""

    name: str
    detail: str
    amount: int
    # If so, the step for the history's OOM floor does not follow.
    counts_kills: bool = False


class Strategy(Protocol):
    """Turns history into targets and bounds, before minimums, rounding and caps."""

    @property
    def state_rules(self) -> StateRules | None:
        """None if the histograms are all that it needs. Else see `History.states`."""

    def estimate(self, batch: Batch) -> tuple[Estimate, Estimate]:
        """Of CPU in millicores, and of memory in bytes with OOM kills counted."""

    def explain(self, batch: Batch, resource: str) -> list[Step]:
        """How the target of the batch's only row comes about."""


def floored(values: NDArray[np.floating]) -> Ints:
    """NaN becomes 0."""
    amounts: Ints = np.minimum(np.fmax(values, 0), MOST_AMOUNT).astype(np.int64)
    return amounts
