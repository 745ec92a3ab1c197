"""A token bucket."""

import math

from vpa.runtime.clock import Clock


class RateLimit:
    """Allows `burst` actions at once and `per_second` in the long run. A rate <= 0 allows all."""

    def __init__(self, per_second: float, burst: float, clock: Clock, *, tick: float = 0) -> None:
        """With a `tick`, waiters are let go only at its multiples, and so together."""
        self._tick = tick
        self._per_second = per_second
        self._burst = burst
        self._clock = clock
        self._tokens = burst
        self._counted_at = clock.monotonic()

    async def acquire(self, *, deadline: float = math.inf) -> bool:
        """Wait for a token. Take none and say so if it would come after the monotonic deadline."""
        if self._per_second <= 0:
            return True
        now = self._clock.monotonic()
        earned = (now - self._counted_at) * self._per_second
        self._tokens = min(self._burst, self._tokens + earned)
        self._counted_at = now
        wait = (1 - self._tokens) / self._per_second
        if wait > 0 and now + wait > deadline:
            return False
        # Going into debt reserves the token, so that waiters are served in order.
        self._tokens -= 1
        if wait > 0:
            await self._clock.sleep(wait + (-(now + wait) % self._tick if self._tick else 0))
        return True
