"""Usage from the `metrics.k8s.io` API."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from recommender.history.tracker import MISSING, Reading
from recommender.sources.source import SourceError, usage_amount
from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import POD_METRICS
from vpa.kube.reflector import Page
from vpa.model.resources import CPU, MEMORY
from vpa.runtime.logs import Logger

log = Logger(__name__)

# So few digits cannot be above the most that an amount may be.
_SHORT = 13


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


_decode = msgspec.json.Decoder(_PodMetrics).decode


class MetricsServer:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._path = POD_METRICS.path(namespace)

    async def read(self, *, timeout: float) -> Iterator[Reading]:
        """Decoded as they are asked for, so that a large cluster's are never all held."""
        try:
            body = await self._client.request("GET", self._path, timeout=timeout, attempts=1)
            page = msgspec.json.decode(body, type=Page)
        except (ApiError, msgspec.DecodeError) as error:
            raise SourceError(
                f"Cannot read metrics.k8s.io ({error}); check that metrics-server is running"
            ) from None
        return _readings(page.items or [])


def _readings(items: list[Raw]) -> Iterator[Reading]:
    for raw in items:
        try:
            item = _decode(raw)
            meta, at = item.metadata, item.timestamp.timestamp()
            for container in item.containers or ():
                if usage := container.usage:
                    millis, used_bytes = _millis(usage.cpu), _bytes(usage.memory)
                    yield Reading(meta.namespace, meta.name, container.name, at, millis, used_bytes)
        except (msgspec.DecodeError, ValueError) as error:
            log.debug("Skipping unreadable pod metrics", cause=error)


# metrics-server's own spellings skip the general parser: each is seen once, by the thousand.
def _millis(text: str | float | None) -> float:
    if isinstance(text, str) and text[-1:] == "n" and len(text) < _SHORT and text[:-1].isdecimal():
        return -(-int(text[:-1]) // 1_000_000)
    return MISSING if text is None else usage_amount(CPU, str(text))


def _bytes(text: str | float | None) -> float:
    if isinstance(text, str) and text[-2:] == "Ki" and len(text) < _SHORT and text[:-2].isdecimal():
        return int(text[:-2]) * 1024
    return MISSING if text is None else usage_amount(MEMORY, str(text))
