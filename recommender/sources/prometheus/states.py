"""Giving loaded history its strategies' states, for many workloads at a time.

A replay costs nearly the same for one row as for a hundred, and a namespace has few.
"""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import replace

from recommender.history.history import History
from recommender.history.strategy_state import SavedState
from recommender.sources.prometheus.builder import BackfillRequest, BackfillResult
from recommender.sources.prometheus.timeline import Timeline, replay

# Some workloads, with all that they gain.
Batch = tuple[list[BackfillRequest], list[BackfillResult]]

# These bound the memory of the timelines that wait, and the delay where Prometheus is slow.
_MOST_WAITING_POINTS = 120_000
_LONGEST_WAIT_SECONDS = 30


async def with_states(batches: AsyncIterator[Batch], like: History) -> AsyncIterator[Batch]:
    """Workloads that have no timeline pass at once. The others wait for more of their kind."""
    requests: list[BackfillRequest] = []
    results: list[BackfillResult] = []
    since = 0.0
    async for asked, found in batches:
        if not requests:
            since = time.monotonic()
        waiting = {each.workload for each in found if each.timelines}
        requests += [each for each in asked if each.workload in waiting]
        results += [each for each in found if each.workload in waiting]
        yield (
            [each for each in asked if each.workload not in waiting],
            [each for each in found if each.workload not in waiting],
        )
        points = sum(line.grid.points for each in results for line in each.timelines.values())
        if points > _MOST_WAITING_POINTS or time.monotonic() > since + _LONGEST_WAIT_SECONDS:
            yield requests, await _replayed(results, like)
            requests, results = [], []
    yield requests, await _replayed(results, like)


async def _replayed(results: list[BackfillResult], like: History) -> list[BackfillResult]:
    alike = defaultdict(list)
    for each in results:
        for name, timeline in each.timelines.items():
            alike[name, timeline.grid.step, timeline.grid.points].append(timeline)
    learned: dict[Timeline, SavedState] = {}
    for (name, _, _), timelines in alike.items():
        learned.update(zip(timelines, await replay(like, name, timelines), strict=True))
    replayed = []
    for each in results:
        states = {name: learned[timeline] for name, timeline in each.timelines.items()}
        replayed.append(replace(each, snapshot=replace(each.snapshot, states=states), timelines={}))
    return replayed
