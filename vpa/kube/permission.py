"""How far to believe that a permission is lacking.

A restarting API server forbids everything until it has loaded its roles.
"""

import math

from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

_SHORTEST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 300.0
_RETRY_AGAIN_SECONDS = 600.0


class ForbiddenRetries:
    """A new denial is worth another try. One that has lasted is not, or each would cost a wait."""

    seconds = 3.0

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since: dict[str, float] = {}

    def worth_retrying(self, permission: str) -> bool:
        now = self._clock.monotonic()
        if now - self._since.get(permission, -math.inf) > _RETRY_AGAIN_SECONDS:
            self._since[permission] = now
        return now - self._since[permission] < self.seconds

    def forget(self, permission: str) -> None:
        self._since.pop(permission, None)


class Permission:
    """One that upstream's roles lack, and that a feature can do without."""

    def __init__(self, name: str, *, needed_for: str, clock: Clock) -> None:
        self._name = name
        self._needed_for = needed_for
        self._clock = clock
        self._denied_since, self._denied_at = math.inf, -math.inf
        self._warned = False
        # From the last denial until the next try: as long as the denials have lasted.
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
        self._denied_at = now = self._clock.monotonic()
        self._denied_since = min(self._denied_since, now)
        lasted = now - self._denied_since
        self.pause = min(max(lasted, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    def note_success(self) -> None:
        self._denied_since, self.pause = math.inf, 0.0
