"""A trace from Prometheus, read as the recommender reads its history."""

import asyncio

import numpy as np

from kubectl_vpa.simulate.traces.trace import Trace, on_a_grid
from recommender.flags import Flags
from recommender.history.table import Floats
from recommender.sources.prometheus.grid import Grid, grid_over
from recommender.sources.prometheus.loader import HistoryLoader
from recommender.sources.source import SourceError
from vpa.runtime.errors import FatalError


def read_prometheus(flags: Flags, *, now: float) -> Trace:
    # On a whole step, so that two runs a moment apart give the same figures.
    end = int(now // flags.history_resolution * flags.history_resolution)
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
    loader = await HistoryLoader.connect(flags, now=grid.end)
    series = (await loader.load_without_cluster(grid)).series
    return {f"{ref.namespace}/{ref.name}/{name}": each for (ref, name), each in series.items()}
