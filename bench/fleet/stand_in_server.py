"""Serves a StandIn over TLS, with paged lists and watches. A process of its own runs this.

Its arguments are the port, the number of nodes, and the files of the certificate, its key, its CA
and, if any, a moved clock. On such a clock the cluster takes a step only when it is told to.
"""

import asyncio
import itertools
import ssl
import sys
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import suppress
from email.utils import formatdate
from pathlib import Path

import aiohttp
import msgspec
import uvloop
from aiohttp import web

from bench.fleet.launcher import MovedTime
from bench.fleet.stand_in import DISCOVERY, StandIn
from bench.fleet.store import route
from vpa.kube.client import ApiError
from vpa.sandbox.loopback import HOST

_REMEMBERED_EVENTS = 20_000
_GONE = b'{"type":"ERROR","object":{"code":410,"message":"too old resource version"}}\n'
_STEP_SECONDS = 1


class Server:
    def __init__(self, nodes: int, ca_file: str, moved: MovedTime | None) -> None:
        self._moved, self._now = moved, (moved or time).time
        self._trust = ssl.create_default_context(cafile=ca_file)
        self._stepping = asyncio.Lock()
        self._cluster = StandIn(nodes, self._now)
        self._cluster.listeners.append(self._announce)
        self._events: dict[str, deque[tuple[int, bytes]]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_EVENTS)
        )
        self._watches: dict[str, list[asyncio.Queue[bytes]]] = defaultdict(list)
        self._lists: dict[str, tuple[int, list[bytes]]] = {}
        self._tokens = itertools.count()
        self._requests: Counter[str] = Counter()
        self._renewed_at: dict[str, float] = {}
        self._longest_gaps: dict[str, float] = defaultdict(float)

    def app(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/bench/counts", self._counts)
        app.router.add_post("/bench/expire", self._expire)
        app.router.add_post("/bench/step", self._step)
        app.router.add_post("/bench/hang-up", self._hang_up)
        app.router.add_post("/bench/webhook", self._set_webhook)
        app.router.add_route("*", "/{path:.*}", self._handle)
        app.on_response_prepare.append(self._date)
        app.cleanup_ctx.append(self._running)
        return app

    async def _running(self, _: web.Application) -> AsyncIterator[None]:
        async def keep_stepping() -> None:
            while not self._moved:
                await self._step()
                await asyncio.sleep(_STEP_SECONDS)

        async with aiohttp.ClientSession() as self._session, asyncio.TaskGroup() as tasks:
            stepping = tasks.create_task(keep_stepping())
            yield
            stepping.cancel()

    async def _date(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers["Date"] = formatdate(self._now(), usegmt=True)

    async def _step(self, _: web.Request | None = None) -> web.Response:
        async with self._stepping:
            await self._cluster.step()
        return web.json_response({})

    async def _set_webhook(self, request: web.Request) -> web.Response:
        """The body is its port, or 0 for none."""
        port = int(await request.text())

        async def call(review: bytes) -> bytes:
            url, headers = f"https://{HOST}:{port}/", {"Content-Type": "application/json"}
            async with self._session.post(
                url, data=review, headers=headers, ssl=self._trust
            ) as sent:
                return await sent.read()

        async with self._stepping:
            self._cluster.controllers.webhook = call if port else None
        return web.json_response({})

    async def _counts(self, _: web.Request) -> web.Response:
        gaps, self._longest_gaps = self._longest_gaps, defaultdict(float)
        counts = self._requests + self._cluster.done
        return web.json_response({"requests": counts, "leaseGaps": gaps})

    async def _hang_up(self, _: web.Request) -> web.Response:
        """End every watch, as its time-out does about once in a real minute."""
        for watch in itertools.chain(*self._watches.values()):
            watch.put_nowait(b"")
        return web.json_response({})

    async def _expire(self, _: web.Request) -> web.Response:
        """Make every client list every kind again."""
        for watch in itertools.chain(*self._watches.values()):
            watch.put_nowait(_GONE)
        return web.json_response({})

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if request.path in DISCOVERY:
            return web.json_response(DISCOVERY[request.path])
        plural, key, _ = route(request.path)
        self._count(request, plural)
        try:
            if request.method != "GET":
                body = msgspec.json.decode(await request.read() or b"{}")
                answer = self._cluster.write(request.method, request.path, body, request.query)
            elif "metrics.k8s.io" in request.path:
                return await self._usage(request, key[0])
            elif "watch" in request.query:
                return await self._watch(request, plural)
            else:
                answer = self._cluster.get(plural, key) if key[1] else self._page(request)
        except ApiError as error:
            return web.json_response({"message": error.message}, status=error.status)
        return web.Response(body=answer, content_type="application/json")

    def _count(self, request: web.Request, plural: str) -> None:
        program = request.headers["Authorization"].removeprefix("Bearer ")
        if plural != "leases":
            self._requests[f"{program}-{'reads' if request.method == 'GET' else 'writes'}"] += 1
        elif request.method == "PUT":
            now = time.monotonic()
            gap, self._renewed_at[program] = now - self._renewed_at.get(program, now), now
            self._longest_gaps[program] = max(self._longest_gaps[program], gap)

    def _page(self, request: web.Request) -> bytes:
        plural, (namespace, _), _ = route(request.path)
        version, items = self._lists.pop(request.query.get("continue", ""), None) or (
            self._cluster.version,
            self._cluster.listed(plural, namespace, request.query),
        )
        limit, meta = int(request.query.get("limit", len(items))), {"resourceVersion": str(version)}
        if len(items) > limit:
            meta["continue"] = str(next(self._tokens))
            self._lists[meta["continue"]] = version, items[limit:]
        return b'{"metadata":%b,"items":[%b]}' % (
            msgspec.json.encode(meta),
            b",".join(items[:limit]),
        )

    async def _usage(self, request: web.Request, namespace: str) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for chunk in self._cluster.pod_metrics(namespace, request.query):
            await response.write(chunk)
            await asyncio.sleep(0)
        return response

    async def _watch(self, request: web.Request, plural: str) -> web.StreamResponse:
        since, events = int(request.query["resourceVersion"]), self._events[plural]
        watch: asyncio.Queue[bytes] = asyncio.Queue()
        if len(events) == _REMEMBERED_EVENTS and since < events[0][0] - 1:
            watch.put_nowait(_GONE)
        for line in (line for version, line in events if version > since):
            watch.put_nowait(line)
        self._watches[plural].append(watch)
        response = web.StreamResponse()
        try:
            await response.prepare(request)
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(int(request.query["timeoutSeconds"])):
                    while line := await watch.get():
                        await response.write(line)
        finally:
            self._watches[plural].remove(watch)
        return response

    def _announce(self, plural: str, event: str, thing: bytes) -> None:
        line = b'{"type":"%b","object":%b}\n' % (event.encode(), thing)
        self._events[plural].append((self._cluster.version, line))
        for watch in self._watches[plural]:
            watch.put_nowait(line)


if __name__ == "__main__":
    port, nodes, certificate, key, ca_file, *clock = sys.argv[1:]
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    web.run_app(
        Server(int(nodes), ca_file, MovedTime(Path(*clock)) if clock else None).app(),
        host=HOST,
        port=int(port),
        ssl_context=tls,
        access_log=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
