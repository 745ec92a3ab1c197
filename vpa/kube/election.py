"""Leader election on a Lease, with client-go's rules so that either can hold it.

Unlike client-go's, a leader that cannot renew does not exit, which would lose what it has not
saved. It stops `leading`, and leads again if nobody else has had the Lease in the meantime.
"""

import asyncio
import math
import socket
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from vpa.kube.client import ApiError
from vpa.kube.lease import Lease, LeaseObject
from vpa.model.times import format_instant
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger

log = Logger(__name__)

_RELEASE_SECONDS = 3.0
# After an outage, the holder gets this many retry periods to renew before a standby takes over.
_HEAD_START = 3


class LeadershipLost(FatalError):
    pass


class Election:
    """One candidate's part in a leader election."""

    def __init__(
        self,
        lease: Lease,
        clock: Clock,
        *,
        duration: float,
        renew_deadline: float,
        retry_period: float,
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._lease = lease
        self._clock = clock
        self._duration = duration
        self._renew_deadline = renew_deadline
        self._retry_period = retry_period
        # Another holder expires by our clock, from when we last saw its record change. Its own
        # timestamps are not trusted, since the two clocks may differ.
        self._seen: object = None
        self._expires_at = -math.inf
        self._renewed_at = -math.inf
        self._trouble: int | None = None
        self._has_led = self._replaced = False

    @property
    def leading(self) -> bool:
        return self._time_left() > 0

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Wait for the Lease, then work until another has it. Release it when the work ends."""
        try:
            while not await self.attempt(self._renew_deadline):
                left = self._expires_at - self._clock.monotonic()
                await self._clock.sleep(
                    left if 0 < left < self._retry_period else self._retry_period
                )
            log.info("Leading", lease=self._lease, identity=self.identity)
            await self._work_while_leading(work)
        finally:
            await self._release()

    async def attempt(self, timeout: float) -> bool:
        """Take or renew the Lease."""
        started = self._clock.monotonic()
        try:
            async with asyncio.timeout(timeout):
                lease = await self._lease.read() or self._lease.blank()
                won = self._is_free(lease) and await self._lease.write(self._claim(lease))
        except TimeoutError:
            self._note_failure(ApiError(0, f"no answer within {timeout:.3g}s"))
            return False
        except ApiError as error:
            self._note_failure(error)
            return False
        self._trouble = None
        if won:
            self._renewed_at, self._has_led = started, True
        return won

    def _note_failure(self, error: ApiError) -> None:
        if self._seen:
            grace = self._clock.monotonic() + _HEAD_START * self._retry_period
            self._expires_at = max(self._expires_at, grace)
        # Told once for each kind of trouble, since attempts come every few seconds.
        if error.status == self._trouble:
            return
        self._trouble = error.status
        if error.status == HTTPStatus.FORBIDDEN:
            log.warning("Not allowed to get, create or update the Lease", lease=self._lease)
        else:
            log.warning("Cannot take or renew the Lease", lease=self._lease, cause=error)

    async def _work_while_leading(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        working = asyncio.create_task(work())
        renewing = asyncio.create_task(self._renew())
        renewing.add_done_callback(lambda _: working.cancel())
        try:
            # Cancelling this waits for the work's last writes, with renewal still running.
            await working
        except asyncio.CancelledError:
            if not renewing.done():
                raise
            renewing.result()
            raise LeadershipLost(f"lost the Lease {self._lease}; stopping") from None
        finally:
            renewing.cancel()
            await asyncio.wait([renewing])

    async def _renew(self) -> None:
        was_leading = True
        while True:
            await self.attempt(self._time_left() or self._renew_deadline)
            if self._replaced:
                return
            if was_leading and not self.leading:
                log.warning("Writing nothing until the Lease is renewed", lease=self._lease)
            elif self.leading and not was_leading:
                log.info("Leading again", lease=self._lease)
            was_leading = self.leading
            await self._clock.sleep(self._retry_period)

    def _time_left(self) -> float:
        return max(0.0, self._renewed_at + self._renew_deadline - self._clock.monotonic())

    def _is_free(self, lease: LeaseObject) -> bool:
        spec, now = lease["spec"], self._clock.monotonic()
        if not spec and not self.leading:
            # Deleted under a holder, which works on until it notices and then makes it again.
            if self._has_led and self._seen:  # That may be a successor whom we never saw.
                self._seen, self._expires_at = None, now + self._duration
            return now >= self._expires_at
        if self._has_led and spec and spec.get("holderIdentity") != self.identity:
            # Even if it is free again: what we remember is older than what the other has written.
            self._renewed_at, self._replaced = -math.inf, True
            return False
        if spec != self._seen:
            self._seen, self._expires_at = spec, now + spec.get("leaseDurationSeconds", 0)
        return spec.get("holderIdentity") in (None, "", self.identity) or now >= self._expires_at

    def _claim(self, lease: LeaseObject) -> LeaseObject:
        spec = lease["spec"]
        now = format_instant(self._clock.now(), micros=True)
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        if spec.get("holderIdentity") != self.identity:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        return lease | {"spec": spec | claim}

    async def _release(self) -> None:
        if not self.leading:
            return
        self._renewed_at = -math.inf
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                # Twice, because a cancelled renewal may still land between the read and the write.
                for _ in range(2):
                    lease = await self._lease.read()
                    if lease and lease["spec"].get("holderIdentity") == self.identity:
                        lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                        await self._lease.write(lease)
