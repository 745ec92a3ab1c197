"""Time, as something that is passed in, so that tests can move it."""

import asyncio
import time
from collections.abc import AsyncIterator

from vpa.runtime.logs import Logger

log = Logger(__name__)

# Two clocks that are this close agree. Twice this must be well within the webhook's Lease time-out.
_AGREEMENT_SECONDS = 15.0


class Clock:
    """Three clocks vote: this host's, the API server's, and the time that has really passed.

    On this host's alone, a jump ahead would expire OOM floors, and one back would make all usage
    and a dead webhook's Lease seem to come from the future.
    """

    # The agreed time less `monotonic`, once the API server has been heard.
    _epoch: float | None = None
    _disagreed = False

    def now(self) -> float:
        """Unix seconds, to compare with the cluster's timestamps. It jumps only if both do."""
        own = self.host_time()
        counted = own if self._epoch is None else self._epoch + self.monotonic()
        return own if _agree(own, counted) else counted

    def compare(self, servers: float) -> None:
        """Take note of the API server's time."""
        own, epoch = self.host_time(), servers - self.monotonic()
        if self._epoch is None or _agree(servers, own) or _agree(epoch, self._epoch):
            self._epoch = epoch
            if not _agree(servers, own) and not self._disagreed:
                ahead = round(own - servers)
                log.warning("Going by the API server's clock, not this host's", ahead_seconds=ahead)
            self._disagreed = not _agree(servers, own)

    def host_time(self) -> float:
        """Unix seconds by this host alone, which may be wrong and may jump."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds from an arbitrary start, for deadlines. It cannot jump."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def every(self, seconds: float) -> AsyncIterator[None]:
        """Tick at once, then at each interval. Ticks missed by slow work are not made up for."""
        while True:
            due = self.monotonic() + seconds
            yield
            await self.sleep(max(0.0, due - self.monotonic()))


def _agree(one: float, other: float) -> bool:
    return abs(one - other) <= _AGREEMENT_SECONDS
