"""The webhook's connections: how many there may be, how long they last and what they may hold.

aiohttp has no deadline for headers or for an answer that is not read, and no cap on connections.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from ssl import SSLContext
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from vpa.runtime.logs import Logger
from vpa.runtime.serving import DRAIN_SECONDS, binding

log = Logger(__name__)

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

# What any connection may hold of a body or an answer. More has to be reserved.
ORDINARY_BYTES = 128 * 2**10
_MOST_HEADERS = 32


@dataclass(frozen=True, slots=True)
class Limits:
    """Time-outs and bounds for the webhook's connections."""

    handshake_seconds: float = 5.0
    # From a request's first byte until its answer has left.
    request_seconds: float = 10.0
    # Longer than the API server's 90 s, so that we never hang up just as it sends.
    idle_seconds: float = 120.0
    connections: int = 512
    reserved_bytes: int = 32 * 2**20


class Connection(web.RequestHandler):
    """Always under a deadline: one for the request under way, or else one for idling."""

    def __init__(self, server: web.Server, peers: set["Connection"], limits: Limits) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_headers=_MOST_HEADERS,
            read_bufsize=ORDINARY_BYTES // 4,
        )
        self._peers, self._limits = peers, limits
        self._busy, self._since, self._reserved = False, 0.0, 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # aiohttp lets go of its own when it begins to close, which a client can drag out.
        self._socket = cast(asyncio.Transport, transport)
        if len(self._peers) >= self._limits.connections:
            # Turning the newcomer away would let idlers lock the API server out.
            min(self._peers, key=lambda each: each._since).abort()
        self._peers.add(self)
        self.rest()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._peers.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if data:
            self.work()
        super().data_received(data)

    def log_exception(self, *args: Any, **kw: Any) -> None:
        if isinstance(error := kw.get("exc_info"), HttpProcessingError | web.RequestPayloadError):
            # Its text quotes the request, which may hold a token.
            log.debug("Refused malformed HTTP", cause=type(error).__name__)
        else:
            super().log_exception(*args, **kw)

    def work(self) -> None:
        if not self._busy:
            self._busy, self._since = True, time.monotonic()

    def rest(self) -> None:
        self._busy, self._since, self._reserved = False, time.monotonic(), 0

    def reserve(self, size: int) -> bool:
        """Hold this many bytes from now on, if all connections together have room for them."""
        if size > self._reserved:
            others = sum(each._reserved for each in self._peers if each is not self)
            if others + size > self._limits.reserved_bytes:
                return False
        self._reserved = size
        return True

    def is_overdue(self, now: float) -> bool:
        limits = self._limits
        return now - self._since > (limits.request_seconds if self._busy else limits.idle_seconds)

    def abort(self) -> None:
        self._peers.discard(self)
        self._socket.abort()


@asynccontextmanager
async def listening(
    handler: Handler, host: str, port: int, tls: SSLContext, limits: Limits
) -> AsyncIterator[int]:
    """Serve within the block, which gets the port, and let open requests finish on the way out."""
    loop, server = asyncio.get_running_loop(), web.Server(handler, handler_cancellation=True)
    connections: set[Connection] = set()
    with binding(host, port, flag="--port"):
        listener = await loop.create_server(
            lambda: Connection(server, connections, limits),
            host or None,
            port,
            backlog=limits.connections,
            ssl=tls,
            ssl_handshake_timeout=limits.handshake_seconds,
        )

    timer: asyncio.TimerHandle

    def sweep() -> None:
        """One timer for all, since a timer for each request is a cost to each review."""
        nonlocal timer
        timer = loop.call_later(min(limits.request_seconds, limits.idle_seconds) / 10, sweep)
        now = time.monotonic()
        for connection in [each for each in connections if each.is_overdue(now)]:
            connection.abort()

    sweep()
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        listener.close()
        await asyncio.sleep(0)  # Requests that have just come in get to start.
        server.pre_shutdown()
        await server.shutdown(DRAIN_SECONDS)
        timer.cancel()
