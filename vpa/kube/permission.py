"""A permission that upstream's roles lack, and that a feature can do without."""

import math

from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

# A restarting API server forbids everything until it has loaded its roles. So a denial is
# believed only for as long as it has lasted, within these bounds.
_SHORTEST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 300.0


class Permission:
    def __init__(self, name: str, *, needed_for: str, clock: Clock) -> None:
        self._name = name
        self._needed_for = needed_for
        self._clock = clock
        self._denied_since = self._denied_at = -math.inf
        self._warned = False
        # From the last denial until it is worth trying again.
        self.pause = 0.0

    @property
    def worth_trying(self) -> bool:
        return self._clock.monotonic() - self._denied_at >= self.pause

    def note_denial(self, *, quietly: bool = False) -> None:
        """Warns the first time."""
        if not (quietly or self._warned):
            self._warned = True
            message = "A feature is off for lack of a permission"
            log.warning(message, feature=self._needed_for, permission=self._name)
        now = self._clock.monotonic()
        if now - self._denied_at > 2 * _LONGEST_PAUSE_SECONDS:
            self._denied_since = now
        self._denied_at = now
        lasted = now - self._denied_since
        self.pause = min(max(lasted, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
