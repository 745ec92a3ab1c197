"""Never take more than Kueue has booked. It books a plain pod at whatever size that is given."""

from collections.abc import Iterator, Mapping

from vpa.model.footprint import successor
from vpa.model.guards.request import SizingRequest
from vpa.model.ownership import Directory
from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.reference import Ref
from vpa.model.resizability import Booking
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Restriction

NAME = "kueue"
GROUP = "kueue.x-k8s.io"
QUEUE_LABEL = f"{GROUP}/queue-name"
ADMISSION_GATE = f"{GROUP}/admission"
_MANAGED_LABEL, _POD_GROUP_LABEL = f"{GROUP}/managed", f"{GROUP}/pod-group-name"
# Which of them a pod has depends on the integration.
_LABELS = frozenset(
    {QUEUE_LABEL, _MANAGED_LABEL, _POD_GROUP_LABEL}
    | {f"{GROUP}/{name}" for name in ("podset", "cluster-queue-name", "local-queue-name")}
)


def booking_of(
    labels: Mapping[str, str], gates: tuple[str, ...], chain: list[Ref], directory: Directory
) -> Booking | None:
    """None unless Kueue manages the pod."""
    if ADMISSION_GATE not in gates and _LABELS.isdisjoint(labels):
        owners = map(directory.workload, chain)
        if not any(QUEUE_LABEL in owner.labels for owner in owners if owner):
            return None
    # Our webhook may be called before Kueue's has labelled the pod, so the owner counts too.
    owner_kind = chain[0].kind if chain else ""
    if _POD_GROUP_LABEL in labels or owner_kind == "StatefulSet":
        return Booking.POD_GROUP
    if labels.get(_MANAGED_LABEL) == "true" or owner_kind == "ReplicaSet":
        return Booking.POD
    return Booking.JOB


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    if request.booking in (None, Booking.POD):
        return
    owner = request.view.directory.workload(request.chain[0])
    booked = successor(request.spec, owner.template if owner else None, request.ranges)
    way_out = "a new Job" if request.booking is Booking.JOB else "a larger template"
    for resource in RESOURCES:
        most = {c.name: c.resources.requests.get(resource, Quantity(0)) for c in booked.lasting}
        message = f"Kueue has booked less {resource} than is advised; only {way_out} can get more"
        yield Restriction(resource, Reason.KUEUE, message, at_most=most)
