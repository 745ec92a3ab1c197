"""Takes the pods on simulated nodes through their lives, prompted by a watch."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

import msgspec

from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import POD
from vpa.kube.reflector import Cache, Key
from vpa.runtime.logs import Logger
from vpa.sandbox import kubelet
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.resizing import Room
from vpa.sandbox.running_pod import RunningPod

log = Logger(__name__)

_WORKERS = 8
_RETRY_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod's whole manifest, as the watch last saw it."""

    namespace: str
    name: str
    json: bytes

    def manifest(self) -> Manifest:
        """A copy of its own for the caller to edit."""
        manifest: Manifest = msgspec.json.decode(self.json)
        return manifest


def _decode(raw: msgspec.Raw) -> Pod:
    metadata = msgspec.json.decode(raw)["metadata"]
    return Pod(metadata["namespace"], metadata["name"], bytes(raw))


class PodRunner:
    """The kubelet of all simulated nodes."""

    def __init__(self, client: Client) -> None:
        self.pods = Cache(client, POD, _decode, index=lambda pod: pod.namespace)
        self.pods.listen(self._on_change)
        self._client = client
        self._allocatable: dict[str, Mapping[str, str]] = {}
        self._running: dict[Key, RunningPod] = {}
        self._alarms: dict[Key, asyncio.TimerHandle] = {}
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

    async def cgroup(self, namespace: str, name: str) -> Mapping[str, int]:
        return dict(self._running[namespace, name].cgroup)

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
        elif old:
            self._running.pop((old.namespace, old.name), None)
            self._cancel_alarm((old.namespace, old.name))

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
        running = self._running.get(key)
        if running is None or running.uid != pod["metadata"]["uid"]:
            running = self._running[key] = RunningPod(pod, now=now)
        due_at = running.advance(pod, Room(allocatable, partial(self._booked, running)), now=now)
        self._cancel_alarm(key)
        if due_at < math.inf:
            loop = asyncio.get_running_loop()
            self._alarms[key] = loop.call_later(due_at - now, self._enqueue, key)

    def _cancel_alarm(self, key: Key) -> None:
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()

    def _booked(self, beside: RunningPod, resource: str) -> int:
        others = (each for each in self._running.values() if each is not beside)
        return sum(each.allocated.get(resource, 0) for each in others if each.node == beside.node)
