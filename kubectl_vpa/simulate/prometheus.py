"""A trace from Prometheus, read as the recommender reads its history."""

import asyncio
import time
from collections.abc import Iterable

import numpy as np
from prometheus_client import CollectorRegistry

from kubectl_vpa.simulate.trace import Trace, on_a_grid
from recommender.flags import Flags
from recommender.history.oom import Oom
from recommender.history.table import Floats
from recommender.sources.prometheus.attribution import likely_workload
from recommender.sources.prometheus.builder import Key, Points
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Discovery, in_scope
from recommender.sources.prometheus.grid import Grid, grid_over
from recommender.sources.prometheus.inventory import read_inventory
from recommender.sources.prometheus.promql import highest, peak
from recommender.sources.prometheus.reader import Reader
from recommender.sources.source import SourceError
from vpa.runtime.errors import FatalError


class _Busiest:
    """For each container of each workload, its busiest replica at each point."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.workload_of: dict[str, str] = {}
        self.series: dict[str, Floats] = {}

    def add_cpu(self, found: Iterable[Points]) -> None:
        self._add(0, found)

    def add_memory(self, found: Iterable[Points]) -> None:
        self._add(1, found)

    def add_kill(self, key: Key, oom: Oom, used_bytes: float) -> None:
        """A replay has kills of its own."""

    def close_pods(self) -> None:
        """Nothing is held by pod."""

    def _add(self, resource: int, found: Iterable[Points]) -> None:
        grid = self._grid
        for (pod, container), times, values in found:
            name = f"{self.workload_of[pod]}/{container}"
            series = self.series.setdefault(name, np.full((2, grid.points), np.nan))
            np.fmax.at(
                series[resource], np.rint((times - grid.first) / grid.step).astype(int), values
            )


def read_prometheus(flags: Flags) -> Trace:
    # On a whole step, so that two runs a moment apart give the same figures.
    end = int(time.time() // flags.history_resolution * flags.history_resolution)
    grid = grid_over(end - flags.history_length, end, flags.history_resolution)
    try:
        series = asyncio.run(_read(flags, grid))
    except SourceError as error:
        raise FatalError(str(error)) from None
    source = f"Prometheus at {flags.prometheus_address.shown}"
    if not series:
        raise FatalError(f"{source} has no usage in that time")
    cores, used = np.stack(list(series.values()), axis=1)
    if np.isnan(cores).all():
        raise FatalError(
            f"{source} has memory but no CPU at steps of {grid.step}s; a step must hold two "
            "scrapes, so try --recommender-flags=--history-resolution=15m"
        )
    workloads, points = np.nonzero(np.isfinite(cores) | np.isfinite(used))
    times = grid.start + points * float(grid.step)
    cores, used = cores[workloads, points], used[workloads, points]
    return on_a_grid(source, list(series), workloads, times, cores, used)


async def _read(flags: Flags, grid: Grid) -> dict[str, Floats]:
    connection = Connection(flags.access(), CollectorRegistry())
    schema = await Discovery(flags, connection).schema(now=grid.end)
    memory = schema.memory.where(in_scope(schema, flags.vpa_object_namespace))
    namespaces = {
        each.labels[schema.namespace]
        for piece in grid.pieces()
        for each in await connection.instant(
            highest([schema.namespace], peak(memory, piece.seconds)), piece.end
        )
    }
    busiest = _Busiest(grid)
    for namespace in sorted(namespaces):
        inventory = await read_inventory(connection, schema, flags, namespace, grid, running=())
        busiest.workload_of = {
            pod: f"{namespace}/{likely_workload(inventory, pod)}" for pod in inventory.pods
        }
        await Reader(connection, schema, namespace, grid).read(inventory.pods, {}, busiest)
    return busiest.series
