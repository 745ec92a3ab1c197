"""The neighbours' objects, as their own controllers would have stored them."""

import yaml

from tests.support.custom_kind import definition
from vpa.sandbox import manifests

QUEUE = {"kueue.x-k8s.io/queue-name": "team"}


def node_pool_definition():
    crd = definition("NodePool", scale=False)
    crd["metadata"]["name"] = "nodepools.karpenter.sh"
    crd["spec"] |= {"group": "karpenter.sh", "scope": "Cluster"}
    return crd


def node_pool(
    name="default", *, limits=None, used=None, labels=None, ready="True", replicas=None, **node_spec
):
    template = {"metadata": {"labels": labels or {}}, "spec": node_spec}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"limits": limits or {}, "template": template}
        | ({"replicas": replicas} if replicas else {}),
        "status": {"resources": used or {}, "conditions": [{"type": "Ready", "status": ready}]},
    }


def autoscaler_status(*sizes):
    """Each size is a node group's target and maximum, and may go on with its `scaleUp.status`."""
    groups = [
        {
            "name": f"group-{n}",
            "health": {"cloudProviderTarget": target, "minSize": 1, "maxSize": most},
            "scaleUp": {"status": next(iter(scale_up), "NoActivity")},
        }
        for n, (target, most, *scale_up) in enumerate(sizes)
    ]
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "kube-system", "name": "cluster-autoscaler-status"},
        "data": {"status": yaml.safe_dump({"autoscalerStatus": "Running", "nodeGroups": groups})},
    }


def queued_job(namespace, name, *containers, owner=None, labels=QUEUE, suspend=True):
    job = manifests.job(namespace, name, *containers)
    job["metadata"] |= {"labels": labels, "ownerReferences": [owner] if owner else []}
    job["spec"]["suspend"] = suspend
    return job
