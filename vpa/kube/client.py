"""HTTP to the API server: bytes both ways, throttled, and never without a deadline."""

import asyncio
import io
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from enum import StrEnum
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from vpa import __version__
from vpa.kube.credentials import Credentials
from vpa.kube.exec_plugin import Plugins
from vpa.kube.permission import ForbiddenRetries
from vpa.runtime.clock import Clock
from vpa.runtime.proxies import Proxy
from vpa.runtime.rate import RateLimit

_JSON = "application/json"
Params = Mapping[str, str] | None

DEADLINE_SECONDS = 30.0
# From one pass to the next, which spares the handshakes, and less than the API server's 90 s.
_KEEP_ALIVE_SECONDS = 75.0
# Throttled requests go out in batches, which take less CPU than the same requests one by one.
_TICK_SECONDS = 0.125
_ATTEMPTS = 3
_LONGEST_RETRY_AFTER_SECONDS = 10
_DENIED = re.compile(r' cannot (\w+ (?:resource|path) "[^"]*")')


class Patch(StrEnum):
    """The kinds of patch, by their content types."""

    JSON = "application/json-patch+json"
    MERGE = "application/merge-patch+json"
    STRATEGIC = "application/strategic-merge-patch+json"
    APPLY = "application/apply-patch+yaml"


