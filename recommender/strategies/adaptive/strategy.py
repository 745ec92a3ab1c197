"""The `adaptive` strategy's estimates."""

import numpy as np

from recommender.history.history import History
from recommender.history.table import Bools, Floats, Ints
from recommender.strategies.adaptive.trends import settled
from recommender.strategies.classic import Estimate, floored
from vpa.model.times import HOUR


def estimate(history: History, rows: Ints, *, in_place: bool) -> tuple[Estimate, Estimate]:
    """Known only where enough has been seen."""
    cpu, memory = history.trends.cpu.take(rows), history.trends.memory.take(rows)
    begins, target = history.facts["first_at"][rows], "target" if in_place else "steady_target"
    # Following demand takes no knowledge of the days before.
    cpu_known = cpu["age"] >= HOUR if in_place else settled(cpu, begins)
    return _exactly(cpu[target], cpu_known), _exactly(memory[target], settled(memory, begins))


def _exactly(targets: Floats, known: Bools) -> Estimate:
    """The hysteresis is in the target, so the bounds equal it and the updater follows each move."""
    return Estimate(floored(np.ceil(targets))[:, None].repeat(3, axis=1), known)
