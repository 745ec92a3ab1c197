"""The scripted cluster's controllers and kubelets. They act only in `step`."""

import asyncio
import itertools
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec

from bench.fleet import objects
from bench.fleet.reviews import patch_in, review_of
from bench.fleet.store import Store, json_patched, merged
from vpa.kube.reflector import Key
from vpa.model.quantity import parse_quantity
from vpa.model.times import format_instant
from vpa.sandbox import kubelet
from vpa.sandbox.manifests import Manifest

WORKLOADS = "deployments", "statefulsets", "daemonsets", "cronjobs"
_OLD_REPLICA_SETS = 2
_NODE_REPORT_MINUTES = 5


@dataclass(slots=True)
class _Workload:
    plural: str
    # What its pods were made from: a generation or a Job's number. 0 stands for no pods.
    revision: int = 0
    # By ordinal or node.
    pods: dict[int, Key] = field(default_factory=dict)
    # Its ReplicaSets or its Job, the newest last.
    owned: list[Key] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class RunningPod:
    workload: Key
    index: int
    serial: int
    labels: str


class Controllers:
    def __init__(self, store: Store, nodes: int, now: Callable[[], float]) -> None:
        self.pods: dict[Key, RunningPod] = {}
        # Answers an AdmissionReview. Without it, pods get their template's size.
        self.webhook: Callable[[bytes], Awaitable[bytes]] | None = None
        self._store, self._nodes, self._now = store, nodes, now
        self._serials = itertools.count()
        self._workloads: dict[Key, _Workload] = {}
        self._changed: set[Key] = set()
        # When a pod's kubelet next looks at it, and the pods that have too low a limit.
        self._due_at: dict[Key, float] = {}
        self._harmed: set[Key] = set()
        self._minute = 0
        for number in range(nodes):
            store.put("nodes", objects.node(number))

    def follow(self, plural: str, key: Key) -> None:
        """Call when a workload has been written or deleted."""
        self._workloads.setdefault(key, _Workload(plural))
        self._changed.add(key)

    def resized(self, pod: Key) -> None:
        self._due_at[pod] = self._now()

    def lacks_a_pod(self, workload: Key) -> bool:
        return workload in self._changed

    def remove(self, key: Key) -> None:
        ending = {"metadata": {"deletionTimestamp": format_instant(self._now())}}
        self._store.patch("pods", key, ending)
        self._store.delete("pods", key)
        pod = self.pods.pop(key)
        del self._workloads[pod.workload].pods[pod.index]
        self._changed.add(pod.workload)
        self._due_at.pop(key, None)
        self._harmed.discard(key)

    async def step(self) -> None:
        if self._minute != (minute := int(self._now() // 60)):
            self._minute = minute
            self._report()
            self._changed.update(self._store.stored["cronjobs"])
        for key in sorted(self._changed):
            await self._reconcile(key)
            await asyncio.sleep(0)
        for key in [key for key, at in self._due_at.items() if at <= self._now()]:
            self._run(key)

    def _report(self) -> None:
        """What kubelets and the HPA controller write even when nothing happens."""
        status = {"status": {"lastReport": self._minute}}
        nodes = list(self._store.stored["nodes"])
        for key in nodes[self._minute % _NODE_REPORT_MINUTES :: _NODE_REPORT_MINUTES]:
            self._store.patch("nodes", key, status)
        for key in list(self._store.stored["horizontalpodautoscalers"]):
            self._store.patch("horizontalpodautoscalers", key, status)

    async def _reconcile(self, key: Key) -> None:
        store, workload = self._store, self._workloads[key]
        thing = store.read(workload.plural, key) if key in store.stored[workload.plural] else None
        revision = self._revision(thing) if thing else 0
        if revision != workload.revision:
            self._retire(workload, keep=_OLD_REPLICA_SETS if revision else 0)
            workload.revision = revision
            if thing and revision and workload.plural in ("deployments", "cronjobs"):
                self._add_owner(workload, thing)
        self._changed.discard(key)
        if thing is None:
            del self._workloads[key]
            return
        count = self._nodes if workload.plural == "daemonsets" else thing["spec"].get("replicas", 1)
        owner = store.read(_owned(workload), workload.owned[-1]) if workload.owned else thing
        for index in range(count if revision else 0):
            if index not in workload.pods:
                await self._start(key, owner, index)
        if workload.owned:
            self._set_status(_owned(workload), workload.owned[-1], _status(owner, count))
        self._set_status(workload.plural, key, _status(thing, len(workload.pods)))

    def _set_status(self, plural: str, key: Key, status: Manifest) -> None:
        if (
            key in self._store.stored[plural]
            and self._store.read(plural, key).get("status") != status
        ):
            self._store.patch(plural, key, {"status": status})

    def _revision(self, thing: Manifest) -> int:
        if thing["kind"] != "CronJob":
            return int(thing["metadata"]["generation"])
        since = self._minute - objects.number_of(thing["metadata"]["name"])
        number, minutes = divmod(since, objects.JOB_EVERY_MINUTES)
        return number if minutes < objects.JOB_MINUTES else 0

    def _retire(self, workload: _Workload, *, keep: int) -> None:
        for pod in list(workload.pods.values()):
            self.remove(pod)
        while len(workload.owned) > (keep if workload.plural == "deployments" else 0):
            self._store.delete(_owned(workload), workload.owned.pop(0))
        for old in workload.owned[-1:]:
            self._store.patch(
                "replicasets", old, {key: {"replicas": 0} for key in ("spec", "status")}
            )

    def _add_owner(self, workload: _Workload, thing: Manifest) -> None:
        suffix, spec, kind = f"{next(self._serials):010x}", thing["spec"], "ReplicaSet"
        if thing["kind"] == "CronJob":
            spec, kind = spec["jobTemplate"]["spec"], "Job"
        labels = {"labels": {"pod-template-hash" if kind == "ReplicaSet" else "job-name": suffix}}
        spec = merged(spec, {"template": {"metadata": labels}})
        name = f"{thing['metadata']['name']}-{suffix}"
        metadata = objects.owned_by(thing) | {
            "name": name,
            "uid": str(uuid.uuid4()),
            "generation": 1,
        }
        owner = objects.managed({"kind": kind, "metadata": metadata, "spec": spec})
        self._store.put(_owned(workload), owner)
        workload.owned.append((metadata["namespace"], name))

    async def _start(self, workload: Key, owner: Manifest, index: int) -> None:
        pod, serial = objects.new_pod(owner, index), next(self._serials)
        if self.webhook:
            answer = await self.webhook(review_of(pod))
            # A copy, since it shares its parts with the template.
            pod = json_patched(msgspec.json.decode(msgspec.json.encode(pod)), patch_in(answer))
        meta = pod["metadata"]
        key = workload[0], meta.get("name") or f"{meta['generateName']}{serial:05x}"
        node = index if owner["kind"] == "DaemonSet" else serial % self._nodes
        started = objects.running(pod, key[1], f"node-{node}", since=self._now())
        if self.webhook:  # Without one, nothing watches yet.
            self._store.put("pods", started | {"status": {"phase": "Pending"}})
        self._store.put("pods", started)
        self._workloads[workload].pods[index] = key
        labels = msgspec.json.encode(meta["labels"]).decode()
        self.pods[key] = RunningPod(workload, index, serial, labels)
        if _harm(started):
            self._due_at[key] = self._now()

    def _run(self, key: Key) -> None:
        """Carry out a resize. A limit that is too low does harm at each later look."""
        pod, now = self._store.read("pods", key), self._now()
        for spec, status in kubelet.long_running(pod):
            status["resources"] = kubelet.resources_of(spec)
            kubelet.allocate(spec, status)
        harm, seconds = _harm(pod) or ("", 0)
        strikes = bool(harm) and key in self._harmed
        if strikes and harm == "oom":
            kubelet.oom_kill(pod, "app", ran_for=seconds, crash_loop=False, now=now)
        kubelet.report_readiness(pod, probes_pass=not strikes, now=now)
        self._store.put("pods", pod)
        if harm:
            self._harmed.add(key)
            self._due_at[key] = now + seconds
        else:
            self._harmed.discard(key)
            del self._due_at[key]


def _owned(workload: _Workload) -> str:
    return "jobs" if workload.plural == "cronjobs" else "replicasets"


def _harm(pod: Manifest) -> tuple[str, float] | None:
    """What its limit does to it, and after how many seconds."""
    notes = pod["metadata"]["annotations"]
    for harm, (below, after) in objects.HARMS.items():
        if below in notes:
            limit = pod["spec"]["containers"][0]["resources"]["limits"]["memory"]
            if parse_quantity(limit).whole < parse_quantity(notes[below]).whole:
                return harm, float(notes[after])
    return None


def _status(thing: Manifest, pods: int) -> Manifest:
    if thing["kind"] == "CronJob":
        return {"active": [{"kind": "Job"}] * pods}
    names = {
        "Job": ("active",),
        "DaemonSet": ("desiredNumberScheduled", "currentNumberScheduled", "numberReady"),
    }.get(thing["kind"], ("replicas", "readyReplicas", "updatedReplicas"))
    return dict.fromkeys(names, pods) | {"observedGeneration": thing["metadata"]["generation"]}
