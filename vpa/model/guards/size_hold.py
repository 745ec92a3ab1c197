"""Do not hand out again a size that could not be created or scheduled.

The updater sees the failure, and tells the stateless webhook through the VPA's record. It also
writes the condition `SizeHeld`, which stands in for the record where there can be none.
"""

import re
from collections.abc import Iterator

from vpa.model.autoscaler import Autoscaler
from vpa.model.guards.request import ClusterView, SizingRequest
from vpa.model.ownership import template_revision
from vpa.model.quantity import Quantity, parse_quantity
from vpa.model.reasons import Reason
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Restriction
from vpa.model.state import SizeHold
from vpa.model.status import SIZE_HELD, Condition, Status, condition, since
from vpa.model.times import DAY

NAME = "size-hold"
# A hold that no updater is left to lift ends by itself.
_LONGEST_SECONDS = 2 * DAY
_ENTRY = re.compile(
    r"([a-z0-9-]+)\.(cpu|memory)=([0-9]+(?:[KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,2})?)\b"
)


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    hold = published(request.vpa, request.view, now=request.now)
    if hold is None:
        return
    # A new template's pods are created before the updater's next pass can lift the hold.
    revision = template_revision(request.vpa, request.chain[:1], request.view.directory)
    if hold.revision and revision and hold.revision != revision:
        return
    for resource in RESOURCES:
        if at_most := {
            name: each[resource] for name, each in hold.at_most.items() if resource in each
        }:
            message = f"a pod with more {resource} failed to start, so the last good size is held"
            yield Restriction(
                resource, hold.reason, message, at_most=at_most, forces=not request.in_place
            )


def published(vpa: Autoscaler, view: ClusterView, *, now: float) -> SizeHold | None:
    """The hold that the webhook knows of."""
    hold = view.record(vpa).size_hold or from_condition(vpa.status)
    return hold if hold and now <= hold.since + _LONGEST_SECONDS else None


def as_condition(hold: SizeHold) -> Condition:
    entries = [
        f"{container}.{resource}={requests[resource]}"
        for resource in RESOURCES
        for container, requests in sorted(hold.at_most.items())
        if resource in requests
    ]
    message = f"Until the back-off ends, new pods get at most {', '.join(entries)}"
    return condition(SIZE_HELD, True, hold.reason, message)


def from_condition(status: Status) -> SizeHold | None:
    held = status.condition(SIZE_HELD)
    if not held or held.status != "True":
        return None
    at_most: dict[str, dict[str, Quantity]] = {}
    for container, resource, text in _ENTRY.findall(held.message):
        at_most.setdefault(container, {})[resource] = parse_quantity(text)
    reason = Reason.REFUSED if held.reason == Reason.REFUSED else Reason.UNSCHEDULABLE
    return SizeHold(reason, at_most, since(held) or 0)
