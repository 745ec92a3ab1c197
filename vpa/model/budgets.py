"""Disruption budgets in Karpenter's manner: so many pods at once, by reason, in cron windows."""

import math
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError
from msgspec import Meta, Struct

from vpa.model.times import parse_duration

Purpose = Literal["Grow", "Shrink", "OOM"]

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST_TEXT = 8192


class Budget(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """How many of a workload's pods may be disrupted at once, why and when."""

    pods: Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^[0-9]{1,9}%?$")]
    # Empty means all.
    reasons: tuple[Purpose, ...] = ()
    schedule: str = ""
    duration: str = ""
    time_zone: str = "UTC"

    def allows(self, pods: int) -> int:
        """A percentage rounds up."""
        number = int(str(self.pods).removesuffix("%"))
        return -(-pods * number // 100) if str(self.pods).endswith("%") else number

    def is_active(self, now: float) -> bool:
        """Whether its schedule last fired less than its duration ago, or it has none."""
        if not self.schedule:
            return True
        # In Unix time, so that a window lasts as long on the night that the clocks change.
        since = now - parse_duration(self.duration)
        local = datetime.fromtimestamp(since, ZoneInfo(self.time_zone))
        starts = (
            at.timestamp() for at in CronSim(_MACROS.get(self.schedule, self.schedule), local)
        )
        # From within an hour that is repeated, the first of them may lie in its first round.
        return next((at for at in starts if at > since), math.inf) <= now

    def __str__(self) -> str:
        window = f" for {self.duration} from {self.schedule!r} ({self.time_zone})"
        purposes = " or ".join(self.reasons) or "any change"
        return f"{self.pods} pods at once for {purposes}{window if self.schedule else ''}"


@lru_cache(maxsize=256)
def parse_budgets(text: str) -> tuple[Budget, ...]:
    """Read a list in YAML or JSON, or raise ValueError."""
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it is longer than {_LONGEST_TEXT} characters")
    try:
        budgets = msgspec.yaml.decode(text or "[]", type=tuple[Budget, ...])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None
    for budget in budgets:
        _check(budget)
    return budgets


def _check(budget: Budget) -> None:
    if bool(budget.schedule) != bool(budget.duration):
        raise ValueError("schedule and duration go together")
    if not budget.schedule:
        return
    if parse_duration(budget.duration) <= 0:
        raise ValueError("the duration must be above 0")
    if budget.schedule not in _MACROS and len(budget.schedule.split()) != 5:
        raise ValueError(f"the schedule {budget.schedule!r} must have five fields")
    try:
        budget.is_active(1e10)
    except CronSimError as error:
        raise ValueError(f"the schedule {budget.schedule!r} is wrong: {error}") from None
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{budget.time_zone!r} is not a time zone such as Europe/Berlin") from None
