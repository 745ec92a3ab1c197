"""A DaemonSet with the setting `size-by`, as one workload for each class of nodes."""

from dataclasses import replace

from kubectl_vpa.report.targets import TargetWorkload
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.wire.node import decode_node
from vpa.kube.wire.state import decode_recommender_record
from vpa.model import node_class


async def by_node_class(
    targets: list[TargetWorkload], cluster: Cluster, notes: list[str]
) -> list[TargetWorkload]:
    labels = [node_class.label_for(each.vpa, each.settings) for each in targets]
    if not any(labels):
        return targets
    nodes = cluster.watch(kinds.NODE, decode_node, scoped=False)
    records = cluster.watch(kinds.STATE, decode_recommender_record)
    try:
        await nodes.fill()
        await records.fill()
    except ApiError as error:
        notes.append(f"classes of nodes are not told apart: {error}")
        return targets
    recorded, found = node_class.by_vpa(records), []
    for target, label in zip(targets, labels, strict=True):
        own = recorded.get((target.vpa.namespace, target.vpa.name), [])
        parts = node_class.split(target.vpa, label, target.pods, lambda n: nodes.get("", n), own)
        found += [
            replace(target, vpa=vpa, pods=pods, usage={}, history_seconds={}, kills={})
            for vpa, pods in parts
            if pods
        ] or [target]
    return found
