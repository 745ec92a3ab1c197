"""Leave alone a request that an HPA measures utilisation against.

Utilisation is usage over request. A lower request adds replicas, which lowers the usage of each,
which lowers the request again.
"""

from collections.abc import Iterator

from vpa.model.guards.request import SizingRequest
from vpa.model.pod import Container
from vpa.model.reasons import Reason
from vpa.model.resources import MEMORY
from vpa.model.sizing import Restriction


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    for ref in request.chain:
        for hpa in request.view.horizontal_autoscalers(ref):
            for resource, only in hpa.by_utilization:
                # One without a request is given its advice: the HPA does nothing until it has one.
                measured = frozenset(
                    each.name
                    for each in request.spec.lasting
                    if only in ("", each.name) and each.resources.requests.get(resource)
                    if not (resource == MEMORY and _outgrows_its_limit(each, request))
                )
                subject = f"the {resource} of container {only}" if only else resource
                message = (
                    f"{subject} is left alone because HorizontalPodAutoscaler {hpa.name} scales "
                    f"by its utilisation; use an AverageValue target, or take {resource} out of "
                    "controlledResources"
                )
                yield Restriction(
                    resource, Reason.HPA, message, may_rise=False, may_fall=False, only=measured
                )


def _outgrows_its_limit(container: Container, request: SizingRequest) -> bool:
    """More replicas cure no OOM kill."""
    advice = request.vpa.status.advice.get(container.name)
    limit = container.resources.limits.get(MEMORY)
    if not (limit and advice and limit < advice.target.get(MEMORY, limit)):
        return False
    # A target has a margin and a minimum, so it may be above a limit that has never been reached.
    # A kill counts as a peak at the limit. Another recommender's advice comes without peaks.
    return request.view.record(request.vpa).memory_peaks.get(container.name, limit) >= limit
