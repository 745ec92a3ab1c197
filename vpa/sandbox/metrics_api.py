"""metrics.k8s.io and external.metrics.k8s.io, as the API server's aggregation layer expects."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path

from aiohttp import web

from vpa.kube.reflector import Cache
from vpa.model.selector import Selector, parse_selector
from vpa.model.times import format_instant
from vpa.sandbox.loopback import HOST
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.pod_runner import Pod
from vpa.sandbox.usage import Usage

RESOURCE_API = "metrics.k8s.io/v1beta1"
EXTERNAL_API = "external.metrics.k8s.io/v1beta1"

_WINDOW_SECONDS = 30
_SERVICE = {"namespace": "kube-system", "name": "sandbox-metrics"}


def registration(port: int) -> list[Manifest]:
    """The objects that make the API server pass both groups on to the given local port."""
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _SERVICE,
        "spec": {"type": "ExternalName", "externalName": HOST},
    }
    return [service, *(_api_service(api, port) for api in (RESOURCE_API, EXTERNAL_API))]


def _api_service(api: str, port: int) -> Manifest:
    group, version = api.split("/")
    return {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": f"{version}.{group}"},
        "spec": {
            "group": group,
            "version": version,
            "service": {**_SERVICE, "port": port},
            # The API server would look for the Service's name in a certificate for 127.0.0.1.
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        },
    }


class MetricsApi:
    def __init__(self, usage: Usage, pods: Cache[Pod]) -> None:
        self._usage = usage
        self._pods = pods

    @asynccontextmanager
    async def serving(self, port: int, cert_file: Path, key_file: Path) -> AsyncIterator[None]:
        resource, external = f"/apis/{RESOURCE_API}", f"/apis/{EXTERNAL_API}"
        app = web.Application()
        app.router.add_get(resource, _discovery(RESOURCE_API, "pods", "PodMetrics"))
        app.router.add_get(resource + "/pods", self._pod_metrics)
        app.router.add_get(resource + "/namespaces/{namespace}/pods", self._pod_metrics)
        app.router.add_get(external, _discovery(EXTERNAL_API, "cpu", "ExternalMetricValueList"))
        app.router.add_get(external + "/namespaces/{namespace}/{metric}", self._external_metrics)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(cert_file, key_file)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, HOST, port, ssl_context=tls).start()
            yield
        finally:
            await runner.cleanup()

    async def _pod_metrics(self, request: web.Request) -> web.Response:
        self._usage.requests["resource"] += 1
        if failure := await self._play_fault(request):
            return failure
        selects = _selector(request).matches
        pods = (p for p in self._pods_for(request) if selects(p["metadata"].get("labels", {})))
        items = [
            {
                "metadata": {
                    "namespace": sample.pod_metadata["namespace"],
                    "name": sample.pod_metadata["name"],
                    "labels": sample.pod_metadata.get("labels", {}),
                },
                "timestamp": format_instant(sample.at),
                "window": f"{_WINDOW_SECONDS}s",
                "containers": [
                    {"name": name, "usage": usage} for name, usage in sample.containers.items()
                ],
            }
            for sample in self._usage.sample(pods)
        ]
        return _list(RESOURCE_API, "PodMetricsList", items)

    async def _external_metrics(self, request: web.Request) -> web.Response:
        """Serve CPU for any metric with "cpu" in its name, and memory for any with "mem"."""
        self._usage.requests["external"] += 1
        if failure := await self._play_fault(request):
            return failure
        metric = request.match_info["metric"]
        resource = "cpu" if "cpu" in metric else "memory" if "mem" in metric else None
        if resource is None:
            return _failure(HTTPStatus.NOT_FOUND, f"there is no metric {metric}")
        selects = _selector(request).matches
        items = []
        for sample in self._usage.sample(self._pods_for(request)):
            for container, usage in sample.containers.items():
                labels = {"pod": sample.pod_metadata["name"], "container": container}
                if resource in usage and selects(sample.pod_metadata.get("labels", {}) | labels):
                    items.append(
                        {
                            "metricName": metric,
                            "metricLabels": labels,
                            "timestamp": format_instant(sample.at),
                            "window": _WINDOW_SECONDS,
                            "value": usage[resource],
                        }
                    )
        return _list(EXTERNAL_API, "ExternalMetricValueList", items)

    def _pods_for(self, request: web.Request) -> Iterator[Manifest]:
        """One at a time, since thousands of them decoded would take gigabytes."""
        namespace = request.match_info.get("namespace")
        return (
            pod.manifest() for pod in (self._pods.where(namespace) if namespace else self._pods)
        )

    async def _play_fault(self, request: web.Request) -> web.Response | None:
        fault = self._usage.fault(request.match_info.get("namespace", ""))
        if fault == "hang":
            return await asyncio.Future[web.Response]()  # Cancelled when the client gives up.
        return None if fault is None else _failure(fault, "the sandbox was told to fail")


def _selector(request: web.Request) -> Selector:
    try:
        return parse_selector(request.query.get("labelSelector", ""))
    except ValueError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def _discovery(api: str, name: str, kind: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    resource = {"name": name, "kind": kind, "namespaced": True, "verbs": ["list"]}
    body = {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api}

    async def answer(_: web.Request) -> web.Response:
        return web.json_response({**body, "resources": [resource]})

    return answer


def _list(api: str, kind: str, items: list[Manifest]) -> web.Response:
    return web.json_response({"apiVersion": api, "kind": kind, "metadata": {}, "items": items})


def _failure(status: int, message: str) -> web.Response:
    body = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
    return web.json_response({**body, "code": status, "message": message}, status=status)
