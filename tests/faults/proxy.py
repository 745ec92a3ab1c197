"""A loopback proxy between one program and the API server, where faults are put in.

A fault is given a pattern, which is searched for in `METHOD /path?query`.
"""

import asyncio
import re
from collections import namedtuple
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from vpa.sandbox.loopback import HOST

Answered = namedtuple("Answered", "line token status")

DENIAL = 'User "anyone" cannot do resource "anything"'
_TO_SERVER = ("Authorization", "Content-Type", "Accept", "User-Agent")
_TO_PROGRAM = ("Content-Type", "Retry-After", "Date")


@dataclass
class Fault:
    pattern: str
    # The requests that it has struck.
    hits: list = field(default_factory=list)
    over: asyncio.Event = field(default_factory=asyncio.Event)
    refusal: tuple | None = None

    def strikes(self, line):
        if found := re.search(self.pattern, line):
            self.hits.append(line)
        return bool(found)


class Proxy:
    def __init__(self, url, tls):
        self.answered = []
        self._url, self._tls = url, tls
        self._faults = {"refuse": [], "hold": [], "freeze": [], "lose": []}
        self._watches = {}

    @asynccontextmanager
    async def serving(self):
        self._loop = asyncio.get_running_loop()
        server = web.Server(self._handle, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=0), timeout=aiohttp.ClientTimeout()
        ) as self._session:
            try:
                await web.TCPSite(runner, HOST, 0).start()
                self.port = runner.addresses[0][1]
                yield self
            finally:
                await runner.cleanup()

    @contextmanager
    def refusing(self, pattern, status, headers=None):
        """Open watches that match are cut, so that they are refused too."""
        with self._during("refuse", Fault(pattern, refusal=(status, headers))) as fault:
            self._cut(pattern)
            yield fault

    def holding(self, pattern):
        """Requests reach the API server only when the block has ended."""
        return self._during("hold", Fault(pattern))

    def losing_answers(self, pattern):
        """The API server carries a request out, and the connection breaks."""
        return self._during("lose", Fault(pattern))

    @contextmanager
    def freezing(self, plural):
        """The watch stays open, and all its news is lost. At the end its connection breaks."""
        pattern = rf"/{plural}\?.*watch=true"
        with self._during("freeze", Fault(pattern)) as fault:
            try:
                yield fault
            finally:
                self._cut(pattern)

    def watching(self):
        return {line.partition("?")[0] for line in list(self._watches.values())}

    @contextmanager
    def _during(self, kind, fault):
        self._faults[kind] = [*self._faults[kind], fault]
        try:
            yield fault
        finally:
            self._faults[kind] = [each for each in self._faults[kind] if each is not fault]
            self._loop.call_soon_threadsafe(fault.over.set)

    def _cut(self, pattern):
        async def cut():
            for transport, line in list(self._watches.items()):
                if re.search(pattern, line):
                    del self._watches[transport]
                    transport.abort()

        asyncio.run_coroutine_threadsafe(cut(), self._loop).result()

    def _striking(self, kind, line):
        return next((each for each in self._faults[kind] if each.strikes(line)), None)

    async def _handle(self, request):
        line, body = f"{request.method} {request.path_qs}", await request.read()
        if fault := self._striking("refuse", line):
            status, headers = fault.refusal
            message = DENIAL if status == 403 else "refused by the proxy"
            refusal = {"kind": "Status", "code": status, "message": message}
            return web.json_response(refusal, status=status, headers=headers)
        if fault := self._striking("hold", line):
            await fault.over.wait()
        with suppress(aiohttp.ClientError, ConnectionError):
            if (response := await self._forward(request, line, body)) is not None:
                return response
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _forward(self, request, line, body):
        sent = {name: request.headers[name] for name in _TO_SERVER if name in request.headers}
        async with self._session.request(
            request.method, self._url + request.raw_path, data=body or None, headers=sent
        ) as answer:
            token = sent["Authorization"].removeprefix("Bearer ")
            self.answered.append(Answered(line, token, answer.status))
            if self._striking("lose", line):
                return None
            headers = {name: answer.headers[name] for name in _TO_PROGRAM if name in answer.headers}
            if "watch=true" not in line or not answer.ok:
                return web.Response(body=await answer.read(), status=answer.status, headers=headers)
            response, transport = web.StreamResponse(headers=headers), request.transport
            await response.prepare(request)
            self._watches[transport] = line
            try:
                async for chunk in answer.content.iter_any():
                    if self._striking("freeze", line):
                        await asyncio.Event().wait()
                    await response.write(chunk)
            finally:
                self._watches.pop(transport, None)
            return response
