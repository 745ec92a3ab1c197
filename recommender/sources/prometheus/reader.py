"""Reading the usage and the OOM kills of some pods of one namespace."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from recommender.history.oom import Oom
from recommender.history.table import Floats
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Schema
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.oom_events import (
    LONGEST_GAP_SECONDS,
    counter,
    rises,
    run_labels,
    run_of,
)
from recommender.sources.prometheus.state_metrics import INIT, MAIN, StateMetrics
from recommender.sources.prometheus.steps import Rollup, Steps, read_highest, read_steps
from recommender.sources.prometheus.terminations import Terminations
from vpa.model.resources import MOST_AMOUNT
from vpa.prometheus.promql import (
    LOOKBACK_SECONDS,
    TAG,
    Selection,
    among,
    equal,
    highest,
    in_lists,
    latest,
    mean_rate,
    peak,
    tagged,
)

# This bounds a reply's size, and with it our memory and how long parsing holds up the loop.
_POD_POINTS_A_QUERY = 20_000
# From 256 names on, Prometheus compares them with every name that it has.
_MOST_PODS_A_PAGE = 250

# The tags of the pods that have usage, and of those whose counter of kills is above 0.
_USED, _COUNTED = "used", "counted"

# A pod and one of its containers.
Key = tuple[str, str]
# With the memory that was in use then.
_Kill = tuple[Key, Oom, float]
# The ends of the steps with a kill, and for each whether it was of a child process.
Kills = dict[Key, dict[float, bool]]


class Usage(NamedTuple):
    """A line of cores or bytes for each key, with a column for each point. NaN is none."""

    keys: list[Key]
    values: Floats

    def at(self, key: Key, point: int) -> int:
        """0 if it has none."""
        # A label that was added since, such as the cluster's name, gives a key two lines.
        lines = [line for line, each in enumerate(self.keys) if each == key]
        return int(min(np.nan_to_num(self.values[lines, point]).max(initial=0), MOST_AMOUNT))


class Page(NamedTuple):
    """The usage of some pods in one piece of the grid. Their pages come oldest first."""

    piece: Grid
    cpu: Usage
    memory: Usage
    kills: list[_Kill]
    # Whether these pods have no more.
    last: bool


@dataclass(frozen=True, slots=True)
class Reader:
    """Makes the range queries for one namespace and one grid."""

    connection: Connection
    schema: Schema
    state: StateMetrics
    grid: Grid
    _clusters: dict[str, str] = field(default_factory=dict)

    @property
    def namespace(self) -> str:
        return self.state.scope

    @property
    def _most_pods(self) -> int:
        return min(_POD_POINTS_A_QUERY // self.grid.piece_points, _MOST_PODS_A_PAGE)

    async def pods(self) -> set[str]:
        """Those that have usage."""
        return (await self._find_pods(lambda _: {}))[_USED]

    async def pods_and_kills(self) -> tuple[set[str], Kills]:
        """A pod may have been killed before its usage was first scraped."""
        terminations = Terminations(self.connection, self.state, self.grid)
        counts = self.schema.within(self.namespace, counter(self.schema))

        def signs(seconds: float) -> dict[str, str]:
            counted = highest([self.schema.pod], f"{peak(counts, seconds)} > 0")
            return {_COUNTED: counted, **terminations.signs(seconds)}

        pods = await self._find_pods(signs)
        ended = await terminations.read(pods)
        kills = {key: dict.fromkeys(times, False) for key, times in ended.items()}
        # The counter rises for a container's own death too, though maybe not in the same step.
        near = max(self.grid.step, LOOKBACK_SECONDS)
        for key, at in await self._counted_kills(counts, pods[_COUNTED]):
            if all(abs(at - other) > near for other in ended.get(key, ())):
                kills.setdefault(key, {})[at] = True
        return pods[_USED] | {pod for pod, _ in kills}, kills

    async def _find_pods(self, signs: Callable[[float], dict[str, str]]) -> dict[str, set[str]]:
        """By tag, the pods that have usage, and those that each of the `signs` finds."""
        schema = self.schema
        pods: dict[str, set[str]] = defaultdict(set)
        memory = schema.within(self.namespace, schema.memory)
        for piece in self.grid.pieces():
            used = highest([schema.pod], peak(memory, piece.seconds))
            query = tagged({_USED: used, **signs(piece.seconds)})
            for labels, _, _ in await self.connection.instant(query, piece.end):
                # Whatever the pod's label is called, it is the only other one.
                pods[labels.pop(TAG, "")].update(labels.values())
        return pods

    async def _counted_kills(self, every: Selection, pods: set[str]) -> list[tuple[Key, float]]:
        """The kills that cAdvisor shows. Few pods have any, so only theirs are read by the step."""
        schema, grid = self.schema, self.grid
        kills = []
        for some in in_lists(sorted(pods), self._most_pods):
            theirs = every.where(among(schema.pod, some))
            # Where a chart drops `id`, a run that is long dead must not stand for the present one.
            query = " or ".join(
                highest(run_labels(schema), latest(theirs, seconds))
                for seconds in (LOOKBACK_SECONDS, LONGEST_GAP_SECONDS)
            )
            found = await self.connection.instant(query, grid.start)
            counts = {run_of(schema, each.labels): each.values.max(initial=0) for each in found}
            for piece in grid.pieces():
                steps = await read_highest(
                    self.connection, run_labels(schema), latest, theirs, piece, of=grid
                )
                for labels, line in zip(*steps, strict=True):
                    times, values = piece.times[line >= 0], line[line >= 0]
                    _, pod, container, *_ = run = run_of(schema, labels)
                    before = piece.start, counts.get(run, 0)
                    kills += [((pod, container), at) for _, at in rises(times, values, before)]
                    counts[run] = values[-1]
        return kills

    async def read(
        self,
        pods: Collection[str],
        kills: Kills,
        containers: Mapping[str, Collection[str]] | None = None,
        *,
        by_the_clock: bool = False,
    ) -> AsyncIterator[Page]:
        """Of all their containers, unless `containers` names each pod's, which is cheaper."""
        schema, rate = self.schema, partial(mean_rate, brief=by_the_clock)

        def named(series: Selection, some: list[str]) -> Selection:
            which = schema.within(self.namespace, series).naming(schema.pod, some)
            if not containers:
                return which
            names = sorted({name for pod in some for name in containers[pod]})
            return which.naming(schema.container, names)

        # A query for memory names its pods once, and one for CPU three times.
        for some in in_lists(pods, self._most_pods, containers, repeats=1):
            of_cpu = [named(schema.cpu, few) for few in in_lists(some, containers=containers)]
            of_memory = [named(schema.memory, some)]
            theirs = {each: times for each, times in kills.items() if each[0] in some}
            for piece in self.grid.pieces():
                cpu = await self._usage(rate, of_cpu, piece, by_the_clock=by_the_clock)
                memory = await self._usage(peak, of_memory, piece)
                sized = await self._sized_kills(theirs, piece, memory)
                yield Page(piece, cpu, memory, sized, last=piece.end == self.grid.end)

    async def _usage(
        self, over: Rollup, parts: list[Selection], piece: Grid, *, by_the_clock: bool = False
    ) -> Usage:
        key = self.schema.pod, self.schema.container
        by = *key, *self.schema.cluster_labels
        read = partial(read_highest, self.connection, by, over, by_the_clock=by_the_clock)
        found = [await read(series, piece, of=self.grid) for series in parts]
        self.schema.refuse_mixed([each for part in found for each in part.labels], self._clusters)
        return _keyed(found, *key)

    async def _sized_kills(self, kills: Kills, piece: Grid, memory: Usage) -> list[_Kill]:
        due = [(key, at) for key in kills for at in kills[key] if piece.start < at <= piece.end]
        if not due:
            return []
        pods = {pod for (pod, _), _ in due}
        requests = await self._sizes("requests", pods, piece)
        limits = await self._sizes("limits", pods, piece)
        sized: list[_Kill] = []
        for key, at in sorted(due):
            point = round((at - piece.first) / piece.step)
            request, limit, usage = (each.at(key, point) for each in (requests, limits, memory))
            if request or limit or usage:
                sized.append((key, Oom(at, request, limit, child=kills[key][at]), usage))
        return sized

    async def _sizes(self, kind: str, pods: set[str], piece: Grid) -> Usage:
        state, key = self.state, (self.state.pod, self.state.container)
        every = [state.series(f"{each}_resource_{kind}") for each in (MAIN, INIT)]

        def query(some: list[str], back: int) -> str:
            which = equal("resource", "memory"), among(state.pod, some)
            sizes = [each.where(*which) for each in every]
            # The least, since a container is often given more within the step of its kill.
            return " or ".join(
                f"min by ({','.join(key)}) (min_over_time({each.earlier(back).over(piece.step)}))"
                for each in sizes
            )

        found = [
            await read_steps(self.connection, partial(query, some), piece, of=self.grid)
            for some in in_lists(sorted(pods), repeats=len(every))
        ]
        return _keyed(found, *key)


def _keyed(parts: list[Steps], pod: str, container: str) -> Usage:
    keys = [(each.get(pod, ""), each.get(container, "")) for part in parts for each in part.labels]
    return Usage(keys, np.concatenate([part.values for part in parts]))
