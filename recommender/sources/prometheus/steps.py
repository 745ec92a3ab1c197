"""Range queries whose points are those of our grid, whatever stands before Prometheus."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recommender.history.table import Floats
from recommender.sources.prometheus.connection import Connection, Series
from recommender.sources.prometheus.grid import Grid
from vpa.prometheus.promql import Selection, highest

# Gives the query with all of its selectors moved back by so many seconds.
Query = Callable[[int], str]
# Gives the expression for what the series did in so many seconds.
Rollup = Callable[[Selection, float], str]


class Steps(NamedTuple):
    """A line of values for each series, with a column for each point. NaN is none."""

    labels: list[dict[str, str]]
    values: Floats


async def read_highest(
    connection: Connection,
    by: tuple[str, ...],
    over: Rollup,
    series: Selection,
    piece: Grid,
    *,
    of: Grid,
    by_the_clock: bool = False,
) -> Steps:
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
) -> Steps:
    """Thanos, Mimir and VictoriaMetrics may move a range to multiples of its step.

    So we ask for the next multiples ourselves, and look back from them by the difference. For the
    last point `of` the grid that would be in the future. It gets an instant query, which stays put.
    """
    ahead, last = -piece.end % piece.step, piece.end == of.end
    until = piece.end - piece.step if last else piece.end
    replies = []
    if piece.first <= until:
        moved = await connection.range(query(ahead), piece.first + ahead, until + ahead, piece.step)
        replies.append((moved, ahead))
    if last:
        replies.append((await connection.instant(at_the_end or query(0), piece.end), 0))
    return _aligned(replies, piece)


def _aligned(replies: list[tuple[list[Series], int]], piece: Grid) -> Steps:
    """Each reply comes with the seconds by which its times are ahead."""
    line_of: dict[frozenset[tuple[str, str]], int] = {}
    values = np.full((sum(len(found) for found, _ in replies), piece.points), np.nan)
    for found, ahead in replies:
        if found := [each for each in found if len(each.times)]:
            labels, times, amounts = zip(*found, strict=True)
            lines = [line_of.setdefault(frozenset(each.items()), len(line_of)) for each in labels]
            points = piece.places(np.concatenate(times) - ahead)
            values[np.repeat(lines, list(map(len, times))), points] = np.concatenate(amounts)
    return Steps(list(map(dict, line_of)), values[: len(line_of)])
