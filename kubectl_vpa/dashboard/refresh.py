"""Reading the cluster again and again, and knowing how old the last answer is."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from http import HTTPStatus

from kubectl_vpa.dashboard import pages
from kubectl_vpa.dashboard.pages import Age, Prepared
from kubectl_vpa.dashboard.snapshot import Snapshot
from kubectl_vpa.output.terminal import note, span
from vpa.kube.client import ApiError
from vpa.model.times import MINUTE
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError

# So the cluster and Prometheus are busy with the dashboard for at most a fifth of the time.
_PAUSE_PER_READ = 4
# Data is old once it has missed two reads.
_ROUNDS_UNTIL_OLD = 3
_RECOVERED = "a read has succeeded, so the data is fresh again"


@dataclass(frozen=True, slots=True)
class State:
    """All that a request needs. It is replaced whole, so the server's thread takes no lock."""

    prepared: Prepared | None = None
    # When its read began, by the host's clock: a monotonic one stands still while a laptop sleeps.
    read_at: float = 0
    # How long its read and the pause after it take.
    round_seconds: float = 0
    # Why the latest read failed.
    failure: str = ""

    def age(self, *, now: float) -> Age:
        old_after = max(_ROUNDS_UNTIL_OLD * self.round_seconds, MINUTE)
        return Age(max(0.0, now - self.read_at), self.round_seconds, old_after, self.failure)


class Refresher:
    def __init__(
        self,
        read: Callable[[Snapshot | None], Awaitable[Snapshot]],
        clock: Clock,
        *,
        refresh: float,
        timeout: float,
    ) -> None:
        self._read = read
        self._refresh = refresh
        self._timeout = timeout
        self.clock = clock
        self.state = State()

    async def run(self) -> None:
        while True:
            await self.clock.sleep(await self.read_once())

    async def read_once(self) -> float:
        """Gives the pause until the next. Raises if there is nothing to show, nor hope of it."""
        before, read_at, began = self.state, self.clock.host_time(), self.clock.monotonic()
        prepared, failure = before.prepared, ""
        try:
            async with asyncio.timeout(self._timeout):
                snapshot = await self._read(prepared.snapshot if prepared else None)
            prepared = pages.prepare(snapshot)
        except Exception as error:  # Whatever it is, the last snapshot is still worth showing.
            if not (prepared or _passes(error)):
                raise
            failure = self._cause(error)
        took = self.clock.monotonic() - began
        pause = max(self._refresh, _PAUSE_PER_READ * took)
        if failure:
            self.state = replace(before, failure=failure)
        else:
            self.state = State(prepared, read_at, took + pause)
        if failure != before.failure:
            note(f"a read failed, and will be tried again: {failure}" if failure else _RECOVERED)
        return pause

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"it took longer than --timeout, {span(self._timeout)}"
        # Only our own messages are known to hold no secret.
        if isinstance(error, FatalError):
            return " ".join(str(error).split())
        return f"unexpected {type(error).__name__}; `vpa report` may say more"


def _passes(error: Exception) -> bool:
    """Whether the cluster is there but busy. No answer at all is most often a wrong context."""
    if isinstance(cause := error.__context__, ApiError):
        return cause.status == HTTPStatus.TOO_MANY_REQUESTS or cause.status >= 500
    return isinstance(error, TimeoutError)
