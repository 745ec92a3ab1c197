"""A scripted cluster, for sizes and spans of time that a real control plane would not fit into.

It keeps objects as JSON and plays the controllers, the nodes and the webhook. It validates nothing.
"""

import itertools
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from operator import itemgetter

import msgspec
import numpy as np

from bench.fleet import objects
from vpa.kube.client import ApiError
from vpa.kube.reflector import Key
from vpa.model.pod import OBSERVED_ANNOTATION, UPDATES_ANNOTATION
from vpa.model.times import format_instant
from vpa.sandbox.manifests import Manifest

VPAS = "verticalpodautoscalers"
_OLD_REPLICA_SETS = 2
_PODS_A_CHUNK = 1000
_POD_METRICS = (
    '{"metadata":{"name":"%s","namespace":"%s","creationTimestamp":"%s","labels":%s},'
    '"timestamp":"%s","window":"15.2s","containers":['
    '{"name":"app","usage":{"cpu":"%dn","memory":"%dKi"}},'
    '{"name":"proxy","usage":{"cpu":"%dn","memory":"%dKi"}}]}'
)


def route(path: str) -> tuple[str, Key, str]:
    """The plural, the namespace and name, and the subresource."""
    parts = path.split("/")[4 if path.startswith("/apis/") else 3 :]
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces":
        _, namespace, *parts = parts
    plural, name, subresource = (*parts, "", "", "")[:3]
    return plural, (namespace, name), subresource


