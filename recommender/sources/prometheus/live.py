"""Live usage from Prometheus, for a cluster without metrics-server."""

import asyncio
import math

from recommender.history.samples import MISSING, Reading
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Discovery, Schema, in_scope
from recommender.sources.source import Source, SourceError
from vpa.model.resources import MOST_AMOUNT
from vpa.prometheus.promql import highest, latest_rate, of_newest, peak
from vpa.runtime.clock import Clock


class PrometheusUsage(Source):
    def __init__(
        self,
        connection: Connection,
        discovery: Discovery,
        clock: Clock,
        *,
        namespace: str,
        interval_seconds: float,
    ) -> None:
        self._connection = connection
        self._discovery = discovery
        self._clock = clock
        self._namespace = namespace
        self._interval_seconds = interval_seconds

    async def read(self, *, timeout: float) -> list[Reading]:
        try:
            async with asyncio.timeout(timeout):
                return await self._read(self._clock.now())
        except TimeoutError:
            raise SourceError(f"{self._connection.name} timed out after {timeout:g}s") from None
        except SourceError:
            self._discovery.forget()
            raise

    async def _read(self, now: float) -> list[Reading]:
        schema = await self._discovery.schema(now=now, look_back=False)
        scope = in_scope(schema, self._namespace)
        cpu, memory = schema.cpu.where(scope), schema.memory.where(scope)
        # The scrape's time rather than ours, so that a scrape which is seen twice counts once.
        times = await self._values(schema, f"timestamp({memory})", now)
        if not times:
            raise SourceError(
                f"{self._connection.name} has no recent {memory.metric}; "
                "check that it scrapes cAdvisor"
            )
        cores = await self._values(schema, of_newest(schema.grouping, cpu, latest_rate(cpu)), now)
        # A dead run's peak counts in the interval that it fell into, and in no later one.
        latest = of_newest(schema.grouping, memory, str(memory))
        used = await self._values(
            schema, f"{peak(memory, self._interval_seconds)} or {latest}", now
        )
        return [
            Reading(*key, at, _amount(cores.get(key), 1000), _amount(used.get(key), 1))
            for key, at in times.items()
        ]

    async def _values(
        self, schema: Schema, expression: str, now: float
    ) -> dict[tuple[str, str, str], float]:
        query = highest(schema.grouping, expression)
        found = await self._connection.instant(query, now)
        schema.refuse_mixed(each.labels for each in found)
        namespace, pod, container = schema.identity
        return {
            (labels.get(namespace, ""), labels.get(pod, ""), labels.get(container, "")): values[-1]
            for labels, _, values in found
            if len(values)
        }


def _amount(value: float | None, per_unit: int) -> float:
    # Rounded first: a rate of exactly 500m comes out a hair above or below it.
    return MISSING if value is None else math.ceil(round(min(value * per_unit, MOST_AMOUNT), 3))
