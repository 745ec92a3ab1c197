"""Takes the pods on simulated nodes through their lives, prompted by a watch."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus

import msgspec

from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import POD
from vpa.kube.reflector import Cache, Key
from vpa.runtime.logs import Logger
from vpa.sandbox import kubelet
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.pod_script import read_script

log = Logger(__name__)

_WORKERS = 8
_RETRY_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    json: bytes

    def manifest(self) -> Manifest:
        """A copy of its own for the caller to edit."""
        manifest: Manifest = msgspec.json.decode(self.json)
        return manifest


@dataclass(slots=True)
class _Life:
    """The instants that a status cannot give back, since it holds whole seconds."""

    uid: str
    started_at: float
    restarted_at: float
    restarts: int = 0
    alarm: asyncio.TimerHandle | None = None


def _decode(raw: msgspec.Raw) -> Pod:
    metadata = msgspec.json.decode(raw)["metadata"]
    return Pod(metadata["namespace"], metadata["name"], bytes(raw))


class PodRunner:
    def __init__(self, client: Client) -> None:
        self.pods = Cache(client, POD, _decode, index=lambda pod: pod.namespace)
        self.pods.listen(self._on_change)
        self._client = client
        self._allocatable: dict[str, Mapping[str, str]] = {}
        self._lives: dict[Key, _Life] = {}
        # A key waits at most once, which bounds the queue by the number of pods.
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._queued: set[Key] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.pods.run())
            for _ in range(_WORKERS):
                tasks.create_task(self._work())

    async def adopt(self, node: str, allocatable: Mapping[str, str]) -> None:
        """Run the pods that are bound to this node. Those of other nodes are left alone."""
        self._allocatable[node] = allocatable
        for pod in self.pods:
            self._enqueue((pod.namespace, pod.name))

    async def edit(self, namespace: str, name: str, change: Callable[[Manifest], None]) -> None:
        """Change a pod's status, and write it together with all that follows from the change."""
        while True:
            pod = msgspec.json.decode(await self._client.get(POD.path(namespace, name)))
            change(pod)
            self._advance((namespace, name), pod)
            try:
                await self._client.replace(POD.path(namespace, name, "status"), pod)
                return
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise

    def _on_change(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            self._enqueue((new.namespace, new.name))
        elif old and (life := self._lives.pop((old.namespace, old.name), None)) and life.alarm:
            life.alarm.cancel()

    def _enqueue(self, key: Key) -> None:
        if key not in self._queued:
            self._queued.add(key)
            self._queue.put_nowait(key)

    async def _work(self) -> None:
        while True:
            key = await self._queue.get()
            self._queued.remove(key)
            with log.containing("A simulated node cannot run a pod", pod="/".join(key)):
                try:
                    await self._reconcile(key)
                except ApiError as error:
                    # After a conflict or a deletion, the watch brings the newer state.
                    if error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                        continue
                    if not error.transient:
                        raise
                    asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._enqueue, key)

    async def _reconcile(self, key: Key) -> None:
        if (cached := self.pods.get(*key)) is None:
            return
        pod = cached.manifest()
        metadata = pod["metadata"]
        if pod["spec"].get("nodeName") not in self._allocatable:
            return
        if "deletionTimestamp" not in metadata:
            self._advance(key, pod)
        elif metadata.get("deletionGracePeriodSeconds"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            await self._client.delete(POD.path(*key), options)
        elif metadata.get("finalizers") and not kubelet.has_ended(pod):
            # The Job controller may hold on to a pod until it has ended.
            kubelet.finish(pod, succeeded=False, now=time.time())
        if pod != cached.manifest():
            await self._client.replace(POD.path(*key, "status"), pod)

    def _advance(self, key: Key, pod: Manifest) -> None:
        """Bring the pod's status up to now, and set an alarm for its next scripted step."""
        allocatable = self._allocatable.get(pod["spec"].get("nodeName"))
        if allocatable is None or kubelet.has_ended(pod):
            return
        now = time.time()
        script = read_script(pod["metadata"].get("annotations", {}))
        life = self._lives.get(key)
        if life is None or life.uid != pod["metadata"]["uid"]:
            life = self._lives[key] = _Life(pod["metadata"]["uid"], now, now)

        if not kubelet.has_started(pod):
            kubelet.start(pod, at=now - script.started_ago_seconds)
        kubelet.answer_resize(pod, script.resize, allocatable, now=now)
        if (restarts := kubelet.restart_count(pod)) > life.restarts:
            life.restarts, life.restarted_at = restarts, now
        ready_at = life.restarted_at + script.ready_after_seconds
        ends_at = life.started_at + script.run_for_seconds
        kubelet.report_readiness(pod, probes_pass=now >= ready_at, now=now)
        if now >= ends_at:
            kubelet.finish(pod, succeeded=True, now=now)
        if generation := pod["metadata"].get("generation"):
            pod["status"]["observedGeneration"] = generation

        if life.alarm:
            life.alarm.cancel()
        if ahead := [at - now for at in (ready_at, ends_at) if now < at < math.inf]:
            life.alarm = asyncio.get_running_loop().call_later(min(ahead), self._enqueue, key)
