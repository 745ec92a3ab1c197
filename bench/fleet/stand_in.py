"""A scripted cluster, for sizes and spans of time that a real control plane would not fit into.

This is its API server and its metrics-server. It validates nothing.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from http import HTTPStatus
from typing import Any

import msgspec
import numpy as np

from bench.fleet import objects
from bench.fleet.controllers import WORKLOADS, Controllers
from bench.fleet.store import Store, json_patched, merged, route
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.kube.reflector import Key
from vpa.model.selector import parse_selector
from vpa.model.times import format_instant
from vpa.sandbox.manifests import Manifest

DISCOVERY = {
    "/apis": {"groups": [{"name": STATE.group}]},
    "/api/v1": {"resources": [{"name": "pods/resize"}]},
    "/version": {"minor": "34"},
}
_PODS_A_CHUNK = 1000
_SCRAPE_SECONDS = 15
_POD_METRICS = (
    '{"metadata":{"name":"%s","namespace":"%s","creationTimestamp":"%s","labels":%s},'
    '"timestamp":"%s","window":"15.2s","containers":['
    '{"name":"app","usage":{"cpu":"%dn","memory":"%dKi"}},'
    '{"name":"proxy","usage":{"cpu":"%dn","memory":"%dKi"}}]}'
)


class StandIn(Store):
    def __init__(self, nodes: int, now: Callable[[], float]) -> None:
        super().__init__()
        self.controllers = Controllers(self, nodes, now)
        self.step = self.controllers.step
        # How many of `eviction` and `resize` it has granted.
        self.done: Counter[str] = Counter()
        self._now = now
        # By record and manager, the part of the status that was last applied.
        self._applied: dict[Key, dict[str, Manifest]] = defaultdict(dict)

    def write(self, method: str, path: str, body: Any, query: Mapping[str, str]) -> bytes:
        """Raises ApiError."""
        plural, key, subresource = route(path)
        if plural == "events":
            return b"{}"
        if subresource == "eviction":
            return self._evict(key, dry_run=bool(body["deleteOptions"].get("dryRun")))
        if method == "DELETE":
            return self._delete(plural, key)
        if isinstance(body, list):
            answer = self.put(plural, json_patched(self.read(plural, key), body))
            if subresource == "resize":
                self.done[subresource] += 1
                self.controllers.resized(key)
            return answer
        key = key[0], key[1] or body["metadata"]["name"]
        manager, exists = query.get("fieldManager"), key in self.stored[plural]
        if method == "POST" and exists:
            raise ApiError(HTTPStatus.CONFLICT, f"{path} already has {key[1]}")
        if exists or not (method == "POST" or manager):
            old = self.read(plural, key)
            if body.get("metadata", {}).get("resourceVersion") not in (
                None,
                old["metadata"]["resourceVersion"],
            ):
                raise ApiError(HTTPStatus.CONFLICT, f"{path} has been modified")
        else:
            stamps = {"uid": str(uuid.uuid4()), "creationTimestamp": format_instant(self._now())}
            old = {"metadata": {"namespace": key[0], "generation": 0, **stamps}}
        thing = merged(old, body)
        if plural != "pods" and thing.get("spec") != old.get("spec"):
            thing["metadata"]["generation"] += 1
        if plural == STATE.plural and manager:
            self._applied[key][manager] = body.get("status", {})
            thing["status"] = reduce(merged, self._applied[key].values(), {})
        if plural in WORKLOADS:
            self.controllers.follow(plural, key)
            thing = objects.managed(thing)
        return self.put(plural, thing)

    def pod_metrics(self, namespace: str, query: Mapping[str, str]) -> Iterator[bytes]:
        """In pieces. Like metrics-server it repeats each pod's labels, and ignores `limit`."""
        pods = [each for each in self.controllers.pods.items() if namespace in ("", each[0][0])]
        if text := query.get("labelSelector"):
            selector = parse_selector(text)
            pods = [each for each in pods if selector.matches(msgspec.json.decode(each[1].labels))]
        now = self._now() // _SCRAPE_SECONDS * _SCRAPE_SECONDS
        at = format_instant(now)
        yield b'{"kind":"PodMetricsList","apiVersion":"metrics.k8s.io/v1beta1","items":['
        for start in range(0, len(pods), _PODS_A_CHUNK):
            chunk = pods[start : start + _PODS_A_CHUNK]
            numbers = np.array([objects.number_of(name) for (_, name), _ in chunk])
            serials = np.array([pod.serial for _, pod in chunk])
            columns = [
                (amounts * unit).astype(int).tolist()
                for name in objects.CONTAINERS
                for amounts, unit in zip(
                    objects.usage(numbers, serials, name, now), (1e6, 2**-10), strict=True
                )
            ]
            items = (
                _POD_METRICS % (key[1], key[0], at, pod.labels, at, *amounts)
                for (key, pod), *amounts in zip(chunk, *columns, strict=True)
            )
            yield (("," if start else "") + ",".join(items)).encode()
        yield b"]}"

    def _evict(self, key: Key, *, dry_run: bool) -> bytes:
        self.get("pods", key)
        workload = self.controllers.pods[key].workload
        if workload in self.stored["poddisruptionbudgets"] and self.controllers.lacks_a_pod(
            workload
        ):
            raise ApiError(HTTPStatus.TOO_MANY_REQUESTS, "its PodDisruptionBudget allows no more")
        if not dry_run:
            self.done["eviction"] += 1
            self.controllers.remove(key)
        return b"{}"

    def _delete(self, plural: str, key: Key) -> bytes:
        if plural == "pods":
            self.controllers.remove(key)
        else:
            self.delete(plural, key)
        if plural in WORKLOADS:
            self.controllers.follow(plural, key)
        elif plural == STATE.plural:
            self._applied.pop(key, None)
        return b"{}"
