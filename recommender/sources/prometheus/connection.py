"""The recommender's queries to Prometheus: counted, and answered as arrays."""

import itertools
from collections.abc import Awaitable
from typing import NamedTuple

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


class _Item(msgspec.Struct, gc=False):
    """A series of a reply, with its points or its one point left as text."""

    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw()
    value: msgspec.Raw = msgspec.Raw()


class Connection:
    def __init__(self, access: Access, registry: CollectorRegistry) -> None:
        self._client = Client(
            access, "vpa-recommender", observe=self._observe, result_type=list[_Item] | None
        )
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


def _all_series(items: list[_Item] | None) -> list[Series]:
    """Points are most of a reply, so all of them are parsed as one flat list of numbers."""
    if not items:
        return []
    texts = [bytes(each.values or each.value).translate(None, b'[]" \t\r\n') for each in items]
    counts = [(text.count(b",") + 1) // 2 for text in texts]
    flat = b",".join(filter(None, texts))
    if b"N" in flat or b"I" in flat:  # One letter is found fifty times as fast as these words.
        for word in (b"NaN", b"+Inf", b"-Inf", b"Inf"):  # JSON has no such numbers.
            flat = flat.replace(word, b"-1")
    numbers = msgspec.json.decode(b"[%b]" % flat, type=list[float])
    times, values = np.fromiter(numbers, float, len(numbers)).reshape(sum(counts), 2).T
    usable = np.flatnonzero(values >= 0)
    times, values = times[usable], values[usable]
    bounds = np.searchsorted(usable, np.cumsum([0, *counts])).tolist()
    return [
        Series(each.metric, times[start:end], values[start:end])
        for each, (start, end) in zip(items, itertools.pairwise(bounds), strict=True)
    ]
