"""What the sources of usage have in common."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from recommender.history.samples import Reading, as_samples
from recommender.history.table import Records
from vpa.model.quantity import parse_quantity
from vpa.model.resources import MOST_AMOUNT, amount_of


class SourceError(Exception):
    """The source cannot be read. The message goes into `UsageAvailable`, so it names the fix."""

    def __init__(
        self, message: str, *, readings: Sequence[Reading] = (), namespaces: set[str] | None = None
    ) -> None:
        super().__init__(message)
        # If only some namespaces failed: what the others gave, and which those were.
        self.readings = list(readings)
        self.namespaces = namespaces


class Source(Protocol):
    """Where live usage comes from."""

    async def read(self, *, timeout: float) -> Iterable[Reading]:
        """Each container's latest usage, or a SourceError within the time."""

    async def read_samples(self, *, timeout: float) -> Records:
        """The same as columns."""
        return as_samples(list(await self.read(timeout=timeout)))


def usage_amount(resource: str, text: str) -> float:
    """Millicores or bytes, rounded up."""
    amount = amount_of(resource, parse_quantity(text))
    return max(-1, min(amount, MOST_AMOUNT))
