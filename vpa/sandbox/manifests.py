"""Small Kubernetes objects as plain dicts. Extra keywords are fields, spelled as in YAML."""

from collections.abc import Mapping, Sequence
from typing import Any

Manifest = dict[str, Any]


def namespace(name: str, labels: Mapping[str, str] | None = None) -> Manifest:
    metadata = {"name": name, "labels": dict(labels or {})}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def container(
    name: str = "app",
    *,
    cpu: str | None = None,
    memory: str | None = None,
    cpu_limit: str | None = None,
    memory_limit: str | None = None,
    **fields: Any,
) -> Manifest:
    resources = _present(
        requests=_present(cpu=cpu, memory=memory) or None,
        limits=_present(cpu=cpu_limit, memory=memory_limit) or None,
    )
    return {"name": name, "image": "simulated", "resources": resources, **fields}


def pod_template(
    name: str,
    *containers: Manifest,
    annotations: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    **pod_spec: Any,
) -> Manifest:
    """A template labelled `app=<name>`, by default with one container that requests nothing."""
    return {
        "metadata": {
            "labels": {"app": name, **(labels or {})},
            "annotations": dict(annotations or {}),
        },
        "spec": {"containers": list(containers) or [container()], **pod_spec},
    }


def pod(namespace: str, name: str, *containers: Manifest, **template: Any) -> Manifest:
    body = pod_template(name, *containers, **template)
    body["metadata"] |= {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "Pod", **body}


def deployment(
    namespace: str, name: str, *containers: Manifest, replicas: int = 2, **template: Any
) -> Manifest:
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name, *containers, **template),
    }
    return _object("apps/v1", "Deployment", namespace, name, spec)


def job(namespace: str, name: str, *containers: Manifest, **template: Any) -> Manifest:
    spec = {"template": pod_template(name, *containers, **{"restartPolicy": "Never", **template})}
    return _object("batch/v1", "Job", namespace, name, spec)


def vpa(
    namespace: str,
    name: str,
    *,
    mode: str | None = "Recreate",
    container_policies: Sequence[Manifest] = (),
    **spec: Any,
) -> Manifest:
    """A VPA for the Deployment of the same name, unless `targetRef` says otherwise."""
    spec.setdefault("targetRef", {"apiVersion": "apps/v1", "kind": "Deployment", "name": name})
    if mode is not None:
        spec["updatePolicy"] = {"updateMode": mode, **spec.get("updatePolicy", {})}
    if container_policies:
        spec["resourcePolicy"] = {"containerPolicies": list(container_policies)}
    return _object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", namespace, name, spec)


def pod_disruption_budget(namespace: str, name: str, **spec: Any) -> Manifest:
    """A budget for the workload of the same name. Give `maxUnavailable` or `minAvailable`."""
    spec.setdefault("selector", {"matchLabels": {"app": name}})
    return _object("policy/v1", "PodDisruptionBudget", namespace, name, spec)


def _object(api_version: str, kind: str, namespace: str, name: str, spec: Manifest) -> Manifest:
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _present(**fields: Any) -> Manifest:
    return {name: value for name, value in fields.items() if value is not None}
