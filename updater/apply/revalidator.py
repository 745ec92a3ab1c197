"""Whether what an action was planned on is still true at the moment of taking it.

The caches tell of what has changed while earlier requests took their time. But a watch that is
half open looks sound for up to a minute, so the API server is asked too, once for each workload
on which a pass acts. It is asked by lists, which every installation allows.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import Raw

from updater.plan.actions import Action
from updater.plan.budgets import Replicas
from updater.plan.context import PlanContext
from updater.plan.guards import stale_advice
from updater.snapshot.workload import WorkloadSnapshot
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import Kind
from vpa.kube.reflector import Cache, pages
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.kube.wire.pod import decode_pod
from vpa.kube.wire.workload import decode_workload
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason
from vpa.model.reference import Ref
from vpa.model.status import USAGE_AVAILABLE, Recommendation

T = TypeVar("T")

# Actions that wait for the rate limit can be a whole interval apart.
_TRUSTED_SECONDS = 10.0
CHANGED = Hold(Reason.IN_PROGRESS, "the workload has just changed")


class _PodSource:
    """The cache or one list. A replica that was confirmed in it stays so until it changes."""

    def __init__(self, find: Callable[[str], Pod | None]) -> None:
        self.find = find
        # As they were planned on: the first by owner, the second by name.
        self._to_confirm: dict[Ref | None, list[Pod]] = {}
        self._confirmed: dict[str, Pod] = {}

    def note_change(self, name: str) -> None:
        if pod := self._confirmed.pop(name, None):
            self._to_confirm[pod.owner].append(pod)

    def confirms(self, owner: Ref | None, replicas: Replicas) -> bool:
        """Whether all but the disturbed are as up as they were. A pass only adds to those."""
        if owner not in self._to_confirm:
            self._to_confirm[owner] = list(replicas.pods)
        left = self._to_confirm[owner]
        while left:
            if (pod := left[-1]).uid not in replicas.disturbed:
                if not _is_as_up(pod, self.find(pod.name)):
                    return False
                self._confirmed[pod.name] = pod
            left.pop()
        return True


class Revalidator:
    """For one workload in one pass. `on_pod` must be told of each change in the cache of pods."""

    def __init__(self, cluster: Cluster, pods: Cache[Pod], workload: WorkloadSnapshot) -> None:
        self._cluster, self._workload = cluster, workload
        self._cached = _PodSource(partial(pods.get, workload.stored.namespace))
        # The cause of the latest hold bears on all of its pods, which are left for the next pass.
        self.given_up = False
        # When the VPA, and then the owners and pods, were read from the API server.
        self._read_at = -math.inf
        self._owners: set[Ref] = set()
        self._listed: _PodSource | None = None

    def on_pod(self, old: Pod | None, _: Pod | None) -> None:
        if old and old.namespace == self._workload.stored.namespace:
            self._cached.note_change(old.name)

    async def check(self, action: Action, context: PlanContext) -> Hold | None:
        asks = stale_advice.NAME not in context.flags.disable_guards
        try:
            stands = self._in_caches(action, context) and (
                not asks or (await self._ask(action, context) and self._in_caches(action, context))
            )
        except ApiError as error:
            self.given_up = True
            message = f"could not confirm the state of the workload: {error.message}"
            return Hold(Reason.REQUEST_FAILED, message)
        return None if stands else CHANGED

    def _in_caches(self, action: Action, context: PlanContext) -> bool:
        vpa = self._workload.stored
        latest = self._cluster.autoscalers.get(vpa.namespace, vpa.name) if vpa.name else vpa
        overridden = self._workload.cluster.view.override(vpa) != self._workload.override
        self.given_up = bool(self._cluster.stale) or overridden or not _vpa_stands(vpa, latest)
        if was := self._workload.sizer.controller(vpa.target):  # It may have opted out since.
            self.given_up |= (self._cluster.workload(was.ref) or was).annotations != was.annotations
        return self._pods_stand(action, context, self._cached)

    async def _ask(self, action: Action, context: PlanContext) -> bool:
        vpa, owner, clock = self._workload.stored, action.pod.owner, self._cluster.clock
        if (now := clock.monotonic()) - self._read_at > _TRUSTED_SECONDS:
            self._read_at, self._listed, self._owners = now, None, set()
            if vpa.name:
                stored = await self._read(kinds.VPA, vpa.namespace, vpa.name, decode_autoscaler)
                self.given_up = not _vpa_stands(vpa, stored)
        if self.given_up or not action.disrupts:
            return not self.given_up
        if owner and owner.built_in and owner not in self._owners:
            self._owners.add(owner)
            self.given_up = not await self._owner_stands(owner)
        if self._listed is None and not self.given_up:
            shared = set.intersection(*(set(pod.labels.items()) for pod in self._workload.all_pods))
            query = {"labelSelector": ",".join(f"{key}={value}" for key, value in sorted(shared))}
            found = await self._list(kinds.POD, vpa.namespace, query, decode_pod)
            self._listed = _PodSource({pod.name: pod for pod in found}.get)
            self._read_at = clock.monotonic()  # A long list is not stale on arrival.
        return self._listed is not None and self._pods_stand(action, context, self._listed)

    def _pods_stand(self, action: Action, context: PlanContext, source: _PodSource) -> bool:
        was, now = action.pod, source.find(action.pod.name)
        if action.disrupts and (replicas := context.replicas.get(was.owner)):
            self.given_up |= not source.confirms(was.owner, replicas)
        if self.given_up or now is None or not _is_as_up(was, now):
            return False
        if action.candidate.down:  # One that was unschedulable or broken may have come up since.
            return now == was
        return (now.spec, now.annotations) == (was.spec, was.annotations)

    async def _owner_stands(self, owner: Ref) -> bool:
        cache = self._cluster.workloads[owner.kind]
        if not cache.available:
            return True
        decode = partial(decode_workload, owner.kind)
        now = await self._read(cache.kind, owner.namespace, owner.name, decode)
        was = self._workload.sizer.controller(owner)
        if now is None or was is None:
            return now is was
        return (now.desired, now.template, now.failure) == (was.desired, was.template, was.failure)

    async def _read(
        self, kind: Kind, namespace: str, name: str, decode: Callable[[Raw], T]
    ) -> T | None:
        query = {"fieldSelector": f"metadata.name={name}"}
        return next(iter(await self._list(kind, namespace, query, decode)), None)

    async def _list(
        self, kind: Kind, namespace: str, query: dict[str, str], decode: Callable[[Raw], T]
    ) -> list[T]:
        listing = pages(self._cluster.client, kind.path(namespace), query)
        found = []
        async for page in listing:
            for raw in page.items or ():
                # The caches pass over such an object too. If it was counted on, it will be missed.
                with suppress(ValueError):
                    found.append(decode(raw))
        return found


def _vpa_stands(was: Autoscaler, now: Autoscaler | None) -> bool:
    if now is None or now is was:
        return now is was
    old, new = was.status, now.status
    return (
        (now.uid, now.generation, now.annotations) == (was.uid, was.generation, was.annotations)
        and new.says(USAGE_AVAILABLE, False) <= old.says(USAGE_AVAILABLE, False)
        and new.advice.keys() == old.advice.keys()
        and all(_advice_stands(old.advice[name], new.advice[name]) for name in old.advice)
    )


def _advice_stands(was: Recommendation, now: Recommendation) -> bool:
    """Bounds close in with every sample, which leaves outside them whatever was."""
    return (
        now.target == was.target
        and all(name in now.lower and now.lower[name] >= low for name, low in was.lower.items())
        and all(name in now.upper and now.upper[name] <= high for name, high in was.upper.items())
    )


def _is_as_up(was: Pod, now: Pod | None) -> bool:
    return now is not None and now.uid == was.uid and not now.deleting and was.ready <= now.ready
