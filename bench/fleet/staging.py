"""Putting the fleet into a cluster, and keeping it moving, through the API alone."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Iterable

import msgspec

from bench.fleet import objects
from bench.fleet.history import day_of_checkpoints
from bench.fleet.objects import Fleet, Member
from vpa.kube import kinds
from vpa.kube.client import Client, Patch
from vpa.kube.reflector import Cache, pages
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.runtime.clock import Clock
from vpa.runtime.workers import for_each, in_slices
from vpa.sandbox import manifests
from vpa.sandbox.manifests import Manifest

DEPLOYMENT, REPLICA_SET = kinds.WORKLOADS[:2]
_ACCOUNT = kinds.Kind("ServiceAccount", "v1", "serviceaccounts")
_KINDS = {
    each.name: each for each in (kinds.NAMESPACE, _ACCOUNT, DEPLOYMENT, kinds.VPA, kinds.CHECKPOINT)
}
_WORKERS = 4
_DEPLOYMENTS_AT_ONCE = 25
# Each workload is released about three times a day.
_MINUTES_BETWEEN_RELEASES = 500
_ONE_RESIZED_IN = 50


async def apply(client: Client, things: Iterable[Manifest]) -> None:
    async def apply_one(thing: Manifest) -> None:
        meta = thing["metadata"]
        path = _KINDS[thing["kind"]].path(meta.get("namespace", ""), meta["name"])
        await client.patch(path, thing, Patch.APPLY, {"fieldManager": "bench", "force": "true"})

    await for_each(things, apply_one, workers=_WORKERS)


async def create(client: Client, fleet: Fleet) -> None:
    namespaces = sorted({member.namespace for member in fleet})
    await apply(client, map(manifests.namespace, namespaces))
    account = {"apiVersion": "v1", "kind": _ACCOUNT.name}
    await apply(
        client, (account | {"metadata": {"namespace": ns, "name": "default"}} for ns in namespaces)
    )
    # A few at a time, or the controllers' queues would only make each other slower.
    async for members in in_slices(fleet, _DEPLOYMENTS_AT_ONCE):
        await apply(client, (objects.deployment(member, fleet.replicas) for member in members))
        for member in members:
            await _wait_until_ready(client, member, fleet.replicas)
    await apply(client, map(objects.vpa, fleet))


async def _wait_until_ready(client: Client, member: Member, replicas: int) -> None:
    async for _ in Clock().every(0.2):
        stored = msgspec.json.decode(
            await client.get(DEPLOYMENT.path(member.namespace, member.name))
        )
        if stored["status"].get("readyReplicas", 0) == replicas:
            return


async def running_pods(client: Client) -> list[tuple[str, str]]:
    items = msgspec.json.decode(await client.get(kinds.POD_METRICS.path(), timeout=120))["items"]
    return [(each["metadata"]["namespace"], each["metadata"]["name"]) for each in items]


async def pod_bytes(client: Client) -> int:
    return len((await anext(pages(client, kinds.POD.path()))).items[0])


async def add_history(client: Client) -> None:
    await apply(client, day_of_checkpoints(await running_pods(client), now=time.time()))


async def add_advice(client: Client, fleet: Fleet) -> None:
    await _set_statuses(client, fleet, objects.advice)


async def remove_statuses(client: Client, fleet: Fleet) -> None:
    await _set_statuses(client, fleet, lambda _: {"recommendation": None, "conditions": None})


async def _set_statuses(client: Client, fleet: Fleet, of: Callable[[Member], Manifest]) -> None:
    async def set_one(member: Member) -> None:
        path = kinds.VPA.path(member.namespace, member.name, "status")
        await client.patch(path, {"status": of(member)}, Patch.MERGE)

    await for_each(fleet, set_one, workers=_WORKERS)


async def wait_for_advice(client: Client, fleet: Fleet) -> None:
    vpas = Cache(client, kinds.VPA, decode_autoscaler, index=lambda vpa: bool(vpa.status.advice))
    watching = asyncio.create_task(vpas.run())
    async for _ in Clock().every(0.2):
        if len(vpas.where(True)) >= fleet.vpas:
            break
    watching.cancel()


async def keep_busy(client: Client, fleet: Fleet) -> None:
    members = list(fleet)
    await apply(client, map(objects.demanding_vpa, members[::_ONE_RESIZED_IN]))
    for release in itertools.count(2):
        member = members[release * 7919 % len(members)]
        await apply(client, [objects.deployment(member, fleet.replicas, release)])
        await asyncio.sleep(60 * _MINUTES_BETWEEN_RELEASES / fleet.vpas)


async def replica_sets(client: Client, fleet: Fleet) -> AsyncIterator[Manifest]:
    async for page in pages(client, REPLICA_SET.path()):
        for each in map(msgspec.json.decode, page.items or ()):
            if each["metadata"]["namespace"].startswith(f"{fleet.prefix}-"):
                yield each
