"""Make a node enforce a limit that it was given while the container was stopped.

Any change to a running container does that, so the limit is moved by a byte or a millicore. In a
crash loop the container runs for moments, which no pass would catch. So this follows the watch,
for the pods that the last pass would have resized.
"""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from updater.apply.pods import PodRequests
from updater.plan import guards
from updater.plan.actions import Resize
from updater.plan.candidates import Selection
from updater.plan.context import PlanContext
from updater.plan.in_place.choice import annotated
from updater.plan.in_place.patch import ResizePatch
from updater.plan.in_place.step import as_candidate, carriers, smallest_resize
from updater.snapshot.observer import Observer
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Key
from vpa.model import unconfirmed as limits
from vpa.model.comparison import same_size
from vpa.model.pod import UNCONFIRMED_ANNOTATION, Pod
from vpa.model.reasons import Reason
from vpa.runtime.logs import Logger

log = Logger(__name__)


class _Attempt(NamedTuple):
    # When each of the containers that it was for had started.
    runs: tuple[float | None, ...]
    step: int


class Reapplier:
    def __init__(self, cluster: Cluster, observer: Observer, requests: PodRequests) -> None:
        self._cluster, self._requests = cluster, requests
        self._pods, self._unconfirmed = observer.pods, observer.unconfirmed.of
        # These two are by pod UID.
        self._contexts: dict[str, PlanContext] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._due: set[Key] = set()
        self._wake = asyncio.Event()
        self._pods.listen(self._on_pod)

    def allow(self, selections: list[Selection]) -> None:
        """From now until the next call, act on these workloads only."""
        self._contexts = contexts = {}
        for selection in selections:
            context = selection.context
            if context.workload.dry_run or not context.workload.updating:
                continue
            marked = self.marked(selection)
            self._due.update((pod.namespace, pod.name) for pod in marked)
            for pod in (*marked, *(each.pod for each in selection.candidates)):
                contexts[pod.uid] = context
        self._attempts = {uid: each for uid, each in self._attempts.items() if uid in contexts}

    def marked(self, selection: Selection) -> list[Pod]:
        """Its pods that have a limit in doubt, or an annotation that says so."""
        return list(filter(self._needs_attention, selection.context.workload.pods))

    async def run(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            await self.catch_up()

    async def catch_up(self) -> None:
        while self._due:
            key = self._due.pop()
            pod = self._pods.get(*key)
            if pod and (context := self._contexts.get(pod.uid)) and self._still_allowed(context):
                # The pass's snapshot, with what is known of this pod by now.
                workload = replace(context.workload, unconfirmed={pod.uid: self._unconfirmed(pod)})
                with log.containing("Could not apply a limit again", pod="/".join(key)):
                    await self._reapply(pod, structs.replace(context, workload=workload))
                    await self._record(pod)

    def _on_pod(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and pod.uid in self._contexts and self._needs_attention(pod):
            self._due.add((pod.namespace, pod.name))
            self._wake.set()

    def _needs_attention(self, pod: Pod) -> bool:
        return bool(self._unconfirmed(pod)) or UNCONFIRMED_ANNOTATION in pod.annotations

    def _still_allowed(self, context: PlanContext) -> bool:
        was = context.workload.stored
        now = self._cluster.autoscalers.get(was.namespace, was.name)
        return (
            now is not None
            and (now.uid, now.generation, now.annotations)
            == (was.uid, was.generation, was.annotations)
            and context.workload.cluster.view.override(was) == context.workload.override
            and not self._cluster.stale
        )

    async def _reapply(self, pod: Pod, context: PlanContext) -> None:
        statuses = (pod.status_of(each.name) for each in carriers(pod, context).values())
        runs = tuple(each.running_since for each in statuses if each)
        last = self._attempts.get(pod.uid)
        if last and last.runs == runs:
            return
        # Up first: a kubelet refuses a lower memory limit until it has measured the new container.
        # Then by turns, so as not to drift.
        first = -last.step if last else 1
        for step in (first, -first):
            resize = smallest_resize(pod, context, step)
            if resize is None or (resize.restarts and not _may_restart(pod, resize, context)):
                return
            self._attempts[pod.uid] = _Attempt(runs, step)
            hold = await self._requests.resize(pod, annotated(resize, pod, context))
            if hold is None:
                log.info("Applied a limit again", vpa=context.vpa, pod=pod.name)
                return
            log.warning("Could not apply a limit again", pod=pod.name, cause=hold.message)
            if hold.reason is not Reason.RESIZE_INFEASIBLE:
                del self._attempts[pod.uid]
                return

    async def _record(self, pod: Pod) -> None:
        text = limits.annotation(self._unconfirmed(pod))
        # A resize brings its annotation along, before the node has shown whether there is doubt.
        too_soon = text is None and (pod.resize or not same_size(pod.spec, pod.actual))
        if text != pod.annotations.get(UNCONFIRMED_ANNOTATION) and not too_soon:
            await self._requests.annotate(pod, {UNCONFIRMED_ANNOTATION: text})


def _may_restart(pod: Pod, resize: ResizePatch, context: PlanContext) -> bool:
    """Restarting a pod that is Ready spends budgets, which only a pass keeps count of."""
    action = Resize(as_candidate(pod, resize), resize.after, [], resize)
    return not pod.ready and guards.hold(action, context) is None
