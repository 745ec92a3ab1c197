"""A workload whose pods are 12 KB with two containers, its VPA, its usage, and the nodes."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recommender.history.table import Floats, Ints
from vpa.model.times import DAY, MINUTE, format_instant
from vpa.sandbox import kubelet, manifests, pod_script
from vpa.sandbox.manifests import Manifest

CONTAINERS = ("app", "proxy")
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
JOB_EVERY_MINUTES, JOB_MINUTES = 5, 3
NOISE = 0.96, 1.04
_SETTINGS = 18
_NODE_CORES = 32, 48, 64, 96, 192
# Of typical usage. The request is within the bounds of its advice, and the limit is twice that.
REQUEST = 1.55
_RAISED_REQUEST, _LOWERED_REQUEST, _HARMFUL_LIMIT = 2, 1.05, 2.25
# By what a pod suffers under too low a limit, the annotations that say which limit and how soon.
HARMS = {
    "oom": (pod_script.HOLDS, pod_script.HOLDS_AFTER),
    "unready": (pod_script.SICK_BELOW, pod_script.SICK_AFTER),
}
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
]
# What the API server adds to each pod.
_DEFAULTS = {
    "volumes": [{"name": "kube-api-access", "projected": {"sources": _TOKEN_SOURCES}}],
    "tolerations": [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        for key in ("not-ready", "unreachable")
    ],
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "serviceAccountName": "default",
    "schedulerName": "default-scheduler",
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
}


@dataclass(frozen=True, slots=True)
class Member:
    namespace: str
    number: int
    kind: str = "Deployment"
    replicas: int = 10
    mode: str = "Recreate"
    # Names and values: the annotations of its VPA, and the labels by which policies select it.
    settings: tuple[tuple[str, str], ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    owned_by_policy: bool = False
    has_hpa: bool = False
    has_history: bool = True
    # What the busy act does to its size, `raise` or `lower`, and a key of HARMS.
    change: str = ""
    harm: str = ""

    @property
    def name(self) -> str:
        return f"service-{self.number}"

    @property
    def vpa_name(self) -> str:
        return f"{self.name}-{self.kind.lower()}" if self.owned_by_policy else self.name

    @property
    def reference(self) -> Manifest:
        return {"apiVersion": _api_version(self.kind), "kind": self.kind, "name": self.name}


@dataclass(frozen=True, slots=True)
class Fleet:
    """Of Deployments alone."""

    vpas: int
    replicas: int = 10
    namespaces: int = 100
    prefix: str = "team"

    def __iter__(self) -> Iterator[Member]:
        for n in range(self.vpas):
            yield Member(f"{self.prefix}-{n % self.namespaces}", n, replicas=self.replicas)


def number_of(name: str) -> int:
    """Of the workload that this VPA, ReplicaSet or pod belongs to."""
    return int(name.split("-")[1])


def typical(number: Any, container: str) -> tuple[Any, Any]:
    """Millicores and bytes, of one workload or an array. Workloads differ twentyfold."""
    size = 20 ** (number * 0.618034 % 1) if container == "app" else 1 + number * 0.414214 % 1
    return 50 * size, 150e6 * size


def waves(number: Any, container: str, at: float) -> tuple[Any, Any]:
    """A daily one, and for CPU a faster one too."""
    millis, used_bytes = typical(number, container)
    daily, faster = (np.sin(2 * np.pi * at / each + number) for each in (DAY, 23 * MINUTE))
    return millis * (1 + 0.15 * daily + 0.1 * faster), used_bytes * (1 + 0.05 * daily)


def usage(numbers: Ints, serials: Ints, container: str, at: float) -> Floats:
    """With noise of 2 to 5% between two scrapes, decided by the pod's serial and the time."""
    chance = np.sin(np.outer((1.1, 2.3), serials + len(container)) + at % DAY) * 1e4 % 1
    return np.array(waves(numbers, container, at)) * np.interp(chance, (0, 1), NOISE)


def sizes(number: int, container: str, times: float) -> dict[str, str]:
    millis, used_bytes = typical(number, container)
    return {"cpu": f"{int(millis * times)}m", "memory": f"{int(used_bytes * times) >> 20}Mi"}


def deployment(member: Member, replicas: int, release: int = 1) -> Manifest:
    labels = {f"app.kubernetes.io/{key}": member.name for key in ("name", "instance", "part-of")}
    notes = {"checksum/config": f"{release:064}", "prometheus.io/scrape": "true"}
    app, proxy = (_container(member.number, name, release) for name in CONTAINERS)
    if member.harm:
        below, after = HARMS[member.harm]
        notes |= {below: sizes(member.number, "app", _HARMFUL_LIMIT)["memory"], after: "90"}
        # A simulated node holds each container to the annotation.
        del proxy["resources"]["limits"]["memory"]
    return manifests.deployment(
        member.namespace,
        member.name,
        app,
        proxy,
        replicas=replicas,
        labels=labels,
        annotations=notes,
    )


def workload(member: Member, release: int = 1) -> Manifest:
    thing = deployment(member, member.replicas, release)
    spec = thing["spec"]
    if member.kind == "DaemonSet":
        del spec["replicas"]
    elif member.kind == "StatefulSet":
        spec |= {"serviceName": member.name, "podManagementPolicy": "Parallel"}
    elif member.kind == "CronJob":
        template = spec["template"]
        template["spec"]["restartPolicy"] = "Never"
        template["metadata"]["annotations"][pod_script.RUN_FOR] = str(JOB_MINUTES * 60)
        spec = {
            "schedule": f"{member.number % JOB_EVERY_MINUTES}-59/{JOB_EVERY_MINUTES} * * * *",
            "successfulJobsHistoryLimit": 0,
            "jobTemplate": {"spec": {"template": template}},
        }
    metadata = thing["metadata"] | {"labels": {"app": member.name, **dict(member.labels)}}
    head = {"apiVersion": _api_version(member.kind), "kind": member.kind}
    return head | {"metadata": metadata, "spec": spec}


