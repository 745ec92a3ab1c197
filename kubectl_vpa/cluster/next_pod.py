"""A workload's next pod, as it would come to the webhook."""

from collections.abc import Iterable

from vpa.model.autoscaler import Autoscaler
from vpa.model.footprint import as_created, successor
from vpa.model.guards import ClusterView
from vpa.model.pod import Pod, PodSpec
from vpa.model.workload import Workload


def next_pod(vpa: Autoscaler, pods: Iterable[Pod], view: ClusterView) -> Pod | None:
    """None if there is neither a pod nor a template to go by."""
    if newest := max(pods, key=lambda pod: pod.created_at, default=None):
        return replacement_of(newest, view)
    workload = view.directory.workload(vpa.target) if vpa.target else None
    return pod_from(workload, workload.template, view) if workload and workload.template else None


def replacement_of(pod: Pod, view: ClusterView) -> Pod:
    """With the sidecars that are injected, which no template shows."""
    workload = view.directory.workload(pod.owner) if pod.owner else None
    template = workload.template if workload else None
    spec = successor(pod.spec, template, view.limit_range(pod.namespace))
    return Pod(
        pod.namespace,
        "",
        "",
        spec,
        spec,
        pod.placement,
        pod.labels,
        owner=pod.owner,
        gates=pod.gates,
        claims=pod.claims,
    )


def pod_from(workload: Workload, template: PodSpec, view: ClusterView) -> Pod:
    """A template's labels are not cached, so it has those that the selector asks for."""
    spec = as_created(template, view.limit_range(workload.namespace))
    wanted = workload.selector.requirements if workload.selector else ()
    labels = {
        each.key: next(iter(each.values), "")
        for each in wanted
        if each.operator in ("In", "Exists")
    }
    return Pod(
        workload.namespace, "", "", spec, spec, workload.placement, labels, owner=workload.ref
    )
