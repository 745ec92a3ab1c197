"""The `adaptive` strategy's estimates."""

import numpy as np

from recommender.history.table import Bools, Floats
from recommender.strategies.adaptive.explain import steps_of
from recommender.strategies.adaptive.state import AdaptiveStateRules
from recommender.strategies.classic import Classic
from recommender.strategies.strategy import TARGET, Batch, Estimate, Step, floored
from vpa.model.resources import CPU, RESOURCES
from vpa.model.times import HOUR


class Adaptive:
    """Follows demand by running averages. Until it has seen enough, `classic` stands in."""

    def __init__(self, classic: Classic) -> None:
        self._fallback = classic
        self.state_rules = AdaptiveStateRules(classic)

    def estimate(self, batch: Batch) -> tuple[Estimate, Estimate]:
        own = self._own(batch)
        if all(each.known.all() for each in own):
            return own
        cpu, memory = self._fallback.estimate(batch)
        return _either(own[0], cpu), _either(own[1], memory)

    def explain(self, batch: Batch, resource: str) -> list[Step]:
        own = self._own(batch)[RESOURCES.index(resource)]
        if own.known[0]:
            state = batch.history.states["adaptive"].records(batch.rows)
            record = state.cpu if resource == CPU else state.memory
            return steps_of(record, resource, batch.in_place, int(own.amounts[0, TARGET]))
        steps = self._fallback.explain(batch, resource)
        waiting = ", until adaptive has seen enough"
        return [first._replace(detail=first.detail + waiting) for first in steps[:1]] + steps[1:]

    def _own(self, batch: Batch) -> tuple[Estimate, Estimate]:
        """Known only where enough has been seen."""
        state = batch.history.states["adaptive"].records(batch.rows)
        cpu, memory, settled = state.cpu, state.memory, self.state_rules.settled
        begins = batch.history.facts["first_at"][batch.rows]
        target = "target" if batch.in_place else "steady_target"
        # Following demand takes no knowledge of the days before.
        cpu_known = cpu["age"] >= HOUR if batch.in_place else settled(cpu, begins)
        return (
            _exactly(cpu[target], cpu_known),
            _exactly(memory[target], settled(memory, begins)),
        )


def _exactly(targets: Floats, known: Bools) -> Estimate:
    """The hysteresis is in the target, so the bounds equal it and the updater follows each move."""
    return Estimate(floored(np.ceil(targets))[:, None].repeat(3, axis=1), known)


def _either(first: Estimate, second: Estimate) -> Estimate:
    amounts = np.where(first.known[:, None], first.amounts, second.amounts)
    return Estimate(amounts, first.known | second.known)
