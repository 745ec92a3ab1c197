"""What keeps a running pod from being resized, whatever its node would answer."""

from enum import Enum

from vpa.model.node import Placement
from vpa.model.pod import Container
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import MEMORY


class ResizeSupport(Enum):
    """What the API server takes."""

    NONE = "none"
    # Kubernetes 1.33.
    NO_LOWER_MEMORY_LIMIT = "no lower memory limit"
    FULL = "full"

    def keeps_memory_limit(self, container: Container) -> bool:
        return self is ResizeSupport.NO_LOWER_MEMORY_LIMIT and MEMORY not in container.restarts_for


class Booking(Enum):
    """What Kueue books a pod's quota from."""

    JOB = "its Job's template"
    POD = "the pod as it is admitted"
    # Of a StatefulSet, say. A replacement takes over what was booked for its predecessor.
    POD_GROUP = "its group's first pods"


MEMORY_LIMIT_KEPT = Hold(
    Reason.RESIZE_UNSUPPORTED,
    "running pods keep their memory limit, since Kubernetes 1.33 lowers it only for a container "
    "whose resizePolicy is RestartContainer; new pods get the lower limit",
)


def resize_obstacle(
    support: ResizeSupport, placement: Placement, booking: Booking | None
) -> Hold | None:
    """Such a pod gets no startup boost either, since nothing could take that back."""
    if support is ResizeSupport.NONE:
        message = "this cluster has no pods/resize, which is on by default from Kubernetes 1.33"
        return Hold(Reason.RESIZE_UNSUPPORTED, message)
    if booking in (Booking.POD, Booking.POD_GROUP):
        return Hold(Reason.KUEUE, "Kueue deletes a pod of this kind when its resources change")
    if placement.on_fargate:
        message = "a pod on Fargate has a node that was made for the size that it started with"
        return Hold(Reason.RESIZE_UNSUPPORTED, message)
    return None
