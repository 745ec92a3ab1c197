"""Whether what a move was decided on is still true at the moment of making it.

The caches tell of what has changed while earlier requests took their time. But a watch that is
half open looks sound for up to a minute, so the API server is asked too, once for each workload
on which a pass acts. It is asked by lists, which every installation allows.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from msgspec import Raw

from updater.scene import Fleet, Move, Scene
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

# Moves that wait for the rate limit can be a whole interval apart.
_TRUSTED_SECONDS = 10.0
_CHANGED = Hold(Reason.IN_PROGRESS, "the workload has just changed")


@dataclass(slots=True)
class _Inquiry:
    """What is known of one VPA in one pass."""

    fleet: Fleet
    uid: str
    given_up: Hold | None = None
    # When the VPA, and then the owners and pods, were read.
    at: float | None = None
    pods: dict[str, Pod] | None = None
    owners: set[Ref] = field(default_factory=set)


class Premises:
    def __init__(self, cluster: Cluster, pods: Cache[Pod], *, confirm: bool) -> None:
        self._cluster = cluster
        self._pods = pods
        self._confirm = confirm
        self._latest: _Inquiry | None = None

    def give_up(self, scene: Scene, why: Hold) -> None:
        """Leave this VPA's pods alone for the rest of the pass."""
        self._inquiry(scene).given_up = why

    def given_up(self, scene: Scene) -> Hold | None:
        return self._inquiry(scene).given_up

    async def check(self, move: Move, scene: Scene) -> Hold | None:
        hold = self._check_caches(move, scene)
        if hold or not self._confirm:
            return hold
        try:
            confirmed = await self._ask(move, scene)
        except ApiError as error:
            message = f"could not confirm the state of the workload: {error.message}"
            self.give_up(scene, hold := Hold(Reason.REQUEST_FAILED, message))
            return hold
        return self._check_caches(move, scene) if confirmed else _CHANGED

    def _inquiry(self, scene: Scene) -> _Inquiry:
        latest = self._latest
        if not (latest and latest.fleet is scene.fleet and latest.uid == scene.vpa.uid):
            self._latest = latest = _Inquiry(scene.fleet, scene.vpa.uid)
        return latest

    def _check_caches(self, move: Move, scene: Scene) -> Hold | None:
        vpa = scene.vpa
        latest = self._cluster.autoscalers.get(vpa.namespace, vpa.name) if vpa.name else vpa
        find = partial(self._pods.get, vpa.namespace)
        sound = not self._cluster.stale and _vpa_stands(vpa, latest)
        return None if sound and _pods_stand(move, scene, find) else _CHANGED

    async def _ask(self, move: Move, scene: Scene) -> bool:
        inquiry, vpa, owner = self._inquiry(scene), scene.vpa, move.pod.owner
        now = self._cluster.clock.monotonic()
        if inquiry.at is None or now - inquiry.at > _TRUSTED_SECONDS:
            if vpa.name and not _vpa_stands(
                vpa, await self._read(kinds.VPA, vpa.namespace, vpa.name, decode_autoscaler)
            ):
                self.give_up(scene, _CHANGED)
                return False
            inquiry.at, inquiry.pods, inquiry.owners = now, None, set()
        if not move.disrupts:
            return True
        if owner and owner.built_in and owner not in inquiry.owners:
            if not await self._owner_stands(owner):
                self.give_up(scene, _CHANGED)
                return False
            inquiry.owners.add(owner)
        if inquiry.pods is None:
            shared = set.intersection(*(set(pod.labels.items()) for pod in scene.pods))
            query = {"labelSelector": ",".join(f"{key}={value}" for key, value in sorted(shared))}
            found = await self._list(kinds.POD, vpa.namespace, query, decode_pod)
            inquiry.pods = {pod.name: pod for pod in found}
            inquiry.at = self._cluster.clock.monotonic()  # A long list is not stale on arrival.
        return _pods_stand(move, scene, inquiry.pods.get)

    async def _owner_stands(self, owner: Ref) -> bool:
        cache = self._cluster.workloads[owner.kind]
        if not cache.available:
            return True
        decode = partial(decode_workload, owner.kind)
        stored = await self._read(cache.kind, owner.namespace, owner.name, decode)
        cached = self._cluster.workload(owner)
        if stored is None or cached is None:
            return stored is cached
        return (stored.desired, stored.template) == (cached.desired, cached.template)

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


def _pods_stand(move: Move, scene: Scene, find: Callable[[str], Pod | None]) -> bool:
    group = scene.groups.get(move.pod.owner)
    counted_on = [pod for pod in group.pods if pod.uid not in group.disturbed] if group else []
    for pod in [move.pod, *(counted_on if move.disrupts else ())]:
        now = find(pod.name)
        if now is None or now.uid != pod.uid or now.deleting or (pod.ready and not now.ready):
            return False
    was, now = move.pod, find(move.pod.name)
    if move.candidate.down:  # A pod that was found unschedulable or broken may have come up since.
        return now == was
    return now is not None and (now.spec, now.annotations) == (was.spec, was.annotations)
