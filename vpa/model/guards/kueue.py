"""Never take more than Kueue has booked, which is what the pod's template asks for."""

from collections.abc import Iterator, Mapping

from vpa.model.footprint import successor
from vpa.model.guards.request import SizingRequest
from vpa.model.ownership import Directory
from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Restriction

GROUP = "kueue.x-k8s.io"
QUEUE_LABEL = f"{GROUP}/queue-name"
ADMISSION_GATE = f"{GROUP}/admission"
# Which of them a pod has depends on the integration.
_LABELS = frozenset(
    f"{GROUP}/{name}"
    for name in ("queue-name", "managed", "podset", "cluster-queue-name", "local-queue-name")
)


def is_queued(
    labels: Mapping[str, str], gates: tuple[str, ...], chain: list[Ref], directory: Directory
) -> bool:
    if ADMISSION_GATE in gates or not _LABELS.isdisjoint(labels):
        return True
    return any(QUEUE_LABEL in owner.labels for ref in chain if (owner := directory.workload(ref)))


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    if not request.queued:
        return
    owner = request.view.directory.workload(request.chain[0])
    booked = successor(request.spec, owner.template if owner else None, request.ranges)
    for resource in RESOURCES:
        most = {c.name: c.resources.requests.get(resource, Quantity(0)) for c in booked.lasting}
        message = f"Kueue has booked less {resource} than is advised; only a new Job can get more"
        yield Restriction(resource, Reason.KUEUE, message, at_most=most)
