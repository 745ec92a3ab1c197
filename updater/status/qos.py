"""Telling a user that sizing changes a pod's QoS class, and with it when a node evicts the pod."""

from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.footprint import Qos, qos_of
from vpa.model.lint import Finding
from vpa.model.resources import RESOURCES


def class_change(workload: WorkloadSnapshot) -> Finding | None:
    causes = []
    for resource in RESOURCES:
        rule, _, ceiling = workload.settings.limit(resource)
        causes += [f"{resource}-limit: {rule}"] if rule != "ratio" else []
        causes += [f"{resource}-limit-ceiling"] if ceiling else []
    if any(policy.requests_only for policy in workload.vpa.policies):
        causes.append("controlledValues: RequestsOnly")
    if not (causes and workload.pods):
        return None
    sizing = workload.sizer.predict(max(workload.pods, key=lambda pod: pod.created_at))
    before, after = qos_of(sizing.before), qos_of(sizing.after)
    # Giving a pod its first requests is what a VPA is for.
    if before in (after, Qos.BEST_EFFORT):
        return None
    message = f"sized pods are {after}, where their template is {before}, under {', '.join(causes)}"
    return Finding("QoSClassChanged", message)
