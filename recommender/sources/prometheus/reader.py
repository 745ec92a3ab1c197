"""Reading the usage and the OOM kills of some pods of one namespace."""

from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from recommender.history.oom import Oom
from recommender.history.table import Floats
from recommender.sources.prometheus.connection import Connection, Series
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
from recommender.sources.prometheus.steps import Rollup, read_highest, read_steps
from recommender.sources.prometheus.terminations import Terminations
from vpa.model.resources import MOST_AMOUNT
from vpa.prometheus.promql import (
    LOOKBACK_SECONDS,
    Selection,
    among,
    equal,
    highest,
    in_lists,
    latest,
    mean_rate,
    peak,
)

# This bounds a reply's size, and with it our memory and how long parsing holds up the loop.
_POD_POINTS_A_QUERY = 20_000

# A pod and one of its containers.
Key = tuple[str, str]
# Times, and cores or bytes.
Points = tuple[Key, Floats, Floats]
# With the memory that was in use then.
_Kill = tuple[Key, Oom, float]
# The ends of the steps with a kill, and for each whether it was of a child process.
Kills = dict[Key, dict[float, bool]]


class Page(NamedTuple):
    """The usage of some pods in one piece of the grid. Their pages come oldest first."""

    cpu: list[Points]
    memory: list[Points]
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

    async def kills(self) -> Kills:
        ended = await Terminations(self.connection, self.state, self.grid).read()
        kills = {key: dict.fromkeys(times, False) for key, times in ended.items()}
        # The counter rises for a container's own death too, though maybe not in the same step.
        near = max(self.grid.step, LOOKBACK_SECONDS)
        for key, at in await self._counted_kills():
            if all(abs(at - other) > near for other in ended.get(key, ())):
                kills.setdefault(key, {})[at] = True
        return kills

    async def _counted_kills(self) -> list[tuple[Key, float]]:
        """The kills that cAdvisor shows. Few pods have any, so only theirs are read by the step."""
        schema, grid = self.schema, self.grid
        every = counter(schema).where(equal(schema.namespace, self.namespace))
        pods: set[str] = set()
        for piece in grid.pieces():
            query = highest([schema.pod], f"{peak(every, piece.seconds)} > 0")
            found = await self.connection.instant(query, piece.end)
            pods.update(each.labels.get(schema.pod, "") for each in found)
        kills = []
        for some in self._chunks(sorted(pods)):
            theirs = every.where(among(schema.pod, some))
            # Where a chart drops `id`, a run that is long dead must not stand for the present one.
            query = " or ".join(
                highest(run_labels(schema), latest(theirs, seconds))
                for seconds in (LOOKBACK_SECONDS, LONGEST_GAP_SECONDS)
            )
            found = await self.connection.instant(query, grid.start)
            counts = {run_of(schema, each.labels): each.values.max(initial=0) for each in found}
            for piece in grid.pieces():
                found = await self._steps(run_labels(schema), latest, theirs, piece)
                for labels, times, values in (each for each in found if len(each.times)):
                    _, pod, container, *_ = run = run_of(schema, labels)
                    before = piece.start, counts.get(run, 0)
                    kills += [((pod, container), at) for _, at in rises(times, values, before)]
                    counts[run] = values[-1]
        return kills

    async def read(
        self, pods: Collection[str], kills: Kills, *, of_jobs: bool = False
    ) -> AsyncIterator[Page]:
        """The CPU of a short run depends on where the steps cut it, so for Jobs they never move."""
        schema, rate = self.schema, partial(mean_rate, brief=of_jobs)
        for some in self._chunks(pods):
            which = equal(schema.namespace, self.namespace), among(schema.pod, some)
            theirs = {each: times for each, times in kills.items() if each[0] in some}
            for piece in self.grid.pieces():
                cpu = await self._usage(rate, schema.cpu.where(*which), piece, by_the_clock=of_jobs)
                memory = await self._usage(peak, schema.memory.where(*which), piece)
                sized = await self._sized_kills(theirs, piece, memory)
                yield Page(cpu, memory, sized, last=piece.end == self.grid.end)

    async def _usage(
        self, over: Rollup, series: Selection, piece: Grid, *, by_the_clock: bool = False
    ) -> list[Points]:
        key = self.schema.pod, self.schema.container
        by = *key, *self.schema.cluster_labels
        found = await read_highest(
            self.connection, by, over, series, piece, of=self.grid, by_the_clock=by_the_clock
        )
        self.schema.refuse_mixed(found, self._clusters)
        return _points(found, key)

    async def _sized_kills(self, kills: Kills, piece: Grid, memory: list[Points]) -> list[_Kill]:
        due = [(key, at) for key in kills for at in kills[key] if piece.start < at <= piece.end]
        if not due:
            return []
        pods = {pod for (pod, _), _ in due}
        requests = await self._sizes("requests", pods, piece)
        limits = await self._sizes("limits", pods, piece)
        used = {key: (times, values) for key, times, values in memory}
        sized: list[_Kill] = []
        for key, at in sorted(due):
            request, limit, usage = (_at(each.get(key), at) for each in (requests, limits, used))
            if request or limit or usage:
                sized.append((key, Oom(at, request, limit, child=kills[key][at]), usage))
        return sized

    async def _sizes(
        self, kind: str, pods: set[str], piece: Grid
    ) -> dict[Key, tuple[Floats, Floats]]:
        state, key = self.state, (self.state.pod, self.state.container)
        which = equal("resource", "memory"), among(state.pod, sorted(pods))
        sizes = [state.series(f"{each}_resource_{kind}").where(*which) for each in (MAIN, INIT)]

        def query(back: int) -> str:
            # The least, since a container is often given more within the step of its kill.
            return " or ".join(
                f"min by ({','.join(key)}) (min_over_time({each.earlier(back).over(piece.step)}))"
                for each in sizes
            )

        found = await read_steps(self.connection, query, piece, of=self.grid)
        return {each: (times, values) for each, times, values in _points(found, key)}

    async def _steps(
        self, by: tuple[str, ...], over: Rollup, series: Selection, piece: Grid
    ) -> list[Series]:
        return await read_highest(self.connection, by, over, series, piece, of=self.grid)

    def _chunks(self, pods: Collection[str]) -> Iterator[list[str]]:
        return in_lists(pods, _POD_POINTS_A_QUERY // self.grid.piece_points)


def _points(found: list[Series], key: tuple[str, str]) -> list[Points]:
    return [
        ((labels.get(key[0], ""), labels.get(key[1], "")), times, values)
        for labels, times, values in found
        if len(times)
    ]


def _at(points: tuple[Floats, Floats] | None, at: float) -> int:
    if points is None:
        return 0
    times, values = points
    return int(min(values[times == at].max(initial=0), MOST_AMOUNT))
