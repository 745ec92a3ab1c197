"""Make a node enforce a limit that it was given while the container was stopped.

Any change to a running container does that, so the limit is moved by a byte or a millicore. In a
crash loop the container runs for moments, which no pass would catch. So this follows the watch,
for the pods that the last pass would have resized.
"""

import asyncio
from typing import NamedTuple

from updater import guards
from updater.actuator import Actuator
from updater.in_place import Resize, same_size
from updater.resize_rules import annotated
from updater.scene import Move, Scene
from updater.step import as_candidate, carriers, smallest_resize
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Cache, Key
from vpa.model import unconfirmed as limits
from vpa.model.pod import UNCONFIRMED_ANNOTATION, Pod
from vpa.model.reasons import Reason
from vpa.runtime.logs import Logger

log = Logger(__name__)


class _Attempt(NamedTuple):
    # When each of the containers that it was for had started.
    runs: tuple[float | None, ...]
    step: int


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
            if scene.fleet.flags.dry_run or not scene.updating:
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
        statuses = (pod.status_of(each.name) for each in carriers(pod, scene).values())
        runs = tuple(each.running_since for each in statuses if each)
        last = self._attempts.get(pod.uid)
        if last and last.runs == runs:
            return
        # Down first, which no quota or maximum forbids, and then by turns, so as not to drift.
        first = -last.step if last else -1
        for step in (first, -first):
            resize = smallest_resize(pod, scene, step)
            if resize is None or (resize.restarts and not _may_restart(pod, resize, scene)):
                return
            self._attempts[pod.uid] = _Attempt(runs, step)
            hold = await self._actuator.send_resize(pod, annotated(resize, pod, scene))
            if hold is None:
                log.info("Applied a limit again", vpa=scene.vpa, pod=pod.name)
                return
            log.warning("Could not apply a limit again", pod=pod.name, cause=hold.message)
            if hold.reason is not Reason.RESIZE_INFEASIBLE:
                del self._attempts[pod.uid]
                return

    async def _record(self, pod: Pod, scene: Scene) -> None:
        text = limits.annotation(scene.fleet.unconfirmed(pod))
        # A resize brings its annotation along, before the node has shown whether there is doubt.
        too_soon = text is None and (pod.resize or not same_size(pod.spec, pod.actual))
        if text != pod.annotations.get(UNCONFIRMED_ANNOTATION) and not too_soon:
            await self._actuator.annotate(pod, {UNCONFIRMED_ANNOTATION: text})


def _may_restart(pod: Pod, resize: Resize, scene: Scene) -> bool:
    """Restarting a pod that is Ready spends budgets, which only a pass keeps count of."""
    move = Move(as_candidate(pod, resize), resize.after, [], resize)
    return not pod.ready and guards.hold(move, scene) is None


def _needs_attention(pod: Pod, scene: Scene) -> bool:
    return bool(scene.fleet.unconfirmed(pod)) or UNCONFIRMED_ANNOTATION in pod.annotations
