"""Reading the VPAs' records, for their journals."""

from kubectl_vpa.cluster.connection import refusal
from updater.progress.journal.entry import Journal
from updater.record.journal import journal_in
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Cache
from vpa.kube.wire.state import decode_state
from vpa.model.state import StateRecord
from vpa.runtime.errors import FatalError


async def read_records(cluster: Cluster) -> Cache[StateRecord]:
    records = cluster.watch(kinds.STATE, decode_state)
    try:
        await records.fill()
    except ApiError as error:
        raise refusal(cluster, kinds.STATE, error) from None
    return records


def journal_of(record: StateRecord | None) -> Journal:
    try:
        return journal_in(record) if record else ()
    except ValueError as error:
        assert record
        raise FatalError(
            f"cannot read the record {record.namespace}/{record.name}: {error}"
        ) from None
