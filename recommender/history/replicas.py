"""From the samples of a batch, one for each replica, to what a strategy's state takes in."""

import numpy as np

from recommender.history.strategy_state import ReplicaCpu, StrategyState
from recommender.history.table import Floats, Ints, Table
from vpa.model.times import MINUTE

# A container's first minutes say nothing about the CPU that it needs afterwards.
START_UP_SECONDS = 10 * MINUTE

_LONGEST_SCRAPE = 15 * MINUTE


def longest_pause(interval_seconds: float) -> float:
    """Samples that lie further apart have a gap between them."""
    return max(_LONGEST_SCRAPE, 2 * interval_seconds)


def feed_cpu(state: StrategyState, streams: Table, fresh: Ints) -> None:
    """Every replica's latest sample counts, since not all are scraped between two passes."""
    if not state.followed.any():
        return
    size, rows, times = len(state.followed), streams["row"], streams["cpu_at"]
    usable = state.followed[rows] & (streams["millis"] >= 0)
    usable &= times >= streams["started_at"] + START_UP_SECONDS
    fresh = fresh[usable[fresh]]
    earliest = -_highest(rows[fresh], -times[fresh], size)
    usable &= times > earliest[rows] - longest_pause(state.interval_seconds)
    owners, millis = rows[usable], streams["millis"][usable]
    fed = np.flatnonzero(np.isfinite(earliest))
    count, total, squares = (
        np.bincount(owners, each, size)[fed].astype(float) for each in (None, millis, millis**2)
    )
    highest, limit = (
        _highest(owners, each, size)[fed] for each in (millis, streams["cpu_limit"][usable])
    )
    usage = ReplicaCpu(count, total, squares, highest, limit)
    state.add_cpu(fed, _highest(rows[fresh], times[fresh], size)[fed], usage)


def feed_memory(state: StrategyState, rows: Ints, times: Floats, used_bytes: Floats) -> None:
    """The highest counts, that of a start-up too: the limit must survive the next one."""
    if not state.followed.any():
        return
    size = len(state.followed)
    latest = _highest(rows, times, size)
    fed = np.flatnonzero(np.isfinite(latest) & state.followed)
    state.add_memory(fed, latest[fed], _highest(rows, used_bytes, size)[fed])


def _highest(rows: Ints, values: Floats, size: int) -> Floats:
    highest = np.full(size, -np.inf)
    np.maximum.at(highest, rows, values)
    return highest
