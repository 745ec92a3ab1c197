"""The settings that allow change one way only. They are off unless asked for."""

import math
from collections.abc import Iterator

from vpa.model.reasons import Reason
from vpa.model.resources import RESOURCES
from vpa.model.settings import Settings
from vpa.model.sizing import Restriction
from vpa.model.status import Status, history_start
from vpa.model.times import format_instant


def restrict(settings: Settings, status: Status, now: float) -> Iterator[Restriction]:
    direction, falls_at = settings.direction, may_fall_at(settings, status)
    for resource in RESOURCES:
        if direction != "both":
            message = f"the setting direction is {direction}, and the advised {resource} is not"
            up = direction == "up"
            yield Restriction(resource, Reason.DIRECTION, message, may_rise=up, may_fall=not up)
        if now < falls_at:
            until = "there is history" if falls_at == math.inf else format_instant(falls_at)
            message = f"min-history-before-decrease keeps {resource} from falling until {until}"
            yield Restriction(resource, Reason.SHORT_HISTORY, message, may_fall=False)


def may_fall_at(settings: Settings, status: Status) -> float:
    """When the history is long enough for a decrease."""
    if not (needed := settings.min_history_before_decrease):
        return -math.inf
    start = history_start(status)
    return math.inf if start is None else start + needed
