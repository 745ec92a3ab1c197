"""The recommender's queries to Prometheus: counted, and answered as arrays."""

from collections.abc import Awaitable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry, Histogram

from recommender.history.table import Floats
from recommender.sources.source import SourceError
from vpa.prometheus import errors
from vpa.prometheus.access import Access
from vpa.prometheus.client import Client
from vpa.runtime.metrics import REQUEST_BUCKETS, ExactCounter


class Unreachable(SourceError):
    """Any other query would fail in the same way."""


class Series(NamedTuple):
    """Only the points that can be usage: NaN, Inf and negative ones are gone."""

    labels: dict[str, str]
    times: Floats
    values: Floats


class Connection:
    def __init__(self, access: Access, registry: CollectorRegistry) -> None:
        self._client = Client(access, "vpa-recommender", observe=self._observe)
        self.name = self._client.name
        prefix, labels = "vpa_recommender_prometheus_client_api_requests", ["code", "method"]
        self._count = ExactCounter(f"{prefix}_count", "Queries to Prometheus.", labels, registry)
        self._seconds = Histogram(
            f"{prefix}_duration_seconds",
            "How long they took.",
            labels,
            buckets=REQUEST_BUCKETS,
            registry=registry,
        )

    async def instant(self, query: str, at: float) -> list[Series]:
        return await _as_source(self._client.instant(query, at, _all_series))

    async def range(self, query: str, first: int, last: int, step: int) -> list[Series]:
        return await _as_source(self._client.range(query, first, last, step, _all_series))

    def _observe(self, code: str, method: str, seconds: float) -> None:
        self._count.add(code, method)
        self._seconds.labels(code, method).observe(seconds)


async def _as_source(answer: Awaitable[list[Series]]) -> list[Series]:
    try:
        return await answer
    except errors.Unreachable as error:
        raise Unreachable(str(error)) from None
    except errors.PrometheusError as error:
        raise SourceError(str(error)) from None


def _all_series(result: Any) -> list[Series]:
    return [_series(each) for each in result or ()]


def _series(item: dict[str, Any]) -> Series:
    points = item["values"] if "values" in item else [item["value"]]
    times = np.array([point[0] for point in points], float)
    values = np.array([float(point[1]) for point in points])
    usable = np.isfinite(values) & (values >= 0)
    return Series(msgspec.convert(item["metric"], dict[str, str]), times[usable], values[usable])