class StandIn:
    def __init__(self, nodes: int, now: Callable[[], float]) -> None:
        self.stored: dict[str, dict[Key, bytes]] = defaultdict(dict)
        self.version = 0
        # Each is called with the plural, the type of the watch event and the object.
        self.listeners: list[Callable[[str, str, bytes], None]] = []
        self._now = now
        self._nodes = itertools.cycle([f"node-{n}" for n in range(nodes)])
        self._serials = itertools.count()
        # By Deployment, its ReplicaSets with the newest last, and its pods.
        self._replica_sets: dict[Key, list[Key]] = defaultdict(list)
        self._pods: dict[Key, list[Key]] = defaultdict(list)
        self._labels: dict[Key, str] = {}
        for name in itertools.islice(self._nodes, nodes):
            status = {"allocatable": {"cpu": "192", "memory": "768Gi", "pods": "250"}}
            self._put("nodes", {"metadata": {"name": name}, "status": status})

    def write(self, method: str, path: str, body: object) -> bytes:
        """Raises ApiError."""
        plural, key, subresource = route(path)
        if plural == "events":
            return b"{}"
        if subresource == "eviction":
            return self._evict(key)
        if method == "DELETE":
            return self._delete(plural, key)
        if isinstance(body, list):
            return self._put(plural, _json_patched(self._read(plural, key), body))
        assert isinstance(body, dict)
        key = key[0], key[1] or body["metadata"]["name"]
        if method == "POST" and key in self.stored[plural]:
            raise ApiError(HTTPStatus.CONFLICT, f"{path} already has {key[1]}")
        thing = self._read(plural, key) if subresource or key in self.stored[plural] else None
        if thing is None:
            stamps = {"uid": str(uuid.uuid4()), "creationTimestamp": format_instant(self._now())}
            thing = {"metadata": {"namespace": key[0], "generation": 1, **stamps}}
        elif body.get("metadata", {}).get("resourceVersion") not in (None, _version(thing)):
            raise ApiError(HTTPStatus.CONFLICT, f"{path} has been modified")
        thing = _merged(thing, body)
        if plural == "deployments":
            self._roll_out(key, thing)
            status = dict.fromkeys(("replicas", "readyReplicas"), thing["spec"]["replicas"])
            thing = objects.managed(thing | {"status": status})
        return self._put(plural, thing)

    def get(self, plural: str, key: Key) -> bytes:
        if key not in self.stored[plural]:
            raise ApiError(HTTPStatus.NOT_FOUND, f"{plural} {key[1]} not found")
        return self.stored[plural][key]

    def listed(self, plural: str, namespace: str, query: Mapping[str, str]) -> list[bytes]:
        """Of selectors it knows only a name, and labels with their values."""
        stored = self.stored[plural]
        if name := query.get("fieldSelector", "").partition("metadata.name=")[2]:
            return [stored[namespace, name]] if (namespace, name) in stored else []
        terms = filter(None, query.get("labelSelector", "").split(","))
        labels = [f'"{term}"'.replace("=", '":"').encode() for term in terms]
        # With as little as can be for each object, since every program's Lease waits meanwhile.
        keys = [key for key in stored if key[0] == namespace] if namespace else stored
        found = [stored[key] for key in sorted(keys, key=itemgetter(0))]
        for label in labels:
            found = [thing for thing in found if label in thing]
        return found

    def pod_metrics(self) -> Iterator[bytes]:
        """The answer of metrics-server, which repeats each pod's labels, in pieces."""
        pods, now = list(self._labels.items()), self._now()
        at = format_instant(now)
        yield b'{"kind":"PodMetricsList","apiVersion":"metrics.k8s.io/v1beta1","items":['
        for start in range(0, len(pods), _PODS_A_CHUNK):
            chunk = pods[start : start + _PODS_A_CHUNK]
            numbers = np.array([objects.number_of(name) for (_, name), _ in chunk])
            columns = [
                (amounts * unit).astype(int).tolist()
                for name in objects.CONTAINERS
                for amounts, unit in zip(
                    objects.usage(numbers, name, now), (1e6, 2**-10), strict=True
                )
            ]
            items = (
                _POD_METRICS % (name, namespace, at, labels, at, *amounts)
                for ((namespace, name), labels), *amounts in zip(chunk, *columns, strict=True)
            )
            yield (("," if start else "") + ",".join(items)).encode()
        yield b"]}"

    def _roll_out(self, key: Key, deployment: Manifest) -> None:
        spec, revision = deployment["spec"], f"{next(self._serials):010x}"
        template = _merged(
            spec["template"], {"metadata": {"labels": {"pod-template-hash": revision}}}
        )
        metadata = objects.owned_by(deployment, "Deployment")
        metadata |= {"name": f"{key[1]}-{revision}", "uid": str(uuid.uuid4())}
        replica_set = {"metadata": metadata, "spec": spec | {"template": template}}
        replica_set["status"] = {"replicas": spec["replicas"]}
        self._put("replicasets", objects.managed(replica_set))
        pod, old_pods = self._admitted(key, replica_set), self._pods.pop(key, [])
        for _ in range(spec["replicas"]):
            self._start(key, pod)
        for old in old_pods:
            self._delete("pods", old)
        history, none = self._replica_sets[key], {"replicas": 0}
        for old in history[-1:]:
            emptied = _merged(self._read("replicasets", old), {"spec": none, "status": none})
            self._put("replicasets", emptied)
        history.append((key[0], metadata["name"]))
        while len(history) > _OLD_REPLICA_SETS + 1:
            self._delete("replicasets", history.pop(0))

    def _admitted(self, key: Key, replica_set: Manifest) -> Manifest:
        pod = objects.new_pod(replica_set)
        status = self._read(VPAS, key).get("status", {}) if key in self.stored[VPAS] else {}
        entries = status.get("recommendation", {}).get("containerRecommendations") or ()
        targets = {each["containerName"]: each["target"] for each in entries}
        if not targets:
            return pod
        containers = [
            each | {"resources": {"requests": targets[each["name"]]}}
            for each in pod["spec"]["containers"]
        ]
        notes = {OBSERVED_ANNOTATION: ", ".join(targets), UPDATES_ANNOTATION: f"By {key[1]}"}
        return _merged(
            pod, {"metadata": {"annotations": notes}, "spec": {"containers": containers}}
        )

    def _start(self, workload: Key, pod: Manifest) -> None:
        key = workload[0], f"{pod['metadata']['generateName']}{next(self._serials):05x}"
        self._put("pods", objects.running(pod, key[1], next(self._nodes), since=self._now()))
        self._pods[workload].append(key)
        self._labels[key] = msgspec.json.encode(pod["metadata"]["labels"]).decode()

    def _evict(self, key: Key) -> bytes:
        workload = key[0], objects.Member(key[0], objects.number_of(key[1])).name
        self._delete("pods", key)
        self._pods[workload].remove(key)
        replica_set = self._read("replicasets", self._replica_sets[workload][-1])
        self._start(workload, self._admitted(workload, replica_set))
        return b"{}"

    def _tell(self, plural: str, event: str, thing: bytes) -> None:
        for listener in self.listeners:
            listener(plural, event, thing)

    def _read(self, plural: str, key: Key) -> Manifest:
        return msgspec.json.decode(self.get(plural, key))

    def _put(self, plural: str, thing: Manifest) -> bytes:
        self.version += 1
        meta = thing["metadata"] | {"resourceVersion": str(self.version)}
        key, stored = (meta.get("namespace", ""), meta["name"]), self.stored[plural]
        event = "MODIFIED" if key in stored else "ADDED"
        stored[key] = msgspec.json.encode(thing | {"metadata": meta})
        self._tell(plural, event, stored[key])
        return stored[key]

    def _delete(self, plural: str, key: Key) -> bytes:
        thing = self._read(plural, key)
        del self.stored[plural][key]
        self.version += 1
        thing["metadata"]["resourceVersion"] = str(self.version)
        self._tell(plural, "DELETED", msgspec.json.encode(thing))
        if plural == "pods":
            del self._labels[key]
        elif plural == "deployments":
            for owned, keys in (("pods", self._pods), ("replicasets", self._replica_sets)):
                for each in keys.pop(key, ()):
                    self._delete(owned, each)
        return b"{}"


def _version(thing: Manifest) -> str:
    return str(thing["metadata"]["resourceVersion"])


def _merged(thing: Manifest, patch: Manifest) -> Manifest:
    merged = thing | {
        key: _merged(thing[key], new)
        if isinstance(new, dict) and isinstance(thing.get(key), dict)
        else new
        for key, new in patch.items()
    }
    return {key: value for key, value in merged.items() if value is not None}


def _json_patched(thing: Manifest, operations: list[Manifest]) -> Manifest:
    for operation in operations:
        *parents, last = (part.replace("~1", "/") for part in operation["path"].split("/")[1:])
        parent = thing
        for part in parents:
            parent = parent[part]
        if operation["op"] != "test":
            parent[last] = operation["value"]
    return thing
