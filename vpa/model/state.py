"""VerticalPodAutoscalerStates, the records of what must outlive a process."""

from collections.abc import Mapping

from msgspec import Struct

from vpa.model.reasons import Reason
from vpa.model.resources import ResourceList


class SizeHold(Struct, frozen=True, gc=False):
    """The most that new pods may request, after a larger size has failed."""

    reason: Reason
    # By container.
    at_most: Mapping[str, ResourceList]
    since: float
    # The `revision` of the template that it is for; 0 for any.
    revision: int = 0


class StateRecord(Struct, frozen=True, gc=False):
    """One VerticalPodAutoscalerState. It has the name of its VPA."""

    namespace: str
    name: str
    size_hold: SizeHold | None = None
    # `status.updater` as JSON with sorted keys. It is often compared, and seldom read.
    updater: bytes = b""
