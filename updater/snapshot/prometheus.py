"""Asking Prometheus how watched pods fare, without letting it hold up a pass."""

import asyncio
import math
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from updater.flags import MOST_QUERY_SECONDS, Flags
from updater.snapshot.health import read_health
from updater.snapshot.queries import Doubt, Queries, too_slow
from updater.snapshot.readings import Question, Reading
from updater.snapshot.throttling import read_throttling
from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

if TYPE_CHECKING:
    from vpa.prometheus.client import Client

log = Logger(__name__)

_NO_ADDRESS = "the updater has no --prometheus-address to send the health query to"
# Anyone who may annotate a VPA writes a query, and may ask for every series there is.
_MOST_REPLY_BYTES = 2**20
_PROBE_SECONDS = 1
# One workload's slow query must not blind the others, and many must not stall the pass.
_MOST_TIME_OUTS = 3


class Prometheus:
    def __init__(self, flags: Flags, clock: Clock) -> None:
        self._clock = clock
        self._matchers = flags.prometheus_label_matchers
        self._seconds = min(flags.prometheus_query_timeout, MOST_QUERY_SECONDS)
        self._client = _connect(flags, self._seconds) if flags.uses_prometheus else None
        # Trouble is remembered for the rest of a pass, and forgotten before the next.
        self._memory_seconds = flags.updater_interval / 2
        self._forget_at = -math.inf
        self._outage = ""
        self._time_outs = 0

    async def read(self, questions: Mapping[str, Question]) -> dict[str, Reading]:
        """One workload's readings. It never raises: whatever fails is a doubt."""
        if self._client is None:
            return {
                key: Reading(doubt=_NO_ADDRESS if question.health_query else "")
                for key, question in questions.items()
            }
        if self._clock.monotonic() >= self._forget_at:
            self._outage, self._time_outs = "", 0
        now = self._clock.now()
        # Apart, so that a slow health query leaves room for the others.
        users, ours = (Queries(self._client, self._seconds, outage=self._outage) for _ in range(2))
        async with asyncio.TaskGroup() as tasks:
            asked = {
                key: (
                    tasks.create_task(_contained(read_health(each, users, now=now))),
                    tasks.create_task(
                        _contained(read_throttling(each, ours, self._matchers, now=now))
                    ),
                )
                for key, each in questions.items()
            }
        if users.failed or ours.failed:
            self._time_outs += users.timed_out or ours.timed_out
            self._outage = users.outage or ours.outage or await self._find_outage(self._client, now)
            if self._outage or users.timed_out or ours.timed_out:
                self._forget_at = self._clock.monotonic() + self._memory_seconds
        return {key: _joined(one.result(), other.result()) for key, (one, other) in asked.items()}

    async def _find_outage(self, client: "Client", now: float) -> str:
        """After a failure, why no other workload should ask. Empty if the query was at fault."""
        if self._time_outs >= _MOST_TIME_OUTS:
            return too_slow(client)
        with log.containing("Cannot probe Prometheus"):
            try:
                await Queries(client, min(self._seconds, _PROBE_SECONDS)).ask("1", now)
            except Doubt as doubt:
                return str(doubt)
        return ""


def _connect(flags: Flags, seconds: float) -> "Client":
    # Only now: the HTTP libraries behind it cost memory that most installations can keep.
    from vpa.prometheus.client import Client

    access = replace(flags.access(), timeout_seconds=seconds)
    return Client(access, "vpa-updater", most_bytes=_MOST_REPLY_BYTES)


async def _contained(reading: Awaitable[Reading]) -> Reading:
    with log.containing("Cannot ask Prometheus"):
        return await reading
    return Reading(doubt="the updater failed to ask it; see the updater's log")


def _joined(health: Reading, throttling: Reading) -> Reading:
    return Reading(
        unhealthy=health.unhealthy,
        others_unhealthy=health.others_unhealthy,
        throttled=throttling.throttled,
        throttled_before=throttling.throttled_before,
        doubt=health.doubt or throttling.doubt,
    )
