"""The OOM kills that kube-state-metrics shows: from containers' statuses, step by step.

`increase()` is not used on the count of restarts. VictoriaMetrics takes the first value of a series
for a rise, and each new pod of kube-state-metrics begins new series.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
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
from recommender.sources.prometheus.steps import Rollup, read_steps
from vpa.prometheus.promql import (
    LOOKBACK_SECONDS,
    TAG,
    Selection,
    among,
    equal,
    highest,
    in_lists,
    latest,
    peak,
    tagged,
    unequal,
)

_KILLED = equal("reason", "OOMKilled")
# What came before the first step is read from at least this long a time.
_BEFORE_SECONDS = 600
_SELECTORS_A_QUERY = 6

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

    def signs(self, seconds: float) -> dict[str, str]:
        """By family of series, the query for the pods that show a kill in so long a time."""

        def killed(family: str) -> str:
            reasons = (self.state.series(f"{family}_{each}") for each in (LAST_REASON, REASON))
            shown = (_shown(each.where(_KILLED), seconds) for each in reasons)
            return highest([self.state.pod], " or ".join(shown))

        return {family: killed(family) for family in (MAIN, INIT)}

    async def read(self, pods: Mapping[str, set[str]]) -> dict[tuple[str, str], set[float]]:
        """By pod and container, the ends of the steps with a kill. `signs` finds `pods`."""
        kills: dict[tuple[str, str], set[float]] = {}
        for family in (MAIN, INIT):
            for some in in_lists(sorted(pods[family]), repeats=_SELECTORS_A_QUERY):
                for (pod, container, _), steps in (await self._statuses(family, some)).items():
                    # Number 0 is the time before the grid.
                    for number in filter(None, steps_with_a_kill(steps)):
                        at = float(self.grid.start + number * self.grid.step)
                        kills.setdefault((pod, container), set()).add(at)
        return kills

    async def _statuses(self, family: str, pods: list[str]) -> dict[_Container, Iterator[Seen]]:
        now, last, count = (
            self.state.series(f"{family}_{each}").where(among(self.state.pod, pods))
            for each in (REASON, LAST_REASON, RESTARTS)
        )
        wanted: dict[str, tuple[Selection, Rollup]] = {
            "dead": (now.where(_KILLED), _shown),
            "before": (last.where(_KILLED), _shown),
            "other": (last.where(unequal("reason", "OOMKilled")), _shown),
            "at_end": (last.where(_KILLED), _shown_at_the_end),
            "restarts": (count, peak),
        }
        statuses: dict[_Container, Iterator[Seen]] = {}
        for key, (dead, before, other, at_end, restarts) in (await self._by_step(wanted)).items():
            still = (at_end > 0) | ((before > 0) & np.isnan(other))
            columns = dead > 0, before > 0, still, restarts
            statuses[key] = map(Seen, *(each.tolist() for each in columns))
        return statuses

    async def _by_step(
        self, wanted: Mapping[str, tuple[Selection, Rollup]]
    ) -> dict[_Container, Floats]:
        """A line for each: a value for the time before the grid, and one a step. NaN is none."""
        grid, by = self.grid, (self.state.pod, self.state.container, "uid")
        shape = len(wanted), grid.points + 1
        points: dict[_Container, Floats] = defaultdict(lambda: np.full(shape, np.nan))

        def query(back: int, seconds: float = grid.step) -> str:
            parts = {name: over(of.earlier(back), seconds) for name, (of, over) in wanted.items()}
            return tagged({name: highest(by, part) for name, part in parts.items()})

        def line(labels: dict[str, str]) -> Floats:
            key = tuple(labels.get(name, "") for name in by)
            found: Floats = points[key][list(wanted).index(labels[TAG])]
            return found

        before = query(0, max(grid.step, _BEFORE_SECONDS))
        for labels, _, values in await self.connection.instant(before, grid.start):
            line(labels)[: len(values)] = values
        for piece in grid.pieces():
            steps = await read_steps(self.connection, query, piece, of=grid)
            for labels, values in zip(*steps, strict=True):
                line(labels)[1 + grid.places(piece.times)] = values
        return points


def _shown(reason: Selection, seconds: float) -> str:
    """Before its version 2, kube-state-metrics had a series for each reason, most of them 0."""
    return f"{peak(reason, seconds)} > 0"


def _shown_at_the_end(reason: Selection, _seconds: float) -> str:
    """For a bare selector, VictoriaMetrics looks back by a whole step."""
    return f"{reason} and {latest(reason, LOOKBACK_SECONDS)}"