class Cause(msgspec.Struct):
    """One of the reasons that a failure's `Status` lists."""

    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[Cause] = []


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class ApiError(Exception):
    """A request failed. `status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, status: int, message: str, causes: tuple[Cause, ...] = ()) -> None:
        super().__init__(f"HTTP {status}: {message}" if status else message)
        self.status = status
        self.message = message
        self.causes = causes

    @classmethod
    def from_body(cls, body: bytes, status: int = 0) -> "ApiError":
        try:
            found = msgspec.json.decode(body, type=_Status)
        except msgspec.DecodeError:
            return cls(status, body[:200].decode(errors="replace").strip())
        return cls(status or found.code, found.message, tuple(found.details.causes))

    @property
    def transient(self) -> bool:
        """Whether the same request may well succeed later."""
        return self.status in (0, 401, 408, 409, 429) or self.status >= 500

    @property
    def denied(self) -> str:
        """The permission that is lacking. Admission says 403 too, but about the object."""
        found = self.status == HTTPStatus.FORBIDDEN and _DENIED.search(self.message)
        return found[1] if found else ""


class Client:
    """Requests to the API server, with its credentials, a rate limit and retries."""

    # Asked at the last moment before each write. A leader that was paused, or whose write waited
    # for the rate limit, may have been replaced since it decided on the write.
    may_write: Callable[[], bool] | None = None
    # Told whenever the API server gives no answer, is overloaded or fails.
    on_outage: Callable[[], None] | None = None
    # Without it a denial is believed at once, as suits a command that someone waits for.
    forbidden_retries: ForbiddenRetries | None = None

    def __init__(
        self,
        session: aiohttp.ClientSession,
        credentials: Credentials,
        limit: RateLimit,
        clock: Clock,
    ) -> None:
        self._session = session
        self._credentials = credentials
        self._limit = limit
        self._clock = clock

    @property
    def server(self) -> str:
        """The API server's host and port. Its URL may hold a password."""
        return urlsplit(self._credentials.endpoint.url).netloc.rpartition("@")[2]

    @property
    def default_namespace(self) -> str:
        return self._credentials.namespace

    @property
    def read_only(self) -> bool:
        return self.may_write is not None and not self.may_write()

    def unthrottled(self) -> "Client":
        """The same connections for a Lease: without the rate limit, and without `may_write`."""
        twin = Client(self._session, self._credentials, RateLimit(0, 0, self._clock), self._clock)
        twin.on_outage, twin.forbidden_retries = self.on_outage, self.forbidden_retries
        return twin

    async def get(
        self, path: str, params: Params = None, *, timeout: float = DEADLINE_SECONDS
    ) -> bytes:
        return await self.request("GET", path, params=params, timeout=timeout)

    async def create(self, path: str, body: object, params: Params = None) -> bytes:
        return await self.request("POST", path, body=body, params=params)

    async def replace(self, path: str, body: object) -> bytes:
        return await self.request("PUT", path, body=body)

    async def patch(self, path: str, body: object, how: Patch, params: Params = None) -> bytes:
        return await self.request("PATCH", path, body=body, content_type=how, params=params)

    async def delete(self, path: str, body: object = None) -> bytes:
        return await self.request("DELETE", path, body=body)

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        content_type: str = _JSON,
        params: Params = None,
        timeout: float = DEADLINE_SECONDS,
        attempts: int = _ATTEMPTS,
        consume: Callable[[bytearray], None] | None = None,
    ) -> bytes:
        """Send one request, and again after a Retry-After, a rotated token or a new denial.

        `consume` may take parts out of a successful answer while it arrives. The rest is returned.
        """
        data = None if body is None else msgspec.json.encode(body)
        denied = ""
        while True:
            attempts -= 1
            async with self._open(method, path, params, data, content_type, timeout) as response:
                if consume and _succeeded(response):
                    answer = await _unconsumed(response.content, consume)
                else:
                    answer = await _body(response.content)
            if _succeeded(response):
                if denied and self.forbidden_retries:
                    self.forbidden_retries.forget(denied)
                return answer
            error = await self._failure(answer, response.status)
            retry_after, denied = response.headers.get("Retry-After", ""), error.denied or denied
            if attempts <= 0:
                raise error
            if retry_after.isdecimal():
                await self._clock.sleep(min(int(retry_after), _LONGEST_RETRY_AFTER_SECONDS))
            elif (
                error.denied
                and self.forbidden_retries
                and self.forbidden_retries.worth_retrying(denied)
            ):
                await self._clock.sleep(ForbiddenRetries.seconds / (_ATTEMPTS - 1))
            elif response.status != HTTPStatus.UNAUTHORIZED:
                raise error

    @asynccontextmanager
    async def stream(
        self, path: str, params: Params, *, timeout: float
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Open a response and give its whole lines as they arrive."""
        async with self._open("GET", path, params, None, _JSON, timeout) as response:
            if not _succeeded(response):
                raise await self._failure(await response.read(), response.status)
            yield _lines(response.content)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: Params,
        data: bytes | None,
        content_type: str,
        timeout: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        await self._limit.acquire()
        headers = [("Content-Type", content_type)]
        if authorization := await self._credentials.authorization():
            headers.append(("Authorization", authorization))
        if method != "GET" and self.read_only:
            raise ApiError(0, f"{method} {path} was not sent: this process is not the leader")
        endpoint = self._credentials.endpoint
        try:
            async with self._session.request(
                method,
                endpoint.url + path,
                params=params,
                data=data,
                headers=[*headers, *endpoint.impersonation],
                ssl=endpoint.tls,
                server_hostname=endpoint.server_name,
                timeout=aiohttp.ClientTimeout(total=timeout),
                allow_redirects=False,
            ) as response:
                self._read_date(path, response)
                if response.status == HTTPStatus.TOO_MANY_REQUESTS or response.status >= 500:
                    self._note_outage()
                yield response
        except TimeoutError:
            self._note_outage()
            raise ApiError(0, f"no answer to {method} {path} within {timeout:g}s") from None
        except aiohttp.ClientResponseError as error:  # Its text may hold the proxy's password.
            self._note_outage()
            via = f" through the proxy {endpoint.proxy}" if endpoint.proxy else ""
            cause = f"{error.status} {error.message}"
            raise ApiError(0, f"{method} {path} failed{via}: {cause}") from None
        except (aiohttp.ClientError, OSError) as error:
            self._note_outage()
            # aiohttp names the TLS context by its address, which makes each cause look new.
            cause = re.sub(r" ssl:<.*?>", "", str(error))
            raise ApiError(0, f"{method} {path} failed: {cause}") from None

    async def _failure(self, body: bytes, status: int) -> ApiError:
        # Only once the body is read: a plugin's prompt may outlast the request's deadline.
        if status == HTTPStatus.UNAUTHORIZED:
            await self._credentials.reload()
        return ApiError.from_body(body, status)

    def _note_outage(self) -> None:
        if self.on_outage:
            self.on_outage()

    def _read_date(self, path: str, response: aiohttp.ClientResponse) -> None:
        # The metrics APIs answer from some node, by that node's clock.
        if "metrics.k8s.io/" not in path:
            with suppress(ValueError, OverflowError):
                self._clock.compare(_instant(response.headers.get("Date", "")))


@lru_cache(maxsize=1)  # All answers of one second have the same.
def _instant(date: str) -> float:
    return parsedate_to_datetime(date).timestamp()


def _succeeded(response: aiohttp.ClientResponse) -> bool:
    # Not aiohttp's `ok`, by which a proxy's redirect to its login page would be a write done.
    return response.status < HTTPStatus.MULTIPLE_CHOICES


async def _body(content: aiohttp.StreamReader) -> bytes:
    # aiohttp's own `read` holds a body twice, and a page of a list has megabytes.
    body = io.BytesIO()
    async for chunk in content.iter_any():
        body.write(chunk)
    return body.getvalue()


async def _unconsumed(content: aiohttp.StreamReader, consume: Callable[[bytearray], None]) -> bytes:
    body = bytearray()
    async for chunk in content.iter_any():
        body += chunk
        consume(body)
        await asyncio.sleep(0)  # A chunk that is there already comes without a turn for others.
    return bytes(body)


async def _lines(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    # aiohttp's own line reader refuses lines as long as a large object. A line that was cut off
    # is dropped; the next watch sends it again.
    rest = b""
    async for chunk in content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, lines):
            yield line


@asynccontextmanager
async def connect(
    kubeconfig: str | Sequence[str],
    *,
    agent: str,
    qps: float,
    burst: float,
    context: str | None = None,
    clock: Clock | None = None,
    plugins: Plugins | None = None,
) -> AsyncIterator[Client]:
    clock = clock or Clock()
    credentials = Credentials(kubeconfig, context, clock, plugins)
    await credentials.load()
    headers = {"User-Agent": f"{agent}/{__version__} (snug)", "Accept": _JSON}
    async with _session(headers, credentials.endpoint.proxy) as session:
        yield Client(session, credentials, RateLimit(qps, burst, clock, tick=_TICK_SECONDS), clock)


def _session(headers: Mapping[str, str], proxy: Proxy | None) -> aiohttp.ClientSession:
    # Callers bound their own requests. With a full pool, the Lease would queue behind them.
    pool: dict[str, Any] = {"limit": 0, "keepalive_timeout": _KEEP_ALIVE_SECONDS}
    if proxy and proxy.socks:
        from vpa.kube.socks import SocksConnector  # Only now, since few will ever need it.

        return aiohttp.ClientSession(headers=headers, connector=SocksConnector(proxy, **pool))
    connector, url = aiohttp.TCPConnector(**pool), proxy.url_with_login() if proxy else None
    return aiohttp.ClientSession(headers=headers, connector=connector, proxy=url)
