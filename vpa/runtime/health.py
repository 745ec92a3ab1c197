"""Probes and /metrics, on plain HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from vpa.runtime.clock import Clock
from vpa.runtime.serving import DRAIN_SECONDS, binding

_MISSED_PASSES = 5
_LEAST_PATIENCE_SECONDS = 60.0


class Health:
    """What the liveness and readiness probes answer."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._due: float | None = None
        self._patience = 0.0
        self.ready = False

    def expect_pass(self, interval_seconds: float) -> None:
        """Call at each pass. Until the first call, as in a standby, the program is alive."""
        # With a short interval, one request's deadline alone would outlast five passes.
        self._patience = max(_MISSED_PASSES * interval_seconds, _LEAST_PATIENCE_SECONDS)
        self._due = self._clock.monotonic() + self._patience

    def excuse(self) -> None:
        """The API server is failing. A restart would not mend that, and would lose history."""
        if self._due is not None:
            self._due = self._clock.monotonic() + self._patience

    @property
    def alive(self) -> bool:
        return self._due is None or self._clock.monotonic() < self._due


def probe_routes(health: Health, registry: CollectorRegistry) -> web.Application:
    def answer(good: bool, status: int, problem: str) -> web.Response:
        return web.Response(text="OK") if good else web.Response(status=status, text=problem)

    async def alive(_: web.Request) -> web.Response:
        return answer(health.alive, 500, "no pass has finished for five intervals")

    async def ready(_: web.Request) -> web.Response:
        return answer(health.ready, 503, "starting or stopping")

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    app = web.Application()
    app.add_routes(
        [web.get("/health-check", alive), web.get("/ready", ready), web.get("/metrics", metrics)]
    )
    return app


@asynccontextmanager
async def serving_probes(
    health: Health, registry: CollectorRegistry, host: str, port: int
) -> AsyncIterator[None]:
    """Serve within the block, and let open requests finish on the way out."""
    runner = web.AppRunner(
        probe_routes(health, registry), access_log=None, shutdown_timeout=DRAIN_SECONDS
    )
    await runner.setup()
    try:
        with binding(host, port, flag="--address"):
            await web.TCPSite(runner, host or None, port).start()
        yield
    finally:
        await runner.cleanup()
