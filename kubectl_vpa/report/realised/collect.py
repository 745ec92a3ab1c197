"""Reading the records, and the pods that tell whether a record is up to date."""

from collections import defaultdict

from kubectl_vpa.cluster.connection import ClusterOptions, fill
from kubectl_vpa.cluster.records import read_records
from kubectl_vpa.report.realised.figures import Counted
from kubectl_vpa.report.targets import TargetWorkload
from updater.progress.savings import Savings, rate_of
from updater.record.savings import savings_in
from updater.snapshot.grouping import PodsByVpa
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.limit_range import decode_limit_range
from vpa.kube.wire.pod import decode_pod
from vpa.model.autoscaler import Mode
from vpa.model.footprint import as_created
from vpa.model.limit_range import merge_limit_ranges
from vpa.model.pod import PodSpec
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES


async def collect(cluster: Cluster, access: ClusterOptions) -> tuple[list[Counted], list[str]]:
    """The workloads that Snug sizes or has sized, and notes."""
    pods = cluster.watch(kinds.POD, decode_pod)
    ranges = cluster.watch(kinds.LIMIT_RANGE, decode_limit_range, index=lambda each: each.namespace)
    await fill(cluster)

    def template_of(ref: Ref | None) -> PodSpec | None:
        if not (ref and (workload := cluster.workload(ref)) and workload.template):
            return None
        return as_created(workload.template, merge_limit_ranges(ranges.where(ref.namespace)))

    recorded: dict[tuple[str, str], list[Savings]] = defaultdict(list)
    notes = []
    for record in await read_records(cluster):
        name = record.node_class.vpa if record.node_class else record.name
        try:
            recorded[record.namespace, name] += filter(None, [savings_in(record)])
        except ValueError as error:
            notes.append(f"cannot read the record {record.namespace}/{record.name}: {error}")

    grouping = PodsByVpa(cluster, cluster.autoscalers)
    grouping.add(pods)
    # Several VPAs may have had the same target in turn.
    targets: dict[Ref, TargetWorkload] = {}
    savings: dict[Ref, list[Savings]] = defaultdict(list)
    for group in grouping.by_uid.values():
        vpa, own = group.vpa, recorded[group.vpa.namespace, group.vpa.name]
        if (ref := vpa.target) and (own or vpa.mode is not Mode.OFF):
            targets.setdefault(ref, TargetWorkload(ref, cluster.workload(ref), vpa))
            targets[ref].pods += group.pods
            savings[ref] += own
    return [
        Counted(
            ref,
            savings[ref],
            rate_of(target.pods, lambda pod: template_of(pod.owner)),
            _lacks_request(template_of(ref)),
        )
        for ref, target in targets.items()
        if target.matches(access.selector)
    ], notes


def _lacks_request(template: PodSpec | None) -> bool:
    containers = template.lasting if template else ()
    return any(name not in each.resources.requests for each in containers for name in RESOURCES)
