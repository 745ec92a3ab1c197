"""How far to believe that a permission is lacking.

A restarting API server forbids everything until it has loaded its roles.
"""

import math
from typing import NamedTuple

from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

_SHORTEST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 300.0
_RETRY_AGAIN_SECONDS = 600.0
_TURN_SECONDS = 6.0
# A shorter row of denials may be a restart's, and must not wait behind lasting ones.
_LASTING_SECONDS = 180.0
_KEPT_SECONDS = 3600.0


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
            _warn(self._name, self._needed_for)
        self._denied_at = now = self._clock.monotonic()
        self._denied_since = min(self._denied_since, now)
        self.pause = _pause_after(now - self._denied_since)

    def note_success(self) -> None:
        self._denied_since, self.pause = math.inf, 0.0


class _Denials(NamedTuple):
    """A row of them in one namespace."""

    first_at: float
    last_at: float


class NamespacedPermission:
    """One that a RoleBinding may grant in some namespaces and not in others.

    Each namespace is tried, and pauses by itself. Those that stay denied take turns at being
    tried again, so that thousands of them come to about ten requests a minute.
    """

    def __init__(self, name: str, *, needed_for: str, clock: Clock) -> None:
        self._name, self._needed_for, self._clock = name, needed_for, clock
        # These two are by namespace, while it is denied there.
        self._denials: dict[str, _Denials] = {}
        self._turn_at: dict[str, float] = {}
        self._next_turn_at = self._pruned_at = -math.inf
        self._warned = False

    def worth_trying(self, namespace: str) -> bool:
        return self._clock.monotonic() >= self._retry_at(namespace)

    def pause(self, namespace: str) -> float:
        """Seconds until it is worth asking again. A turn may come sooner than it was to."""
        left = self._retry_at(namespace) - self._clock.monotonic()
        return min(max(left, 0), _LONGEST_PAUSE_SECONDS)

    def note_denial(self, namespace: str, *, quietly: bool = False) -> None:
        """Warns the first time, and of no other namespace."""
        if not (quietly or self._warned):
            self._warned = True
            _warn(f"{self._name} in namespace {namespace}", self._needed_for)
        if not self.worth_trying(namespace):
            return  # It was sent before the last one's answer came.
        now, earlier = self._clock.monotonic(), self._denials.get(namespace)
        self._denials[namespace] = row = _Denials(earlier.first_at if earlier else now, now)
        if now - row.first_at >= _LASTING_SECONDS:
            self._turn_at[namespace] = max(self._retry_at(namespace), self._next_turn_at)
            self._next_turn_at = self._turn_at[namespace] + _TURN_SECONDS
        self._prune(now)

    def note_success(self, namespace: str) -> None:
        self._denials.pop(namespace, None)
        if namespace in self._turn_at:  # The roles have changed, perhaps for all.
            self._turn_at, self._next_turn_at = {}, -math.inf

    def _retry_at(self, namespace: str) -> float:
        if not (row := self._denials.get(namespace)):
            return -math.inf
        paused_until = row.last_at + _pause_after(row.last_at - row.first_at)
        return max(paused_until, self._turn_at.get(namespace, -math.inf))

    def _prune(self, now: float) -> None:
        """A namespace that has long let its turn pass may be gone."""
        if self._pruned_at <= (since := now - _KEPT_SECONDS):
            self._pruned_at = now
            self._denials = {k: v for k, v in self._denials.items() if self._retry_at(k) > since}
            self._turn_at = {k: v for k, v in self._turn_at.items() if k in self._denials}


def _pause_after(lasted: float) -> float:
    return min(max(lasted, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)


def _warn(permission: str, feature: str) -> None:
    log.warning("A feature is off for lack of a permission", feature=feature, permission=permission)
