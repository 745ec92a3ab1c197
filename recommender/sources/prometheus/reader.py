"""Reading the usage and the OOM kills of some pods of one namespace."""

from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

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
_STATE_KEY = ("pod", "container")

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
    namespace: str
    grid: Grid

    def state_series(self, metric: str) -> Selection:
        """One of kube-state-metrics'."""
        return Selection(metric, (equal("namespace", self.namespace), *self.schema.matchers))

    async def kills(self) -> Kills:
        ended = await self._terminations()
        kills = {key: dict.fromkeys(times, False) for key, times in ended.items()}
        # The counter rises for a container's own death too, though maybe not in the same step.
        near = max(self.grid.step, LOOKBACK_SECONDS)
        for key, at in await self._counted_kills():
            if all(abs(at - other) > near for other in ended.get(key, ())):
                kills.setdefault(key, {})[at] = True
        return kills

    async def _terminations(self) -> dict[Key, set[float]]:
        """The kills that kube-state-metrics shows."""
        step = self.grid.step
        reason = self.state_series("kube_pod_container_status_last_terminated_reason")
        killed = reason.where(equal("reason", "OOMKilled"))
        restarts = self.state_series("kube_pod_container_status_restarts_total")
        # The reason stays until the next exit. A kill is where it appears, or stays over a restart.
        shown = highest(_STATE_KEY, peak(killed, step))
        before = highest(_STATE_KEY, f"max_over_time({killed.over(max(step, 600))} offset {step}s)")
        restarted = highest(_STATE_KEY, f"increase({restarts.over(step)})")
        again = f"{highest(_STATE_KEY, str(killed))} and {restarted} > 0"
        query = f"({shown} unless {before}) or ({again})"
        kills: dict[Key, set[float]] = {}
        for piece in self.grid.pieces():
            for key, times, _ in await self._points(query, piece, _STATE_KEY):
                kills.setdefault(key, set()).update(times.tolist())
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
            query = highest(run_labels(schema), latest(theirs, LONGEST_GAP_SECONDS))
            found = await self.connection.instant(query, grid.start)
            counts = {run_of(schema, each.labels): each.values.max(initial=0) for each in found}
            query = highest(run_labels(schema), latest(theirs, grid.step))
            for piece in grid.pieces():
                found = await self.connection.range(query, piece.first, piece.end, piece.step)
                for labels, times, values in (each for each in found if len(each.times)):
                    _, pod, container, *_ = run = run_of(schema, labels)
                    before = piece.start, counts.get(run, 0)
                    kills += [((pod, container), at) for _, at in rises(times, values, before)]
                    counts[run] = values[-1]
        return kills

    async def read(self, pods: Collection[str], kills: Kills) -> AsyncIterator[Page]:
        schema, step = self.schema, self.grid.step
        key = schema.pod, schema.container
        by = (*key, *schema.cluster_labels)
        for some in self._chunks(pods):
            which = equal(schema.namespace, self.namespace), among(schema.pod, some)
            cpu_query = highest(by, mean_rate(schema.cpu.where(*which), step))
            memory_query = highest(by, peak(schema.memory.where(*which), step))
            theirs = {each: times for each, times in kills.items() if each[0] in some}
            for piece in self.grid.pieces():
                cpu = await self._points(cpu_query, piece, key)
                memory = await self._points(memory_query, piece, key)
                sized = await self._sized_kills(theirs, piece, memory)
                yield Page(cpu, memory, sized, last=piece.end == self.grid.end)

    async def _sized_kills(self, kills: Kills, piece: Grid, memory: list[Points]) -> list[_Kill]:
        due = [(key, at) for key in kills for at in kills[key] if piece.start < at <= piece.end]
        if not due:
            return []
        pods = {pod for (pod, _), _ in due}
        requests = await self._sizes("kube_pod_container_resource_requests", pods, piece)
        limits = await self._sizes("kube_pod_container_resource_limits", pods, piece)
        used = {key: (times, values) for key, times, values in memory}
        sized: list[_Kill] = []
        for key, at in sorted(due):
            request, limit, usage = (_at(each.get(key), at) for each in (requests, limits, used))
            if request or limit or usage:
                sized.append((key, Oom(at, request, limit, child=kills[key][at]), usage))
        return sized

    async def _sizes(
        self, metric: str, pods: set[str], piece: Grid
    ) -> dict[Key, tuple[Floats, Floats]]:
        sizes = self.state_series(metric).where(
            equal("resource", "memory"), among("pod", sorted(pods))
        )
        # The least, since a container is often given more within the step in which it was killed.
        query = f"min by (pod,container) (min_over_time({sizes.over(piece.step)}))"
        found = await self._points(query, piece, _STATE_KEY)
        return {key: (times, values) for key, times, values in found}

    async def _points(self, query: str, piece: Grid, key: tuple[str, str]) -> list[Points]:
        found = await self.connection.range(query, piece.first, piece.end, piece.step)
        self.schema.refuse_mixed(found)
        return [
            ((labels.get(key[0], ""), labels.get(key[1], "")), times, values)
            for labels, times, values in found
            if len(times)
        ]

    def _chunks(self, pods: Collection[str]) -> Iterator[list[str]]:
        return in_lists(pods, _POD_POINTS_A_QUERY // self.grid.piece_points)


def _at(points: tuple[Floats, Floats] | None, at: float) -> int:
    if points is None:
        return 0
    times, values = points
    return int(min(values[times == at].max(initial=0), MOST_AMOUNT))
