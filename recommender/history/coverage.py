"""Which stretches of time a row has samples for, so that none is learned twice."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recommender.history.table import Floats

# Starts and ends, in order, without overlaps.
Spans = tuple[tuple[float, float], ...]

# Less than this between two samples is no gap: it is how far apart samples are.
_SHORTEST_GAP_SECONDS = 120.0
_MOST_SPANS = 8


@dataclass(frozen=True, slots=True)
class BackfillStatus:
    """How far a workload's history from Prometheus has come."""

    loaded: bool = False
    problem: str = ""
    # What the history that has been loaded lacks, such as kills or owners.
    gaps: str = ""


def merged(spans: Iterable[tuple[float, float]]) -> Spans:
    """Beyond a few, the oldest gaps are given up. That loses history, but never repeats any."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] < _SHORTEST_GAP_SECONDS:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    if len(joined) > _MOST_SPANS:
        joined[: 1 - _MOST_SPANS] = [(joined[0][0], joined[-_MOST_SPANS][1])]
    return tuple(joined)


def uncovered(covered: Spans, start: float, end: float) -> Spans:
    if not covered:
        return ((start, end),)
    starts = [start, *(max(start, until) for _, until in covered)]
    ends = [*(min(end, since) for since, _ in covered), end]
    return tuple(
        (a, b) for a, b in zip(starts, ends, strict=True) if b - a >= _SHORTEST_GAP_SECONDS
    )


def seconds_within(spans: Spans, starts: Floats, ends: Floats) -> Floats:
    seconds = np.zeros(len(starts))
    for since, until in spans:
        seconds += np.maximum(np.minimum(ends, until) - np.maximum(starts, since), 0)
    return seconds
