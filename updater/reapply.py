"""Make a node enforce a limit that it was given while the container was stopped.

Any change to a running container does that, so the limit is moved by a byte or a millicore. In a
crash loop the container runs for moments, which no pass would catch. So this follows the watch,
for the pods that the last pass would have resized.
"""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from updater.actuator import Actuator
from updater.in_place import Omission, Resize, resize_to, same_size
from updater.rules import annotated
from updater.scene import Scene
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Cache, Key
from vpa.model import unconfirmed as limits
from vpa.model.footprint import amount_in
from vpa.model.pod import UNCONFIRMED_ANNOTATION, Pod
from vpa.model.reasons import Reason
from vpa.model.resources import quantity_of
from vpa.model.sizing import Resized
from vpa.model.unconfirmed import Unconfirmed
from vpa.runtime.logs import Logger

log = Logger(__name__)

GUARD = "reapply"


class _Attempt(NamedTuple):
    # When each of the containers that it was for had started.
    runs: tuple[float | None, ...]
    step: int


def smallest_resize(pod: Pod, unconfirmed: Unconfirmed, step: int) -> Resize | None:
    """Moves each limit in doubt by one `step`, if its container runs and nothing is pending."""
    if pod.resize or pod.deleting or not same_size(pod.spec, pod.actual):
        return None
    containers = {}
    for container in pod.actual.lasting:
        status, has = pod.status_of(container.name), container.resources
        if container.name not in unconfirmed or not status or status.running_since is None:
            continue
        resized = containers[container.name] = Resized(container)
        for name in unconfirmed[container.name].limits:
            request, limit = amount_in(has.requests, name), amount_in(has.limits, name)
            resized.limits[name] = quantity_of(name, limit + step)
            if limit - request <= 1:  # Or the pod's QoS class could change.
                resized.requests[name] = quantity_of(name, request + step)
    return resize_to(pod, containers, Omission()) if containers else None


class Reapplier:
    """Make it after whatever follows the pods for `Fleet.unconfirmed`."""

    def __init__(self, cluster: Cluster, pods: Cache[Pod], actuator: Actuator) -> None:
        self._cluster = cluster
        self._pods = pods
        self._actuator = actuator
        self._scenes: dict[Key, Scene] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._due: set[Key] = set()
        self._wake = asyncio.Event()
        pods.listen(self._on_pod)

    def allow(self, scenes: list[Scene]) -> None:
        """From now until the next call, act on these workloads only."""
        self._scenes, uids = {}, set()
        for scene in scenes:
            flags = scene.fleet.flags
            if not scene.resizing or flags.dry_run or GUARD in flags.disable_guards:
                continue
            marked = [pod for pod in scene.pods if _needs_attention(pod, scene)]
            self._due.update((pod.namespace, pod.name) for pod in marked)
            for pod in (*marked, *(each.pod for each in scene.candidates)):
                self._scenes[pod.namespace, pod.name] = scene
                uids.add(pod.uid)
        self._attempts = {uid: each for uid, each in self._attempts.items() if uid in uids}

    async def run(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            await self.catch_up()

    async def catch_up(self) -> None:
        while self._due:
            key = self._due.pop()
            pod, scene = self._pods.get(*key), self._scenes.get(key)
            if pod and scene and self._still_allowed(pod, scene):
                with log.containing("Could not apply a limit again", pod="/".join(key)):
                    await self._reapply(pod, scene)
                    await self._record(pod, scene)

    def _on_pod(self, _: Pod | None, pod: Pod | None) -> None:
        scene = self._scenes.get((pod.namespace, pod.name)) if pod else None
        if pod and scene and _needs_attention(pod, scene):
            self._due.add((pod.namespace, pod.name))
            self._wake.set()

    def _still_allowed(self, pod: Pod, scene: Scene) -> bool:
        was = scene.vpa
        now = self._cluster.autoscalers.get(was.namespace, was.name)
        return (
            now is not None
            and (now.uid, now.generation, now.annotations)
            == (was.uid, was.generation, was.annotations)
            and any(each.uid == pod.uid for each in scene.pods)
            and not self._cluster.stale
        )

    async def _reapply(self, pod: Pod, scene: Scene) -> None:
        unconfirmed, last = scene.fleet.unconfirmed(pod), self._attempts.get(pod.uid)
        runs = tuple(each.running_since for each in pod.statuses if each.name in unconfirmed)
        if last and last.runs == runs:
            return
        # Down first, which no quota or maximum forbids, and then by turns, so as not to drift.
        first = -last.step if last else -1
        for step in (first, -first):
            resize = smallest_resize(pod, unconfirmed, step)
            if resize is None or (resize.restarts and not await self._may_restart(pod)):
                return
            self._attempts[pod.uid] = _Attempt(runs, step)
            resize = annotated(resize, pod, scene)
            # The old limit stays on record, and the one before this step is of no interest.
            kept = {k: v for k, v in resize.annotations.items() if k != UNCONFIRMED_ANNOTATION}
            hold = await self._actuator.send_resize(pod, replace(resize, annotations=kept))
            if hold is None:
                log.info("Applied a limit again", vpa=scene.vpa, pod=pod.name)
                return
            log.warning("Could not apply a limit again", pod=pod.name, cause=hold.message)
            if hold.reason is not Reason.RESIZE_INFEASIBLE:
                del self._attempts[pod.uid]
                return

    async def _may_restart(self, pod: Pod) -> bool:
        """A pod that is Ready is restarted only in a crash loop, and within its budget."""
        if not pod.ready:
            return True
        killed = any(each.kill for each in pod.statuses)
        return killed and await self._actuator.ask_to_evict(pod, dry_run=True) is None

    async def _record(self, pod: Pod, scene: Scene) -> None:
        text = limits.annotation(scene.fleet.unconfirmed(pod))
        # A resize brings its annotation along, before the node has shown whether there is doubt.
        too_soon = text is None and (pod.resize or not same_size(pod.spec, pod.actual))
        if text != pod.annotations.get(UNCONFIRMED_ANNOTATION) and not too_soon:
            await self._actuator.annotate(pod, {UNCONFIRMED_ANNOTATION: text})


def _needs_attention(pod: Pod, scene: Scene) -> bool:
    return bool(scene.fleet.unconfirmed(pod)) or UNCONFIRMED_ANNOTATION in pod.annotations
