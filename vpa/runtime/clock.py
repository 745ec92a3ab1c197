"""Time, as something that is passed in, so that tests can move it."""

import asyncio
import time
from collections.abc import AsyncIterator


class Clock:
    def now(self) -> float:
        """Unix seconds, to compare with the cluster's timestamps. It can jump."""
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
