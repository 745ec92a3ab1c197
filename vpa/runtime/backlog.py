"""Sharing out work among passes that have no time for all of it."""

import zlib

from vpa.model.times import MINUTE


def time_for_a_pass(interval_seconds: float) -> float:
    """With a short interval, a single slow request would otherwise end every pass."""
    return max(interval_seconds, MINUTE)


def has_turn(key: str, number_of_pass: int, *, every: int) -> bool:
    """Spreads routine work evenly over the passes."""
    return (zlib.crc32(key.encode()) + number_of_pass) % every == 0


class Backlog:
    """Remembers what was put off, so that it can go first and nothing waits for ever."""

    def __init__(self) -> None:
        self._before: dict[str, int] = {}
        self._now: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._now)

    def begin_pass(self) -> None:
        self._before, self._now = self._now, {}

    def put_off(self, key: str) -> None:
        self._now[key] = self.waited(key) + 1

    def waited(self, key: str) -> int:
        """How many of the last passes in a row have put it off."""
        return self._before.get(key, 0)
