"""A permission that upstream's roles lack, and that a feature can do without."""

import math

from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

# How soon a permission that is granted later is noticed.
ASK_AGAIN_SECONDS = 300.0


class Permission:
    def __init__(self, name: str, *, needed_for: str, clock: Clock) -> None:
        self._name = name
        self._needed_for = needed_for
        self._clock = clock
        self._denied_at = -math.inf

    @property
    def worth_trying(self) -> bool:
        return self._clock.monotonic() - self._denied_at >= ASK_AGAIN_SECONDS

    def note_denial(self) -> None:
        """Warns the first time."""
        if self._denied_at == -math.inf:
            message = "A feature is off for lack of a permission"
            log.warning(message, feature=self._needed_for, permission=self._name)
        self._denied_at = self._clock.monotonic()
