"""From the samples of a batch, one for each replica, to one figure for each row."""

import numpy as np

from recommender.history.table import Floats, Ints, Table
from recommender.strategies.adaptive import cpu
from recommender.strategies.adaptive.slots import longest_pause
from recommender.strategies.adaptive.trends import Trends


def feed_cpu(trends: Trends, streams: Table, fresh: Ints) -> None:
    """Every replica's latest sample counts, since not all are scraped between two passes."""
    if not trends.followed.any():
        return
    size, rows, times = len(trends.followed), streams["row"], streams["cpu_at"]
    usable = trends.followed[rows] & (streams["millis"] >= 0)
    usable &= times >= streams["started_at"] + cpu.START_UP_SECONDS
    fresh = fresh[usable[fresh]]
    earliest = -_highest(rows[fresh], -times[fresh], size)
    usable &= times > earliest[rows] - longest_pause(trends.interval_seconds)
    owners, millis = rows[usable], streams["millis"][usable]
    fed = np.flatnonzero(np.isfinite(earliest))
    count, total, squares = (
        np.bincount(owners, millis**power, size)[fed].astype(float) for power in range(3)
    )
    figures = cpu.among_replicas(count, total, squares, _highest(owners, millis, size)[fed])
    trends.add_cpu(fed, _highest(rows[fresh], times[fresh], size)[fed], figures)


def feed_memory(trends: Trends, rows: Ints, times: Floats, used_bytes: Floats) -> None:
    """The highest counts, that of a start-up too: the limit must survive the next one."""
    if not trends.followed.any():
        return
    size = len(trends.followed)
    latest = _highest(rows, times, size)
    fed = np.flatnonzero(np.isfinite(latest) & trends.followed)
    trends.add_memory(fed, latest[fed], _highest(rows, used_bytes, size)[fed])


def _highest(rows: Ints, values: Floats, size: int) -> Floats:
    highest = np.full(size, -np.inf)
    np.maximum.at(highest, rows, values)
    return highest
