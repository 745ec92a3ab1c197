"""The fleet: Deployments whose pods are 12 KB with two containers, their VPAs, and their usage."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recommender.history.table import Floats, Ints
from vpa.model.times import DAY, MINUTE, format_instant
from vpa.sandbox import kubelet, manifests
from vpa.sandbox.manifests import Manifest

CONTAINERS = ("app", "proxy")
PODS_A_NODE = 100
NOISE = 0.96, 1.04
_SETTINGS = 18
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
_random = np.random.default_rng(1)


@dataclass(frozen=True, slots=True)
class Member:
    namespace: str
    number: int

    @property
    def name(self) -> str:
        return f"service-{self.number}"


@dataclass(frozen=True, slots=True)
class Fleet:
    vpas: int
    replicas: int = 10
    namespaces: int = 100
    prefix: str = "team"

    def __iter__(self) -> Iterator[Member]:
        return (Member(f"{self.prefix}-{n % self.namespaces}", n) for n in range(self.vpas))

    @property
    def pods(self) -> int:
        return self.vpas * self.replicas

    @property
    def nodes(self) -> int:
        return self.pods // PODS_A_NODE + 2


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


def usage(numbers: Ints, container: str, at: float) -> Floats:
    """With noise, which makes 2 to 5% between two scrapes."""
    return np.array(waves(numbers, container, at)) * _random.uniform(*NOISE, (2, len(numbers)))


def sizes(number: int, container: str, times: float) -> dict[str, str]:
    millis, used_bytes = typical(number, container)
    return {"cpu": f"{int(millis * times)}m", "memory": f"{int(used_bytes * times) >> 20}Mi"}


def deployment(member: Member, replicas: int, release: int = 1) -> Manifest:
    labels = {f"app.kubernetes.io/{key}": member.name for key in ("name", "instance", "part-of")}
    return manifests.deployment(
        member.namespace,
        member.name,
        *(_container(member.number, name, release) for name in CONTAINERS),
        replicas=replicas,
        labels=labels,
        annotations={"checksum/config": f"{release:064}", "prometheus.io/scrape": "true"},
    )


def vpa(member: Member) -> Manifest:
    return manifests.vpa(member.namespace, member.name, mode="Recreate")


def demanding_vpa(member: Member) -> Manifest:
    """With a `minAllowed` for which all of its pods must be replaced."""
    policy = {"containerName": "app", "minAllowed": sizes(member.number, "app", 2)}
    return manifests.vpa(member.namespace, member.name, container_policies=[policy])


def advice(member: Member) -> Manifest:
    """A status like the recommender's."""
    times = {"lowerBound": 1.1, "target": 1.3, "uncappedTarget": 1.3, "upperBound": 2.7}
    entries = [
        {"containerName": name, **{key: sizes(member.number, name, x) for key, x in times.items()}}
        for name in CONTAINERS
    ]
    return {"recommendation": {"containerRecommendations": entries}}


def owned_by(owner: Manifest, kind: str) -> Manifest:
    """The metadata that a controller gives to what it creates."""
    meta = owner["metadata"]
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": meta["name"], "uid": meta["uid"]}
    return {"namespace": meta["namespace"], "ownerReferences": [reference | {"controller": True}]}


def new_pod(replica_set: Manifest) -> Manifest:
    """As the webhook is shown it."""
    template = replica_set["spec"]["template"]
    metadata = template["metadata"] | owned_by(replica_set, "ReplicaSet")
    metadata |= {"generateName": f"{replica_set['metadata']['name']}-"}
    spec = _DEFAULTS | template["spec"]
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


def _fields(value: object) -> Manifest:
    if isinstance(value, dict):
        return {f"f:{key}": _fields(each) for key, each in value.items()}
    if isinstance(value, list):
        named = (each for each in value if isinstance(each, dict) and "name" in each)
        return {f'k:{{"name":"{each["name"]}"}}': {".": {}, **_fields(each)} for each in named}
    return {}


def _container(number: int, name: str, release: int) -> Manifest:
    times = 1.55  # Of its typical usage, which is within the bounds of its advice.
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    return {
        "name": name,
        "image": f"registry.example/team/{name}-{number}:1.{release}",
        "env": [
            {"name": f"SERVICE_SETTING_{n}", "value": f"value-{n}-of-{name}-in-service-{number}"}
            for n in range(_SETTINGS)
        ],
        "resources": {
            "requests": sizes(number, name, times),
            "limits": sizes(number, name, 2 * times),
        },
        "readinessProbe": probe,
        "livenessProbe": probe,
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }
