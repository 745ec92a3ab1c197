"""Range queries whose points are those of our grid, whatever stands before Prometheus."""

from collections.abc import Callable

import numpy as np

from recommender.sources.prometheus.connection import Connection, Series
from recommender.sources.prometheus.grid import Grid
from vpa.prometheus.promql import Selection, highest

# Gives the query with all of its selectors moved back by so many seconds.
Query = Callable[[int], str]
# Gives the expression for what the series did in so many seconds.
Rollup = Callable[[Selection, float], str]


async def read_highest(
    connection: Connection,
    by: tuple[str, ...],
    over: Rollup,
    series: Selection,
    piece: Grid,
    *,
    of: Grid,
    by_the_clock: bool = False,
) -> list[Series]:
    """With `by_the_clock` the steps end at multiples of their length, whenever the grid does.

    Each point then stands for the step in which it lies, and the last for what has passed of that.
    """
    if by_the_clock:
        whole, begun = (
            highest(by, over(series, seconds))
            for seconds in (piece.step, piece.end % piece.step or piece.step)
        )
        return await read_steps(connection, lambda _: whole, piece, of=of, at_the_end=begun)

    def query(back: int) -> str:
        return highest(by, over(series.earlier(back), piece.step))

    return await read_steps(connection, query, piece, of=of)


async def read_steps(
    connection: Connection, query: Query, piece: Grid, *, of: Grid, at_the_end: str = ""
) -> list[Series]:
    """Thanos, Mimir and VictoriaMetrics may move a range to multiples of its step.

    So we ask for the next multiples ourselves, and look back from them by the difference. For the
    last point `of` the grid that would be in the future. It gets an instant query, which stays put.
    """
    ahead, last = -piece.end % piece.step, piece.end == of.end
    until = piece.end - piece.step if last else piece.end
    found = []
    if piece.first <= until:
        moved = await connection.range(query(ahead), piece.first + ahead, until + ahead, piece.step)
        found = [Series(labels, times - ahead, values) for labels, times, values in moved]
    if not last:
        return found
    joined = {frozenset(each.labels.items()): each for each in found}
    for each in await connection.instant(at_the_end or query(0), piece.end):
        key = frozenset(each.labels.items())
        if (earlier := joined.get(key)) is None:
            joined[key] = each
        else:
            times, values = (
                np.append(earlier.times, each.times),
                np.append(earlier.values, each.values),
            )
            joined[key] = Series(each.labels, times, values)
    return list(joined.values())
