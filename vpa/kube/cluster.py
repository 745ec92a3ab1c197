"""The caches that all three programs need, and the way to add more."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct

from vpa.kube import kinds
from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import Kind
from vpa.kube.reflector import Cache, T, Waits
from vpa.kube.scales import Scales
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.kube.wire.workload import decode_workload
from vpa.model.autoscaler import Autoscaler
from vpa.model.ownership import owner_chain
from vpa.model.reference import Ref
from vpa.model.workload import Workload
from vpa.runtime.clock import Clock

_LOOK_UP_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Scope:
    """One namespace, or all but some."""

    namespace: str = ""
    ignored: tuple[str, ...] = ()

    def __contains__(self, namespace: str) -> bool:
        return self.namespace in ("", namespace) and namespace not in self.ignored


class _Group(Struct):
    name: str


class _Groups(Struct):
    groups: list[_Group] = []


class Cluster:
    """A program's caches, which start together. It is the `Directory` of workloads and VPAs."""

    def __init__(
        self, client: Client, scope: Scope, clock: Clock, waits: Waits | None = None
    ) -> None:
        self.client = client
        self.scope = scope
        self.clock = clock
        self._waits = waits or Waits()
        self.caches: list[Cache[Any]] = []
        # The API groups that the cluster serves, and the caches that wait for one.
        self.groups: set[str] = set()
        self._last_listed: set[str] | None = None
        self._dormant: dict[Cache[Any], set[str]] = {}
        self.autoscalers = self.watch(kinds.VPA, decode_autoscaler, index=lambda vpa: vpa.target)
        self.workloads = {
            kind.name: self.watch(
                kind, partial(decode_workload, kind.name), index=lambda w: w.namespace
            )
            for kind in kinds.WORKLOADS
        }
        self.scales = Scales(client, clock)
        self._custom_targets: dict[str, set[Ref]] = {}
        self.autoscalers.listen(self._track_custom_targets)

    def watch(
        self,
        kind: Kind,
        decode: Callable[[Raw], T | None],
        *,
        fields: str = "",
        scoped: bool = True,
        index: Callable[[T], Hashable] | None = None,
        needed_for: str = "",
        when: str | tuple[str, ...] = (),
        on_demand: bool = False,
    ) -> Cache[T]:
        """Add a cache, before `start`. Unless it is `scoped` it sees the whole cluster.

        With `when` it stays empty, and costs no request, until one of those API groups is served.
        With `on_demand` it does so until `demand` is called.
        """
        scope = self.scope if scoped else Scope()
        terms = [fields] if fields else []
        terms += [f"metadata.namespace!={namespace}" for namespace in scope.ignored]
        cache = Cache(
            self.client,
            kind,
            decode,
            namespace=scope.namespace,
            params={"fieldSelector": ",".join(terms)} if terms else None,
            index=index,
            needed_for=needed_for,
            control=self.autoscalers if needed_for else None,
            clock=self.clock,
            waits=self._waits,
        )
        self.caches.append(cache)
        if when or on_demand:
            self._dormant[cache] = {when} if isinstance(when, str) else set(when)
        return cache

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Fill every cache. Half a cache would miscount replicas, so nothing runs before this."""
        awake = [cache for cache in self.caches if cache not in self._dormant]
        for cache in awake:
            tasks.create_task(cache.run())
        # Only a server that has listed the VPAs is sure to know of its other CRDs.
        for cache in awake:
            await cache.synced.wait()
        while not await self._discover(tasks):
            await self.clock.sleep(1)
        for cache in self._dormant:
            cache.available, cache.current = False, True
            cache.synced.set()
        tasks.create_task(self._keep_discovering(tasks))
        for cache in self.caches:
            await cache.synced.wait()

    async def demand(self, cache: Cache[Any], tasks: asyncio.TaskGroup) -> None:
        """Start a cache that is `on_demand`, unless it runs. It may be unavailable all the same."""
        if cache in self._dormant and not cache.available:
            del self._dormant[cache]
            with suppress(ApiError):  # It tries again by itself, and says what is wrong.
                await cache.fill()
            tasks.create_task(cache.run())

    async def _keep_discovering(self, tasks: asyncio.TaskGroup) -> None:
        while True:
            await self.clock.sleep(self._waits.discovery_seconds)
            await self._discover(tasks)

    async def _discover(self, tasks: asyncio.TaskGroup) -> bool:
        try:
            listed = msgspec.json.decode(await self.client.get("/apis"), type=_Groups).groups
            # A restarting API server lists its CRDs late, so one absence is not believed.
            names = {group.name for group in listed}
            self.groups, self._last_listed = names | (self._last_listed or set()), names
            woken = [cache for cache, groups in self._dormant.items() if groups & self.groups]
        except (ApiError, msgspec.DecodeError) as error:
            if self._last_listed is not None or (isinstance(error, ApiError) and error.transient):
                return False
            woken = list(self._dormant)  # With no way to ask, each cache finds out for itself.
        for cache in woken:
            del self._dormant[cache]
            tasks.create_task(cache.run())
        return True

    @property
    def stale(self) -> list[Kind]:
        """The kinds whose watch is broken at the moment."""
        return [cache.kind for cache in self.caches if not cache.current]

    def workload(self, ref: Ref) -> Workload | None:
        if ref.built_in:
            return self.workloads[ref.kind].get(ref.namespace, ref.name)
        return self.scales.get(ref)

    def autoscalers_for(self, target: Ref) -> list[Autoscaler]:
        return self.autoscalers.where(target)

    def custom_targets(self, namespace: str) -> Iterable[Ref]:
        return self._custom_targets.get(namespace, ())

    async def refresh_custom_targets(self) -> None:
        await self.scales.refresh(set().union(*self._custom_targets.values()))

    async def read_missing_owners(self, owner: Ref) -> None:
        """Fetch the links of an owner chain that are too new for the caches."""
        tried = set()
        while (top := owner_chain(owner, self)[-1]) not in tried:
            if not top.built_in or self.workload(top):
                return
            tried.add(top)
            cache = self.workloads[top.kind]
            path = cache.kind.path(top.namespace, top.name)
            with suppress(ApiError):
                body = await self.client.get(path, timeout=_LOOK_UP_SECONDS)
                if not self.workload(top):  # Else the watch was quicker, and may be newer.
                    cache.put(Raw(body))

    def _track_custom_targets(self, old: Autoscaler | None, new: Autoscaler | None) -> None:
        for vpa in (old, new):
            if vpa and vpa.target and not vpa.target.built_in:
                targets = self._custom_targets.setdefault(vpa.namespace, set())
                targets.add(vpa.target)
                if not self.autoscalers_for(vpa.target):
                    targets.remove(vpa.target)
                if not targets:
                    del self._custom_targets[vpa.namespace]
