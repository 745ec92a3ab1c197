"""Do not hand out again a size that could not be created or scheduled.

The updater sees the failure, and tells the stateless webhook through the condition `SizeHeld`.
"""

import re
from collections.abc import Iterator

from vpa.model.footprint import footprint
from vpa.model.guards.request import SizingRequest
from vpa.model.pod import PodSpec
from vpa.model.quantity import Quantity, parse_quantity
from vpa.model.reasons import Reason
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Restriction
from vpa.model.status import SIZE_HELD, Condition, condition, since
from vpa.model.times import DAY

# A hold that no updater is left to lift ends by itself.
_LONGEST_SECONDS = 2 * DAY
_ENTRY = re.compile(
    r"([a-z0-9-]+)\.(cpu|memory)=([0-9]+(?:[KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,2})?)\b"
)


def hold_at(good: PodSpec, failed: PodSpec, reason: Reason) -> Condition | None:
    """Only a resource that rose can be at fault, so the other stays free."""
    entries = [
        f"{container.name}.{resource}={container.resources.requests.get(resource, 0)}"
        for resource in RESOURCES
        if footprint(failed, resource) > footprint(good, resource)
        for container in good.lasting
    ]
    message = f"Until the back-off ends, new pods get at most {', '.join(entries)}"
    return condition(SIZE_HELD, True, reason, message) if entries else None


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    held = request.vpa.status.condition(SIZE_HELD)
    if not held or held.status != "True" or request.now > (since(held) or 0) + _LONGEST_SECONDS:
        return
    most: dict[str, dict[str, Quantity]] = {}
    for container, resource, text in _ENTRY.findall(held.message):
        most.setdefault(resource, {})[container] = parse_quantity(text)
    reason = Reason.REFUSED if held.reason == Reason.REFUSED else Reason.UNSCHEDULABLE
    for resource, by_container in most.items():
        message = f"a pod with more {resource} failed to start, so the last good size is held"
        yield Restriction(
            resource, reason, message, at_most=by_container, forces=not request.in_place
        )
