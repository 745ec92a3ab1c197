"""Leave alone a resource whose utilisation an HPA scales by.

Utilisation is usage over request. A lower request adds replicas, which lowers the usage of each,
which lowers the request again.
"""

from collections.abc import Iterator

from vpa.model.guards.request import SizingRequest
from vpa.model.reasons import Reason
from vpa.model.sizing import Restriction


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    for ref in request.chain:
        for hpa in request.view.horizontal_autoscalers(ref):
            for resource in sorted(hpa.by_utilization):
                message = (
                    f"{resource} is left alone because HorizontalPodAutoscaler {hpa.name} scales "
                    f"by its utilisation; use an AverageValue target, or take {resource} out of "
                    "controlledResources"
                )
                yield Restriction(resource, Reason.HPA, message, may_rise=False, may_fall=False)
