"""Polling for the OOM kills of child processes, beside the passes."""

import asyncio
from collections.abc import Collection
from typing import Protocol

from recommender.sources.prometheus.connection import Connection, Series
from recommender.sources.prometheus.discovery import Discovery, Schema, in_scope
from recommender.sources.prometheus.oom_events import (
    LONGEST_GAP_SECONDS,
    Run,
    counter,
    rises,
    run_of,
)
from recommender.sources.source import SourceError
from vpa.model.times import HOUR
from vpa.prometheus.promql import (
    LOOKBACK_SECONDS,
    in_lists,
    latest,
)
from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

# Bounds the queries that follow a long outage.
_LONGEST_CATCH_UP_SECONDS = 6 * HOUR

# The run, and the two scrapes between which its counter rose.
_Rise = tuple[Run, float, float]
# By all the labels of a series.
_Counts = dict[frozenset[tuple[str, str]], float]


class KillListener(Protocol):
    def __call__(
        self, namespace: str, pod: str, container: str, *, since: float, at: float
    ) -> None: ...


class ChildKillPoller:
    def __init__(
        self,
        connection: Connection,
        discovery: Discovery,
        clock: Clock,
        listener: KillListener,
        *,
        namespace: str,
    ) -> None:
        self._connection = connection
        self._discovery = discovery
        self._clock = clock
        self._listener = listener
        self._namespace = namespace
        self._poll: asyncio.Task[None] | None = None
        self._failing = False
        # When the last poll that succeeded was, and what it found above 0.
        self._polled_at: float | None = None
        self._counts: _Counts = {}
        # The scrape that showed each run's last kill, for as long as it may be read again.
        self._counted_until: dict[Run, float] = {}

    async def advance(self, tasks: asyncio.TaskGroup, *, patience: float) -> None:
        """Start a poll unless one is under way. What it finds too late goes into the next pass."""
        if self._poll is None or self._poll.done():
            self._poll = tasks.create_task(self._try_to_poll())
            if not self._failing:
                await asyncio.wait([self._poll], timeout=patience)

    async def _try_to_poll(self) -> None:
        try:
            await self._poll_at(self._clock.now())
        except Exception as error:  # Left to the task group, it would end the program.
            if not self._failing and isinstance(error, SourceError):
                log.warning("Cannot see the OOM kills of child processes", cause=error)
            elif not self._failing:
                log.exception("Polling for the OOM kills of child processes failed")
            self._failing = True
        else:
            self._failing = False

    async def _poll_at(self, now: float) -> None:
        schema = await self._discovery.schema(now=now, look_back=False)
        # A sample reaches Prometheus some time after its date, so polls overlap.
        last = min(self._polled_at or now, now)
        horizon = max(last, now - _LONGEST_CATCH_UP_SECONDS) - LOOKBACK_SECONDS
        every = counter(schema).where(in_scope(schema, self._namespace))
        found = await self._ask(f"{latest(every, now - horizon)} > 0", now)
        schema.refuse_mixed(each.labels for each in found)
        counts = {_identity(each): each.values[-1] for each in found}
        changed: dict[str, set[str]] = {}
        for each in found:
            if self._counts.get(_identity(each)) != each.values[-1]:
                namespace, pod, *_ = run_of(schema, each.labels)
                changed.setdefault(namespace, set()).add(pod)
        risen: list[_Rise] = []
        for namespace, pods in changed.items():
            for some in in_lists(sorted(pods)):
                risen += await self._rises(schema, namespace, some, horizon, now)

        # No await from here on: a poll counts whole or not at all, so the next one is its retry.
        baseline, self._polled_at, self._counts = self._polled_at is None, now, counts
        self._counted_until = {
            run: at for run, at in self._counted_until.items() if at > horizon - LOOKBACK_SECONDS
        }
        for run, since, at in sorted(risen, key=lambda rise: rise[2]):
            # One that overlaps the last is the same kill: read again, or by a second scraper.
            if since >= self._counted_until.get(run, since):
                self._counted_until[run] = at
                if not baseline:
                    self._listener(*run[:3], since=since, at=at)

    async def _rises(
        self, schema: Schema, namespace: str, pods: Collection[str], horizon: float, now: float
    ) -> list[_Rise]:
        """Those that a scrape after the horizon showed."""
        theirs = schema.within(namespace, counter(schema)).naming(schema.pod, pods)
        start = horizon - LOOKBACK_SECONDS
        scraped = await self._ask(theirs.over(now - start), now)
        unexplained = any(each.times[0] > horizon and each.values[0] for each in scraped)
        earlier = await self._ask(latest(theirs, LONGEST_GAP_SECONDS), start) if unexplained else []
        found = []
        for each in scraped:
            run = run_of(schema, each.labels)
            # Charts copy a node's labels to its series, so a run may go on as another series.
            same = [old for old in earlier if _identity(old) == _identity(each)]
            same = same or [old for old in earlier if run_of(schema, old.labels) == run]
            before = each.times[0] - LOOKBACK_SECONDS, 0.0
            if same:
                before = start - LONGEST_GAP_SECONDS, max(old.values[-1] for old in same)
            found += [(run, *r) for r in rises(each.times, each.values, before) if r[1] > horizon]
        return found

    async def _ask(self, query: str, at: float) -> list[Series]:
        return [each for each in await self._connection.instant(query, at) if len(each.times)]


def _identity(series: Series) -> frozenset[tuple[str, str]]:
    return frozenset(item for item in series.labels.items() if item[0] != "__name__")