def vpa(member: Member) -> Manifest:
    thing = manifests.vpa(
        member.namespace, member.name, mode=member.mode, targetRef=member.reference
    )
    thing["metadata"]["annotations"] = {f"snug.vpa/{name}": text for name, text in member.settings}
    return thing


def demanding_vpa(member: Member) -> Manifest:
    """With a bound for which all of its pods must change."""
    bound = {"minAllowed": sizes(member.number, "app", _RAISED_REQUEST)}
    if member.change == "lower":
        bound = {"maxAllowed": {"memory": sizes(member.number, "app", _LOWERED_REQUEST)["memory"]}}
    thing = vpa(member)
    thing["spec"]["resourcePolicy"] = {"containerPolicies": [{"containerName": "app", **bound}]}
    return thing


def node(number: int) -> Manifest:
    name, cores = f"node-{number}", _NODE_CORES[number % len(_NODE_CORES)]
    labels = {
        "kubernetes.io/hostname": name,
        "topology.kubernetes.io/zone": f"zone-{number % 3}",
        INSTANCE_TYPE: f"cores-{cores}",
    }
    size = {"cpu": str(cores), "memory": f"{4 * cores}Gi", "pods": "250"}
    images = [
        {"names": [f"registry.example/{n}@sha256:{n:064}"], "sizeBytes": n} for n in range(30)
    ]
    ready = {"type": "Ready", "status": "True"}
    status = {"capacity": size, "allocatable": size, "conditions": [ready], "images": images}
    return {"metadata": {"name": name, "labels": labels}, "spec": {}, "status": status}


def advice(member: Member) -> Manifest:
    """A status like the recommender's."""
    times = {"lowerBound": 1.1, "target": 1.3, "uncappedTarget": 1.3, "upperBound": 2.7}
    entries = [
        {"containerName": name, **{key: sizes(member.number, name, x) for key, x in times.items()}}
        for name in CONTAINERS
    ]
    return {"recommendation": {"containerRecommendations": entries}}


def owned_by(owner: Manifest) -> Manifest:
    """The metadata that a controller gives to what it creates."""
    meta, kind = owner["metadata"], owner["kind"]
    reference = {"apiVersion": _api_version(kind), "kind": kind, "controller": True}
    reference |= {"name": meta["name"], "uid": meta["uid"]}
    return {"namespace": meta["namespace"], "ownerReferences": [reference]}


def new_pod(owner: Manifest, index: int = 0) -> Manifest:
    """As the webhook is shown it. `index` is a StatefulSet's ordinal or a DaemonSet's node."""
    template, prefix = owner["spec"]["template"], f"{owner['metadata']['name']}-"
    metadata = template["metadata"] | owned_by(owner) | {"generateName": prefix}
    spec = _DEFAULTS | template["spec"]
    if owner["kind"] == "StatefulSet":
        name = f"{prefix}{index}"
        own = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(index),
        }
        metadata |= {"name": name, "labels": metadata["labels"] | own}
        spec |= {"hostname": name}
    elif owner["kind"] == "DaemonSet":
        term = {
            "matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"node-{index}"]}]
        }
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec |= {"affinity": {"nodeAffinity": required}}
    return managed({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def running(pod: Manifest, name: str, node: str, *, since: float) -> Manifest:
    stamps = {"name": name, "uid": str(uuid.uuid4()), "creationTimestamp": format_instant(since)}
    spec = pod["spec"] | {"nodeName": node}
    pod = pod | {"metadata": pod["metadata"] | stamps, "spec": spec, "status": {"conditions": []}}
    kubelet.start(pod, at=since)
    kubelet.report_readiness(pod, probes_pass=True, now=since)
    entry = {"manager": "kubelet", "operation": "Update", "fieldsV1": _fields(pod["status"])}
    pod["metadata"]["managedFields"] = [*pod["metadata"]["managedFields"], entry]
    return pod


def managed(thing: Manifest) -> Manifest:
    """With the record of its fields that the API server adds, a third of an object's size."""
    fields = _fields({key: thing[key] for key in ("metadata", "spec")})
    entry = {"manager": "kube-controller-manager", "operation": "Update", "fieldsV1": fields}
    return thing | {"metadata": thing["metadata"] | {"managedFields": [entry]}}


def _api_version(kind: str) -> str:
    return "batch/v1" if kind.endswith("Job") else "apps/v1"


def _fields(value: object) -> Manifest:
    if isinstance(value, dict):
        return {f"f:{key}": _fields(each) for key, each in value.items()}
    if isinstance(value, list):
        named = (each for each in value if isinstance(each, dict) and "name" in each)
        return {f'k:{{"name":"{each["name"]}"}}': {".": {}, **_fields(each)} for each in named}
    return {}


def _container(number: int, name: str, release: int) -> Manifest:
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    return {
        "name": name,
        "image": f"registry.example/team/{name}-{number}:1.{release}",
        "env": [
            {"name": f"SERVICE_SETTING_{n}", "value": f"value-{n}-of-{name}-in-service-{number}"}
            for n in range(_SETTINGS)
        ],
        "resources": {
            "requests": sizes(number, name, REQUEST),
            "limits": sizes(number, name, 2 * REQUEST),
        },
        "readinessProbe": probe,
        "livenessProbe": probe,
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }
