"""One read of the cluster: the report, and what the workloads' pages add to it."""

from collections import defaultdict

from kubectl_vpa.cluster.connection import ClusterOptions, fill
from kubectl_vpa.dashboard.readings import Readings, busiest
from kubectl_vpa.dashboard.snapshot import Address, Details, Snapshot, address_of
from kubectl_vpa.report.collect import METRICS_SECONDS, read_report
from kubectl_vpa.report.findings.rows import Prices, Row
from kubectl_vpa.report.findings.totals import Report
from kubectl_vpa.report.targets import TargetWorkload
from recommender.flags import Flags
from recommender.sources.metrics_server import MetricsServer
from recommender.sources.source import SourceError
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.overrides import Overrides
from vpa.kube.reflector import Cache
from vpa.kube.wire.state import decode_state
from vpa.model.state import StateRecord


async def read(
    access: ClusterOptions, flags: Flags | None, prices: Prices | None, last: Snapshot | None
) -> Snapshot:
    async with access.open() as cluster:
        cluster.client.may_write = lambda: False
        # These come first, so that no page tells of a rollback that its advised size predates.
        later = [each.kind for each in cluster.caches]
        records = cluster.watch(kinds.STATE, decode_state, needed_for="changes and floors")
        overrides = Overrides(cluster)
        notes = list(map(_not_listed, await fill(cluster, skipped=later)))
        report, targets = await read_report(cluster, access, flags, prices)
        workloads = _details(cluster, records, overrides, report, targets)
        readings = last.readings if last else Readings()
        if not flags:
            source = MetricsServer(cluster.client, cluster.scope.namespace)
            try:
                found = await source.read(timeout=METRICS_SECONDS)
            except SourceError as error:
                found = iter(())
                notes.append(str(error))
            readings = readings.added(report.heading.at, busiest(targets, found))
    return Snapshot(report, workloads, readings, notes)


def _not_listed(kind: kinds.Kind) -> str:
    missing = "changes and floors" if kind is kinds.STATE else "stops"
    return f"You may not list {kind}, so {missing} may be missing here"


def _details(
    cluster: Cluster,
    records: Cache[StateRecord],
    overrides: Overrides,
    report: Report,
    targets: list[TargetWorkload],
) -> dict[Address, Details]:
    rows: dict[Address, list[Row]] = defaultdict(list)
    for row in report.rows:
        rows[address_of(row.workload)].append(row)
    found: dict[Address, Details] = {}
    for target in targets:
        ref, vpa = target.ref, target.vpa
        if (address := address_of(ref)) not in rows:
            continue
        if address not in found:
            # Not the target's, whose status is made up where the advice is from Prometheus.
            stored = cluster.autoscalers.get(ref.namespace, vpa.real.name)
            found[address] = Details(rows[address], stored, overrides.deciding(ref.namespace, ref))
        if record := records.get(ref.namespace, vpa.name):
            found[address].records[str(vpa.node_class or "")] = record
    return found
