"""`status.recommender.totalDemand` of a VerticalPodAutoscalerState."""

from collections.abc import Mapping
from datetime import UTC, datetime

from vpa.kube.wire.common import Wire, WireResourceList, resource_list
from vpa.model.horizontal import TotalDemandAdvice
from vpa.model.resources import CPU, quantity_of


class WireTotalDemand(Wire, omit_defaults=True):
    reason: str = ""
    message: str = ""
    since: datetime | None = None
    targets: WireResourceList = None
    previous: WireResourceList = None


def total_demand(wire: WireTotalDemand | None) -> TotalDemandAdvice | None:
    if wire is None:
        return None
    targets, previous = (
        {name: each.millis for name, each in resource_list(side).items()}
        for side in (wire.targets, wire.previous)
    )
    since = wire.since.timestamp() if wire.since else 0.0
    return TotalDemandAdvice(wire.reason, wire.message, since, targets, previous)


def wire_total_demand(advice: TotalDemandAdvice) -> WireTotalDemand:
    since = datetime.fromtimestamp(int(advice.since), UTC)
    return WireTotalDemand(
        advice.reason, advice.message, since, _as_text(advice.targets), _as_text(advice.previous)
    )


def _as_text(millis: Mapping[str, int]) -> WireResourceList:
    return {name: str(quantity_of(CPU, each)) for name, each in millis.items()} or None
