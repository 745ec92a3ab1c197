"""A batch of instant queries to Prometheus that share one deadline."""

import asyncio
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from vpa.prometheus.errors import PrometheusError, TimedOut, Unreachable

if TYPE_CHECKING:
    from vpa.prometheus.client import Client

_AT_ONCE = 3


class Doubt(Exception):
    """Why nothing is proved. It goes into a condition, so it is the same in each pass."""


class Sample(NamedTuple):
    labels: dict[str, str]
    value: float


class Queries:
    def __init__(self, client: "Client", seconds: float, *, outage: str = "") -> None:
        self._client = client
        self._deadline = asyncio.get_running_loop().time() + seconds
        self._slots = asyncio.Semaphore(_AT_ONCE)
        # Replicas have the same earlier and other pods.
        self._answers: dict[tuple[str, float], list[Sample]] = {}
        # Why no query is sent any more.
        self.outage = outage
        self.failed = self.timed_out = False

    async def ask(self, query: str, at: float) -> list[Sample]:
        """Raises Doubt."""
        try:
            async with asyncio.timeout_at(self._deadline), self._slots:
                if self.outage:
                    raise Doubt(self.outage)
                if (query, at) not in self._answers:
                    if asyncio.get_running_loop().time() >= self._deadline:
                        raise TimeoutError
                    self._answers[query, at] = await self._client.instant(query, at, _samples)
                return self._answers[query, at]
        except (TimeoutError, TimedOut):
            self.failed = self.timed_out = True
            raise Doubt(too_slow(self._client)) from None
        except PrometheusError as error:
            self.failed = True
            # It follows a colon. The other messages begin with a name.
            why = str(error).replace("Cannot ", "cannot ", 1)
            if isinstance(error, Unreachable):
                self.outage = why
            raise Doubt(why) from None


def too_slow(client: "Client") -> str:
    return f"{client.name} did not answer in time (--prometheus-query-timeout)"


def _samples(result: Any) -> list[Sample]:
    match result:
        case [int() | float(), str(scalar)]:
            return [Sample({}, float(scalar))]
        case [{"values": _}, *_]:
            raise PrometheusError("the health query gives a range vector; use a function over it")
    return [
        Sample(msgspec.convert(each["metric"], dict[str, str]), float(each["value"][1]))
        for each in result or ()
    ]
