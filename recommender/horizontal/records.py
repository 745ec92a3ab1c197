"""`status.recommender.totalDemand` of each VPA's record, which the guard `hpa` goes by."""

import math

from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import STATE
from vpa.kube.records import apply_record
from vpa.kube.wire.total_demand import decode_total_demand, wire_total_demand
from vpa.model.autoscaler import Autoscaler
from vpa.model.horizontal import TotalDemandAdvice
from vpa.model.times import MINUTE
from vpa.runtime.logs import Logger

log = Logger(__name__)

FEATURE = "the setting hpa: size"
_MANAGER = "vpa-recommender-hpa"
_AFTER_REFUSAL_SECONDS = 10 * MINUTE


class TotalDemandRecords:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.cache = cluster.watch(STATE, decode_total_demand, needed_for=FEATURE, on_demand=True)
        # By namespace, when to try again after a refusal, which would meet each VPA in each pass.
        self._retry_at: dict[str, float] = {}

    def of(self, vpa: Autoscaler) -> TotalDemandAdvice | None:
        record = self.cache.get(vpa.namespace, vpa.name)
        return record.advice if record else None

    async def write(self, vpa: Autoscaler, advice: TotalDemandAdvice | None) -> None:
        """None takes the field away. If this fails, `of` goes on giving what is stored."""
        client, now = self._cluster.client, self._cluster.clock.monotonic()
        if client.read_only or now < self._retry_at.get(vpa.namespace, -math.inf):
            return
        status = {"recommender": {"totalDemand": wire_total_demand(advice)}} if advice else None
        try:
            await apply_record(client, self.cache, vpa, status, manager=_MANAGER)
        except ApiError as error:
            log.warning(
                "Could not record advice from total demand, so the CPU under an HPA stays as it is",
                vpa=vpa,
                cause=error,
                needs=f"this release's CRD {STATE}, and to create and patch them",
            )
            # A CRD that lacks the field gives what looks like a passing error, each time.
            passing = error.transient and vpa.namespace not in self._retry_at
            self._retry_at[vpa.namespace] = now + (0 if passing else _AFTER_REFUSAL_SECONDS)
            return
        self._retry_at.pop(vpa.namespace, None)
