"""The settings that allow change one way only. They are off unless asked for."""

from collections.abc import Iterator

from vpa.model.guards.request import SizingRequest
from vpa.model.reasons import Reason
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Restriction
from vpa.model.status import history_start
from vpa.model.times import format_instant


def restrict(request: SizingRequest) -> Iterator[Restriction]:
    direction, needed = request.settings.direction, request.settings.min_history_before_decrease
    for resource in RESOURCES:
        if direction != "both":
            message = f"the setting direction is {direction}, and the advised {resource} is not"
            up = direction == "up"
            yield Restriction(resource, Reason.DIRECTION, message, may_rise=up, may_fall=not up)
        if needed:
            start = history_start(request.vpa.status)
            if start is None or request.now < start + needed:
                until = "there is history" if start is None else format_instant(start + needed)
                message = f"min-history-before-decrease keeps {resource} from falling until {until}"
                yield Restriction(resource, Reason.SHORT_HISTORY, message, may_fall=False)
