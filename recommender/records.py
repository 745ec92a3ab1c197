"""Writing a field of `status.recommender` in a VPA's record, and when to try again."""

import math

from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import STATE
from vpa.kube.permission import NamespacedPermission
from vpa.kube.records import apply_record
from vpa.kube.reflector import Cache
from vpa.model.autoscaler import Autoscaler
from vpa.model.state import RecommenderRecord
from vpa.model.times import MINUTE
from vpa.runtime.logs import Logger

log = Logger(__name__)

Records = Cache[RecommenderRecord]

_LONGEST_PAUSE_SECONDS = 10 * MINUTE


class RecordField:
    """One field of all records. It is written by itself, and so has a manager of its own."""

    def __init__(
        self, cluster: Cluster, records: Records, name: str, *, manager: str, needed_for: str
    ) -> None:
        self._cluster, self._records = cluster, records
        self._name, self._manager, self._needed_for = name, manager, needed_for
        self._may_write = NamespacedPermission(
            f"create and patch {STATE}", needed_for=needed_for, clock=cluster.clock
        )
        # By record, when the first and the last of a row of failures were.
        self._failures: dict[tuple[str, str], tuple[float, float]] = {}
        self._pruned_at = -math.inf

    def worth_trying(self, vpa: Autoscaler) -> bool:
        """After a failure it waits for as long as the failures have lasted."""
        first, last = self._failures.get((vpa.namespace, vpa.name), (0, 0))
        pause = min(last - first, _LONGEST_PAUSE_SECONDS)
        waited = self._cluster.clock.monotonic() - last >= pause
        allowed = self._may_write.worth_trying(vpa.namespace)
        return waited and allowed and not self._cluster.client.read_only

    async def write(self, vpa: Autoscaler, value: object) -> None:
        """None takes the field away. If this fails, the cache goes on giving what is stored."""
        if not self.worth_trying(vpa):
            return
        client, key = self._cluster.client, (vpa.namespace, vpa.name)
        status = None if value is None else {"recommender": {self._name: value}}
        try:
            await apply_record(client, self._records, vpa, status, manager=self._manager)
        except ApiError as error:
            if error.denied:
                self._may_write.note_denial(vpa.namespace)
            else:
                self._note_failure(vpa, error)
        else:
            self._may_write.note_success(vpa.namespace)
            self._failures.pop(key, None)

    def _note_failure(self, vpa: Autoscaler, error: ApiError) -> None:
        now, key = self._cluster.clock.monotonic(), (vpa.namespace, vpa.name)
        if now - self._pruned_at >= _LONGEST_PAUSE_SECONDS:
            # One that has not failed for longer is not being tried any more, and may be gone.
            since, self._pruned_at = now - 2 * _LONGEST_PAUSE_SECONDS, now
            self._failures = {k: row for k, row in self._failures.items() if row[1] >= since}
        # A CRD that lacks the field fails every write in every pass, so only the first is told.
        if not self._failures:
            log.warning(
                "Could not write to a VPA's record",
                vpa=vpa,
                feature=self._needed_for,
                cause=error,
                needs=f"this release's CRD {STATE}",
            )
        self._failures[key] = self._failures.get(key, (now, now))[0], now
