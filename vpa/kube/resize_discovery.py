"""Finding out how far the API server lets running pods be resized."""

import msgspec

from vpa.kube.client import ApiError, Client
from vpa.kube.wire.common import Wire
from vpa.model.resizability import ResizeSupport
from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

# A control plane is upgraded while Snug runs.
_VALID_SECONDS = 300.0
_RETRY_SECONDS = 10.0
_LOWERS_MEMORY_LIMITS_FROM = 34


class _Resource(Wire):
    name: str


class _Resources(Wire):
    resources: tuple[_Resource, ...] = ()


class _Version(Wire):
    # Providers append to it, as in "33+".
    minor: str = ""
    # The release that it behaves as, if that is an earlier one.
    emulation_minor: str = ""


class ResizeDiscovery:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self.support = ResizeSupport.FULL
        self._due_at = clock.monotonic()

    async def refresh(self) -> None:
        """It asks only if the last answer is old."""
        if self._clock.monotonic() < self._due_at:
            return
        try:
            self.support = await self._ask()
        except (ApiError, msgspec.DecodeError) as error:
            log.warning("Could not find out whether pods can be resized", cause=error)
        else:
            self._due_at = self._clock.monotonic() + _VALID_SECONDS

    async def keep_fresh(self) -> None:
        while True:
            await self._clock.sleep(_RETRY_SECONDS)
            await self.refresh()

    async def _ask(self) -> ResizeSupport:
        served = msgspec.json.decode(await self._client.get("/api/v1"), type=_Resources)
        if all(each.name != "pods/resize" for each in served.resources):
            return ResizeSupport.NONE
        version = msgspec.json.decode(await self._client.get("/version"), type=_Version)
        minor = (version.emulation_minor or version.minor).rstrip("+")
        if minor.isdecimal() and int(minor) < _LOWERS_MEMORY_LIMITS_FROM:
            return ResizeSupport.NO_LOWER_MEMORY_LIMIT
        return ResizeSupport.FULL
