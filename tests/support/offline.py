"""A program's context without a network: caches filled by hand, and requests recorded."""

import asyncio
import json
from collections import namedtuple
from datetime import datetime

import msgspec
from msgspec import Raw
from prometheus_client import CollectorRegistry

from vpa.kube.client import ApiError, Client
from vpa.kube.cluster import Cluster, Scope
from vpa.program import Context
from vpa.runtime.clock import Clock
from vpa.runtime.flags import parse_flags
from vpa.runtime.health import Health

Request = namedtuple("Request", "method path body params")


def instant(text):
    return datetime.fromisoformat(text).timestamp()


def raw(thing):
    return Raw(json.dumps(thing).encode())


def flags_from(kind, values=None, *more):
    return parse_flags(kind, [*(f"--{k}={v}" for k, v in (values or {}).items()), *more])


class ManualClock(Clock):
    """Stands still until it is moved. Sleeping moves it."""

    def __init__(self, at=1_800_000_000.0):
        self.at = at

    def now(self):
        return self.at

    def monotonic(self):
        return self.at

    async def sleep(self, seconds):
        self.at += seconds
        await asyncio.sleep(0)


class RecordingClient(Client):
    """Answers by the longest matching entry of `answers`, keyed by method and the path's end.

    An answer is JSON, an ApiError, or a function of the request. Other requests succeed.
    """

    def __init__(self):
        self.requests = []
        self.answers = {}

    def unthrottled(self):
        return self

    async def request(self, method, path, *, body=None, params=None, **_):
        request = Request(method, path, msgspec.json.decode(msgspec.json.encode(body)), params)
        self.requests.append(request)
        keys = [key for key in self.answers if key[0] == method and path.endswith(key[1])]
        answer = self.answers[max(keys, key=lambda key: len(key[1]))] if keys else {}
        if callable(answer):
            answer = answer(request)
        if isinstance(answer, ApiError):
            raise answer
        return json.dumps(answer).encode()

    def sent(self, method, ending=""):
        return [r for r in self.requests if r.method == method and r.path.endswith(ending)]


class Offline:
    def __init__(self, now=1_800_000_000.0, scope=None):
        self.clock = ManualClock(now)
        self.client = RecordingClient()
        self._scope = scope or Scope()
        self.connect()

    def connect(self):
        """What a new process starts with."""
        self.cluster = Cluster(self.client, self._scope, self.clock)
        self.registry = CollectorRegistry()
        self.context = Context(self.cluster, Health(self.clock), self.registry, asyncio.TaskGroup())

    def put(self, *things):
        """As if the watches had delivered these. Call it once the program has made its caches."""
        for cache in self.cluster.caches:
            for thing in things:
                if cache.kind.name == thing["kind"]:
                    cache.put(raw(thing))
            cache.current = True
            cache.synced.set()

    def remove(self, *things):
        for cache in self.cluster.caches:
            for thing in things:
                if cache.kind.name == thing["kind"]:
                    cache.remove(
                        (thing["metadata"].get("namespace", ""), thing["metadata"]["name"])
                    )
