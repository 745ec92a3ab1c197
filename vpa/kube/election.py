"""Leader election on a Lease, with client-go's rules so that either can hold it."""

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


class LeadershipLost(FatalError):
    pass


class Election:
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

    @property
    def leading(self) -> bool:
        return self._time_left() > 0

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Wait for the Lease, then work while it is held. Release it once the work has ended."""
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
            self._report(ApiError(0, f"no answer within {timeout:.3g}s"))
            return False
        except ApiError as error:
            self._report(error)
            return False
        self._trouble = None
        if won:
            self._renewed_at = started
        return won

    def _report(self, error: ApiError) -> None:
        """Once for each kind of trouble, since attempts come every few seconds."""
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
        while self.leading:
            await self.attempt(self._time_left())
            await self._clock.sleep(min(self._retry_period, self._time_left()))

    def _time_left(self) -> float:
        return max(0.0, self._renewed_at + self._renew_deadline - self._clock.monotonic())

    def _is_free(self, lease: LeaseObject) -> bool:
        spec, now = lease["spec"], self._clock.monotonic()
        if not spec and not self.leading:
            # Deleted under a holder, which works on until it notices and then makes it again.
            return now >= self._expires_at
        if spec != self._seen:
            self._seen, self._expires_at = spec, now + spec.get("leaseDurationSeconds", 0)
        if spec.get("holderIdentity") in (None, "", self.identity):
            return True
        self._renewed_at = -math.inf
        return now >= self._expires_at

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
