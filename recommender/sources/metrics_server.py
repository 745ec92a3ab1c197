"""Usage from the `metrics.k8s.io` API."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from recommender.history.samples import MISSING, Reading, as_samples
from recommender.history.table import Records
from recommender.sources.list_parts import ListParts
from recommender.sources.source import Source, SourceError, usage_amount
from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import POD_METRICS
from vpa.model.resources import CPU, MEMORY
from vpa.runtime.logs import Logger

log = Logger(__name__)

T = TypeVar("T")

# So few digits cannot be above the most that an amount may be.
_SHORT = 13
_KEYS = ("kind", "apiVersion", "metadata", "timestamp", "window", "containers")


class _Meta(Struct, gc=False):
    namespace: str
    name: str


class _Usage(Struct, gc=False):
    cpu: str | float | None = None
    memory: str | float | None = None


class _Container(Struct, gc=False):
    name: str
    usage: _Usage | None = None


class _PodMetrics(Struct, gc=False):
    metadata: _Meta
    timestamp: datetime
    containers: list[_Container] | None = None


class MetricsServer(Source):
    """metrics-server does not page, and its answer for 100,000 pods is 45 MB."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._path = POD_METRICS.path(namespace)

    async def read(self, *, timeout: float) -> Iterator[Reading]:
        """As Readings that would be no less, so they wait as MessagePack until asked for."""
        packed = await self._read(msgspec.msgpack.encode, timeout)
        return chain.from_iterable(map(msgspec.msgpack.Decoder(list[Reading]).decode, packed))

    async def read_samples(self, *, timeout: float) -> Records:
        return np.concatenate(await self._read(as_samples, timeout))

    async def _read(self, pack: Callable[[list[Reading]], T], timeout: float) -> list[T]:
        packed: list[T] = []
        parts = ListParts(_PodMetrics, _KEYS, lambda pods: packed.append(pack(_readings(pods))))
        try:
            rest = await self._client.request(
                "GET", self._path, timeout=timeout, attempts=1, consume=parts.consume
            )
            parts.finish(rest)
        except (ApiError, msgspec.DecodeError) as error:
            denied = isinstance(error, ApiError) and error.denied
            fix = "grant that permission" if denied else "check that metrics-server is running"
            raise SourceError(f"Cannot read metrics.k8s.io ({error}); {fix}") from None
        return packed


def _readings(pods: Iterable[_PodMetrics]) -> list[Reading]:
    readings = []
    for pod in pods:
        try:
            meta, at = pod.metadata, pod.timestamp.timestamp()
            for container in pod.containers or ():
                if usage := container.usage:
                    millis, used_bytes = _millis(usage.cpu), _bytes(usage.memory)
                    readings.append(
                        Reading(meta.namespace, meta.name, container.name, at, millis, used_bytes)
                    )
        except ValueError as error:
            log.debug("Skipping unreadable pod metrics", cause=error)
    return readings


# metrics-server's own spellings skip the general parser: each is seen once, by the thousand.
def _millis(text: str | float | None) -> float:
    if isinstance(text, str) and len(text) < _SHORT:
        digits = text.removesuffix("n")
        if digits != text and digits.isdecimal():
            return -(-int(digits) // 1_000_000)
    return MISSING if text is None else usage_amount(CPU, str(text))


def _bytes(text: str | float | None) -> float:
    if isinstance(text, str) and len(text) < _SHORT:
        digits = text.removesuffix("Ki")
        if digits != text and digits.isdecimal():
            return int(digits) * 1024
    return MISSING if text is None else usage_amount(MEMORY, str(text))
