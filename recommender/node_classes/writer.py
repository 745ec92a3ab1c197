"""Writing a class's advice, which has no VPA's status to be in, to the class's record."""

from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import STATE
from vpa.kube.permission import Permission
from vpa.kube.records import apply_record
from vpa.kube.reflector import Cache
from vpa.kube.wire.state import encode_class
from vpa.model.autoscaler import Autoscaler
from vpa.model.state import ClassAdvice, RecordedPeaks
from vpa.runtime.logs import Logger

log = Logger(__name__)

_MANAGER = "vpa-recommender-node-class"


class ClassWriter:
    def __init__(self, cluster: Cluster, records: Cache[RecordedPeaks]) -> None:
        self._cluster, self._records = cluster, records
        self._may_write = Permission(
            f"create and patch {STATE}", needed_for="the setting size-by", clock=cluster.clock
        )

    def stored(self, vpa: Autoscaler) -> ClassAdvice | None:
        record = self._records.get(vpa.namespace, vpa.name)
        return record.node_class if record else None

    async def write(self, vpa: Autoscaler, advice: ClassAdvice | None) -> None:
        """With None it is no class any more, and the updater deletes the record in time."""
        if not self._may_write.worth_trying or self._cluster.client.read_only:
            return
        status = {"recommender": {"nodeClass": encode_class(advice)}} if advice else None
        try:
            await apply_record(self._cluster.client, self._records, vpa, status, manager=_MANAGER)
        except ApiError as error:
            if error.denied:
                self._may_write.note_denial()
            else:
                log.warning("Could not write a node class's advice", vpa=vpa, cause=error)
            return
        self._may_write.note_success()
