"""The time, as the rules see it."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Timer:
    """A rule asks whether an instant has come. The earliest that has not is when to look again."""

    now: float
    next_at: float = math.inf

    def reached(self, instant: float) -> bool:
        if self.now < instant:
            self.next_at = min(self.next_at, instant)
        return self.now >= instant
