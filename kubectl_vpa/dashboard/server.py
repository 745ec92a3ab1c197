"""HTTP, in a thread of its own: a read keeps the main thread busy for seconds on end."""

import asyncio
import gzip
import ipaddress
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from kubectl_vpa.dashboard import pages
from kubectl_vpa.dashboard.pages import Age, Prepared
from kubectl_vpa.dashboard.refresh import Refresher
from kubectl_vpa.dashboard.workload import DEFAULT_PERIOD, PERIODS
from vpa.runtime.serving import DRAIN_SECONDS, binding

# The rest of the policy is in each page, as it is in the report's file.
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # A stored page would state the age that it had when it was stored.
    "Cache-Control": "no-store",
}
_RETRY_SECONDS = "2"


@dataclass(slots=True)
class Listener:
    url: str = ""
    # Taken to be so until the sockets are bound, since that is the stricter.
    loopback: bool = True


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def names_loopback(header: str) -> bool:
    """With any port, since `kubectl port-forward` and ssh choose their own."""
    try:
        return is_loopback(urlsplit(f"//{header}").hostname or "")
    except ValueError:
        return False


class _Site:
    def __init__(self, refresher: Refresher, listener: Listener) -> None:
        self._refresher = refresher
        self._listener = listener

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/", self._index)
        app.router.add_get("/workloads/{namespace}/{kind:[^/]+}/{name:[^/]+}", self._workload)
        app.router.add_get("/report.json", self._json)
        app.router.add_get("/health-check", self._alive)
        app.router.add_get("/ready", self._ready)
        app.router.add_get("/{rest:.*}", self._missing)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any site can point a name of its own at 127.0.0.1, and would then be let in by a browser.
        if self._listener.loopback and not names_loopback(request.headers.get(hdrs.HOST, "")):
            raise web.HTTPForbidden(text="This dashboard answers to localhost only. See --address.")
        return await handler(request)

    def _current(self) -> tuple[Prepared, Age]:
        state = self._refresher.state
        if state.prepared is None:
            raise web.HTTPServiceUnavailable(
                text=pages.waiting_page(state.failure).decode(),
                content_type="text/html",
                headers={"Refresh": _RETRY_SECONDS, hdrs.RETRY_AFTER: _RETRY_SECONDS},
            )
        return state.prepared, state.age(now=self._refresher.clock.host_time())

    async def _index(self, request: web.Request) -> web.Response:
        prepared, age = self._current()
        if _takes_gzip(request):
            return _answer(prepared.index.gzipped(pages.freshness(age)), gzipped=True)
        return _answer(prepared.index.plain(pages.freshness(age)))

    async def _workload(self, request: web.Request) -> web.Response:
        (prepared, age), given = self._current(), request.match_info
        address = given["namespace"], given["kind"].lower(), given["name"]
        if (details := prepared.snapshot.workloads.get(address)) is None:
            return _answer(pages.missing_page(prepared, address, age, root=_root(request)), 404)
        if (period := request.query.get("period", DEFAULT_PERIOD)) not in PERIODS:
            raise web.HTTPBadRequest(text=f"The period must be one of {', '.join(PERIODS)}.")
        return _answer(pages.workload_page(prepared, details, age, period))

    async def _json(self, request: web.Request) -> web.Response:
        (prepared, age), gzipped = self._current(), _takes_gzip(request)
        body = prepared.gzipped_json if gzipped else gzip.decompress(prepared.gzipped_json)
        answer = _answer(body, gzipped=gzipped)
        answer.content_type, answer.headers[hdrs.AGE] = "application/json", str(int(age.seconds))
        return answer

    async def _missing(self, request: web.Request) -> web.Response:
        prepared, age = self._current()
        return _answer(pages.missing_page(prepared, None, age, root=_root(request)), 404)

    async def _alive(self, _: web.Request) -> web.Response:
        return web.Response(text="OK")

    async def _ready(self, _: web.Request) -> web.Response:
        """Old data is ready too: its page is where the cause is told."""
        if self._refresher.state.prepared is None:
            return web.Response(status=503, text="the first read has not finished")
        return web.Response(text="OK")


def _root(request: web.Request) -> str:
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def _takes_gzip(request: web.Request) -> bool:
    return "gzip" in request.headers.get(hdrs.ACCEPT_ENCODING, "").replace(" ", "").split(",")


def _answer(body: bytes, status: int = 200, *, gzipped: bool = False) -> web.Response:
    headers = {"Content-Encoding": "gzip"} if gzipped else {}
    return web.Response(
        body=body, status=status, headers=headers, content_type="text/html", charset="utf-8"
    )


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@contextmanager
def serving(refresher: Refresher, host: str, port: int) -> Iterator[Listener]:
    """Serve within the block, and let open requests finish on the way out."""
    listener, loop = Listener(), asyncio.new_event_loop()
    app = _Site(refresher, listener).application()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=DRAIN_SECONDS)

    async def start() -> None:
        await runner.setup()
        with binding(host, port, flag="--address"):
            await web.TCPSite(runner, host or None, port).start()
        bound, number = min(runner.addresses)[:2]
        listener.loopback = all(is_loopback(each[0]) for each in runner.addresses)
        listener.url = (
            f"http://[{bound}]:{number}/" if ":" in bound else f"http://{bound}:{number}/"
        )

    thread = threading.Thread(target=loop.run_forever, name="server", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield listener
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
