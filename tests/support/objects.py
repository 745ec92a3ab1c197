"""Builders for the objects that the guards look at, and for advice."""

from vpa.model.quantity import parse_quantity
from vpa.model.resources import amount_of, quantity_of


def advice(container="app", *, lower=None, upper=None, **target):
    """One container's recommendation. Unless they are given, the bounds are 10% off the target."""

    def scaled(factor):
        return {
            name: str(quantity_of(name, int(amount_of(name, parse_quantity(text)) * factor)))
            for name, text in target.items()
        }

    return {
        "containerName": container,
        "target": target,
        "lowerBound": scaled(0.9) | (lower or {}),
        "upperBound": scaled(1.1) | (upper or {}),
    }


def recommendation(*entries):
    return {"recommendation": {"containerRecommendations": list(entries)}}


def namespaced(api_version, kind, namespace, name, **spec):
    meta = {"namespace": namespace, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec}


def limit_range(namespace, *items, name="limits"):
    return namespaced("v1", "LimitRange", namespace, name, limits=list(items))


def quota(namespace, hard, *, name="team", used=None, **spec):
    thing = namespaced("v1", "ResourceQuota", namespace, name, hard=hard, **spec)
    return thing | ({"status": {"used": used}} if used else {})


def hpa(namespace, name, resource="cpu", *, container=None, **target):
    target = target or {"type": "Utilization", "averageUtilization": 60}
    measured = {"name": resource, "target": target}
    metric = {"type": "Resource", "resource": measured}
    if container:
        metric = {
            "type": "ContainerResource",
            "containerResource": measured | {"container": container},
        }
    return namespaced(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        namespace,
        name,
        scaleTargetRef={"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        minReplicas=2,
        maxReplicas=2,
        metrics=[metric],
    )


def node(name, cpu="4", memory="8Gi", labels=None, **spec):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec,
        "status": {"allocatable": {"cpu": cpu, "memory": memory}},
    }


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def affinity(*terms):
    """Each term is a list of requirements on a node's labels."""
    return _required([{"matchExpressions": each} for each in terms])


def volume(namespace, claim, key, *values, phase="Bound"):
    """A PersistentVolume that only nodes with such a label can reach."""
    terms = [{"matchExpressions": [requirement(key, "In", *values)]}]
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"{namespace}-{claim}"},
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/mnt/data"},
            "claimRef": {"namespace": namespace, "name": claim},
            "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
        },
        "status": {"phase": phase},
    }


def mounting(*claims):
    return {"volumes": [{"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims]}


def tied_to(*nodes):
    """The part of a pod's spec by which a DaemonSet's controller gives it its node."""
    return _required([{"matchFields": [requirement("metadata.name", "In", n)]} for n in nodes])


def _required(terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def restarts_for(*resources):
    return [{"resourceName": name, "restartPolicy": "RestartContainer"} for name in resources]


def requests(pod, container="app", side="requests"):
    spec = pod["spec"]
    every = spec["containers"] + spec.get("initContainers", [])
    return next(c for c in every if c["name"] == container).get("resources", {}).get(side, {})


def policy(name, **spec):
    return {
        "apiVersion": "snug.vpa/v1alpha1",
        "kind": "AutoscalingPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }
