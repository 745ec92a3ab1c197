"""The OOM kills that kube-state-metrics shows: from containers' statuses, step by step.

`increase()` is not used on the count of restarts. VictoriaMetrics takes the first value of a series
for a rise, and each new pod of kube-state-metrics begins new series.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from recommender.history.table import Floats
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.state_metrics import (
    INIT,
    LAST_REASON,
    MAIN,
    REASON,
    RESTARTS,
    StateMetrics,
)
from recommender.sources.prometheus.steps import Rollup, read_highest
from vpa.prometheus.promql import (
    LOOKBACK_SECONDS,
    Selection,
    among,
    equal,
    highest,
    in_lists,
    latest,
    peak,
    unequal,
)

_KILLED = equal("reason", "OOMKilled")
# What came before the first step is read from at least this long a time.
_BEFORE_SECONDS = 600

# A pod, one of its containers and, unless the chart drops it, the pod's UID.
_Container = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Seen:
    """What a container's status showed at some time within one step."""

    # It lay killed, and had not been started again.
    dead: bool = False
    # The end of the run before was a kill.
    killed_before: bool = False
    # And no other kind of end took that one's place.
    still: bool = False
    restarts: float = math.nan


def steps_with_a_kill(steps: Iterable[Seen]) -> Iterator[int]:
    """A kill is where its reason appears, or stays over a restart that it does not explain."""
    was, restarts, awaited = Seen(), 0.0, 0
    for number, seen in enumerate(steps):
        rise = 0.0
        if not math.isnan(seen.restarts):
            # It falls when another pod takes the name.
            rise = seen.restarts - restarts if seen.restarts >= restarts else seen.restarts
            restarts = seen.restarts
        elif not (seen.dead or seen.killed_before):
            continue  # Not scraped, which says nothing.
        appeared = not was.dead and (seen.dead or (seen.killed_before and not was.killed_before))
        if appeared or (seen.still and rise > awaited):
            yield number
        # A restart can come minutes after its kill, and so in a later step.
        awaited = 0 if rise else int(appeared or awaited)
        was = seen


@dataclass(frozen=True, slots=True)
class Terminations:
    """Few pods have any, so only theirs are read by the step."""

    connection: Connection
    state: StateMetrics
    grid: Grid

    async def read(self) -> dict[tuple[str, str], set[float]]:
        """By pod and container, the ends of the steps with a kill."""
        kills: dict[tuple[str, str], set[float]] = {}
        for family in (MAIN, INIT):
            for some in in_lists(sorted(await self._killed_pods(family))):
                for (pod, container, _), steps in (await self._statuses(family, some)).items():
                    # Number 0 is the time before the grid.
                    for number in filter(None, steps_with_a_kill(steps)):
                        at = float(self.grid.start + number * self.grid.step)
                        kills.setdefault((pod, container), set()).add(at)
        return kills

    async def _killed_pods(self, family: str) -> set[str]:
        reasons = [
            self.state.series(f"{family}_{each}").where(_KILLED) for each in (LAST_REASON, REASON)
        ]
        pods: set[str] = set()
        for piece in self.grid.pieces():
            query = " or ".join(
                highest([self.state.pod], _shown(each, piece.seconds)) for each in reasons
            )
            found = await self.connection.instant(query, piece.end)
            pods.update(each.labels.get(self.state.pod, "") for each in found)
        return pods

    async def _statuses(self, family: str, pods: list[str]) -> dict[_Container, Iterator[Seen]]:
        now, last, count = (
            self.state.series(f"{family}_{each}").where(among(self.state.pod, pods))
            for each in (REASON, LAST_REASON, RESTARTS)
        )
        dead = await self._by_step(now.where(_KILLED), _shown)
        before = await self._by_step(last.where(_KILLED), _shown)
        other = await self._by_step(last.where(unequal("reason", "OOMKilled")), _shown)
        at_end = await self._by_step(last.where(_KILLED), _shown_at_the_end)
        restarts = await self._by_step(count, peak)
        statuses: dict[_Container, Iterator[Seen]] = {}
        for key in dead.keys() | before.keys():
            still = (at_end[key] > 0) | ((before[key] > 0) & np.isnan(other[key]))
            columns = dead[key] > 0, before[key] > 0, still, restarts[key]
            statuses[key] = map(Seen, *(each.tolist() for each in columns))
        return statuses

    async def _by_step(self, series: Selection, over: Rollup) -> dict[_Container, Floats]:
        """A value for the time before the grid, and one for each step. NaN is none."""
        grid, by = self.grid, (self.state.pod, self.state.container, "uid")
        query = highest(by, over(series, max(grid.step, _BEFORE_SECONDS)))
        found = await self.connection.instant(query, grid.start)
        for piece in grid.pieces():
            found += await read_highest(self.connection, by, over, series, piece, of=grid)
        points: dict[_Container, Floats] = defaultdict(lambda: np.full(grid.points + 1, np.nan))
        for labels, times, values in found:
            numbers = np.rint((times - grid.start) / grid.step).astype(int)
            points[tuple(labels.get(name, "") for name in by)][numbers] = values
        return points


def _shown(reason: Selection, seconds: float) -> str:
    """Before its version 2, kube-state-metrics had a series for each reason, most of them 0."""
    return f"{peak(reason, seconds)} > 0"


def _shown_at_the_end(reason: Selection, _seconds: float) -> str:
    """For a bare selector, VictoriaMetrics looks back by a whole step."""
    return f"{reason} and {latest(reason, LOOKBACK_SECONDS)}"
