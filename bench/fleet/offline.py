"""A program joined to a StandIn within one process, on a clock that is moved by hand."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from admission.review import Review, Reviewer
from bench.fleet.stand_in import DISCOVERY, StandIn
from bench.fleet.store import route
from vpa.kube.client import Client, Params
from vpa.kube.cluster import Cluster, Scope
from vpa.program import Context
from vpa.runtime.clock import Clock
from vpa.runtime.health import Health
from vpa.runtime.metrics import new_registry

P = TypeVar("P")


class MovedClock(Clock):
    at = 1_800_000_000.0

    def now(self) -> float:
        return self.at

    def monotonic(self) -> float:
        return self.at


class DirectClient(Client):
    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in = stand_in

    def unthrottled(self) -> Client:
        return self

    async def request(
        self, method: str, path: str, *, body: object = None, params: Params = None, **_: Any
    ) -> bytes:
        plural, key, _subresource = route(path)
        if method != "GET":
            sent = msgspec.json.decode(msgspec.json.encode(body))
            return self._stand_in.write(method, path, sent, params or {})
        if path in DISCOVERY:
            return msgspec.json.encode(DISCOVERY[path])
        if "metrics.k8s.io" in path:
            return b"".join(self._stand_in.pod_metrics(key[0], params or {}))
        if key[1]:
            return self._stand_in.get(plural, key)
        return b'{"items":[%b]}' % b",".join(self._stand_in.listed(plural, key[0], params or {}))


def as_webhook(reviewer: Reviewer) -> Callable[[bytes], Awaitable[bytes]]:
    async def answer(review: bytes) -> bytes:
        request = msgspec.json.decode(review, type=Review).request
        return (await reviewer.answer(request)).encode(request.uid)

    return answer


async def join(stand_in: StandIn, clock: Clock, build: Callable[[Context], P]) -> P:
    """Build a program, fill its caches, and have them follow every change from now on."""
    cluster = Cluster(DirectClient(stand_in), Scope(), clock)
    program = build(Context(cluster, Health(clock), new_registry(), asyncio.TaskGroup()))
    for cache in cluster.caches:
        await cache.fill()

    def follow(plural: str, event: str, thing: bytes) -> None:
        for cache in cluster.caches:
            if cache.kind.plural == plural:
                key = cache.put(msgspec.Raw(thing))
                if event == "DELETED":
                    cache.remove(key)

    stand_in.listeners.append(follow)
    return program
