"""Usage from the `external.metrics.k8s.io` API."""

import asyncio
from collections.abc import Callable, Iterable
from datetime import datetime
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from recommender.history.samples import MISSING, Reading
from recommender.sources.flags import SourceFlags
from recommender.sources.source import Source, SourceError, usage_amount
from vpa.kube.client import ApiError, Client
from vpa.kube.reflector import Page
from vpa.model.resources import CPU
from vpa.runtime.logs import Logger
from vpa.runtime.workers import for_each

log = Logger(__name__)

_API = "external.metrics.k8s.io"
_WORKERS = 10


class _Item(Struct, gc=False, rename="camel"):
    metric_labels: dict[str, str]
    timestamp: datetime
    value: str | float


_decode = msgspec.json.Decoder(_Item).decode


class ExternalMetrics(Source):
    """One request for each namespace and metric. The items' own labels say whose they are."""

    def __init__(
        self, client: Client, flags: SourceFlags, namespaces: Callable[[], Iterable[str]]
    ) -> None:
        self._client = client
        self._namespaces = namespaces
        self._metrics = flags.external_metrics
        self._pod_labels = list(filter(None, ["pod", flags.container_pod_name_label, "pod_name"]))
        given = flags.container_name_label
        self._container_labels = [given] if given else ["container", "container_name", "name"]

    async def read(self, *, timeout: float) -> list[Reading]:
        readings: dict[tuple[str, str, str], Reading] = {}
        late = f"no answer within {timeout:g}s"
        problems = {(ns, resource): late for ns in self._namespaces() for resource in self._metrics}

        async def fetch(request: tuple[str, str]) -> None:
            try:
                await self._fetch(*request, readings)
                del problems[request]
            except (ApiError, msgspec.DecodeError, SourceError) as error:
                problems[request] = str(error)

        try:
            async with asyncio.timeout(timeout):
                await for_each(sorted(problems), fetch, workers=_WORKERS)
        except TimeoutError:
            log.debug("External metrics ran out of time", unanswered=len(problems))
        if problems:
            first = min(problems)
            raise SourceError(
                f"Cannot read {self._metrics[first[1]]} from {_API} ({problems[first]}); "
                "check the adapter, and that we may list its metrics",
                readings=list(readings.values()),
                namespaces={namespace for namespace, _ in problems},
            )
        return list(readings.values())

    async def _fetch(
        self, namespace: str, resource: str, readings: dict[tuple[str, str, str], Reading]
    ) -> None:
        path = f"/apis/{_API}/v1beta1/namespaces/{namespace}/{quote(self._metrics[resource], '')}"
        body = await self._client.request("GET", path, attempts=1)
        items, usable = msgspec.json.decode(body, type=Page).items or (), False
        for raw in items:
            try:
                item = _decode(raw)
                amount = usage_amount(resource, str(item.value))
            except (msgspec.DecodeError, ValueError) as error:
                log.debug("Skipping an unreadable external metric", cause=error)
                continue
            labels = item.metric_labels
            pod = next((labels[key] for key in self._pod_labels if key in labels), "")
            container = next((labels[key] for key in self._container_labels if key in labels), "")
            usable = usable or bool(pod and container)
            # An adapter may ignore the namespace in the path.
            if pod and container and labels.get("namespace", namespace) == namespace:
                key = namespace, pod, container
                old = readings.get(key, Reading(*key, item.timestamp.timestamp(), MISSING, MISSING))
                readings[key] = (
                    replace(old, cpu_millis=amount)
                    if resource == CPU
                    else replace(old, memory_bytes=amount)
                )
        if items and not usable:
            wanted = f"{self._pod_labels[0]} and {self._container_labels[0]}"
            raise SourceError(f"no item has a value with the labels {wanted}")
