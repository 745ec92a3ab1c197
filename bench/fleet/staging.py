"""Putting the fleet into a cluster, keeping it moving, and looking at it, through the API alone."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

import msgspec

from bench.fleet import objects
from bench.fleet.objects import Member
from vpa.kube import kinds
from vpa.kube.client import Client, Patch
from vpa.kube.reflector import Cache, pages
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.model.status import APPLIED
from vpa.runtime.clock import Clock
from vpa.runtime.workers import for_each, in_slices
from vpa.sandbox.manifests import Manifest

_ACCOUNT = kinds.Kind("ServiceAccount", "v1", "serviceaccounts")
_BUDGET = kinds.Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
_KINDS = {
    each.name: each
    for each in (*vars(kinds).values(), *kinds.WORKLOADS, _ACCOUNT, _BUDGET)
    if isinstance(each, kinds.Kind)
}
PROBATION, ROLLBACK = "a pod on probation", "a rollback"
# A rollback by eviction may be over within its pass, and leave only the size that it holds.
_PROBATION_FIELDS = (PROBATION, "watches"), (ROLLBACK, "rollback"), (ROLLBACK, "heldSize")
_WORKERS = 4
_WORKLOADS_AT_ONCE = 25
# In a busy minute. So each workload is released about three times a day.
_ONE_RELEASED_IN, _ONE_RESIZED_IN = 500, 250


async def apply(client: Client, things: Iterable[Manifest]) -> None:
    async def apply_one(thing: Manifest) -> None:
        meta = thing["metadata"]
        path = _KINDS[thing["kind"]].path(meta.get("namespace", ""), meta["name"])
        await client.patch(path, thing, Patch.APPLY, {"fieldManager": "bench", "force": "true"})

    await for_each(things, apply_one, workers=_WORKERS)


async def create(
    client: Client, members: Sequence[Member], surroundings: Iterable[Manifest], *, wait: bool
) -> None:
    """With `wait`, for real controllers to start the pods."""
    things = list(surroundings)
    namespaces = [each for each in things if each["kind"] == "Namespace"]
    await apply(client, namespaces)
    account = {"apiVersion": "v1", "kind": _ACCOUNT.name}
    names = (each["metadata"]["name"] for each in namespaces)
    await apply(
        client, (account | {"metadata": {"namespace": ns, "name": "default"}} for ns in names)
    )
    # A few at a time, or the controllers' queues would only make each other slower.
    async for some in in_slices(members, _WORKLOADS_AT_ONCE):
        await apply(client, map(objects.workload, some))
        for member in some:
            if wait and member.kind != "CronJob" and not member.harm:
                await _wait_until_ready(client, member)
    for member in (each for each in members if wait and each.harm):  # Some are slow to start.
        await _wait_until_ready(client, member)
    await apply(client, (each for each in things if each["kind"] != "Namespace"))
    await apply(client, (objects.vpa(each) for each in members if not each.owned_by_policy))


async def _wait_until_ready(client: Client, member: Member) -> None:
    path = _KINDS[member.kind].path(member.namespace, member.name)
    async for _ in Clock().every(0.2):
        status = msgspec.json.decode(await client.get(path))["status"]
        if status.get("readyReplicas", status.get("numberReady", 0)) >= member.replicas:
            return


async def running_pods(client: Client) -> list[str]:
    items = msgspec.json.decode(await client.get(kinds.POD_METRICS.path(), timeout=120))["items"]
    return sorted(each["metadata"]["name"] for each in items)


async def pod_bytes(client: Client) -> int:
    return len(msgspec.json.encode(await _first(client, kinds.POD.path(), {})))


async def add_advice(client: Client, members: Iterable[Member]) -> None:
    await _set_statuses(client, members, objects.advice)


async def remove_statuses(client: Client, members: Iterable[Member]) -> None:
    await _set_statuses(client, members, lambda _: {"recommendation": None, "conditions": None})


async def _set_statuses(
    client: Client, members: Iterable[Member], of: Callable[[Member], Manifest]
) -> None:
    async def set_one(member: Member) -> None:
        path = kinds.VPA.path(member.namespace, member.vpa_name, "status")
        await client.patch(path, {"status": of(member)}, Patch.MERGE)

    await for_each(members, set_one, workers=_WORKERS)


async def wait_for_advice(client: Client, members: Iterable[Member]) -> None:
    """Of the VPAs that can have it in a first pass: those that exist, and have pods."""
    wanted = {each.name for each in members if each.kind != "CronJob" and not each.owned_by_policy}
    vpas = Cache(
        client,
        kinds.VPA,
        decode_autoscaler,
        index=lambda v: v.name in wanted and bool(v.status.advice),
    )
    watching = asyncio.create_task(vpas.run())
    async for _ in Clock().every(0.2):
        if len(vpas.where(True)) >= len(wanted):
            break
    watching.cancel()


async def busy_minute(client: Client, members: Sequence[Member], minute: int) -> None:
    """Some workloads are released, some must change size, and each DaemonSet loses a pod."""
    count = max(2, len(members) // _ONE_RESIZED_IN)
    changed = [each for each in members if each.change][minute * count : (minute + 1) * count]
    await apply(client, map(objects.demanding_vpa, changed))
    others = [each for each in members if not each.change and each.kind != "DaemonSet"]
    count = max(1, len(members) // _ONE_RELEASED_IN)
    releases = range(minute * count + 2, (minute + 1) * count + 2)
    await apply(client, (objects.workload(others[n * 7919 % len(others)], n) for n in releases))
    for member in (each for each in members if each.kind == "DaemonSet"):
        query = {"labelSelector": f"app={member.name}"}
        pod = await _first(client, kinds.POD.path(member.namespace), query)
        await client.delete(kinds.POD.path(member.namespace, pod["metadata"]["name"]))


async def states(client: Client) -> set[tuple[str, str]]:
    """Names of VPAs, each with its reason, and with PROBATION or ROLLBACK if its record has one."""
    found = set()
    for vpa in map(decode_autoscaler, await _all(client, kinds.VPA)):
        if condition := vpa.status.condition(APPLIED):
            found.add((vpa.name, f"the reason {condition.reason}"))
    for record in map(msgspec.json.decode, await _all(client, kinds.STATE)):
        probation = record.get("status", {}).get("updater", {}).get("probation", {})
        for state, field in _PROBATION_FIELDS:
            if field in probation:
                found.add((record["metadata"]["name"], state))
    return found


async def pod_owners(client: Client, members: Iterable[Member]) -> list[Manifest]:
    """One for each workload, in their order. A CronJob that is between two Jobs has none."""
    places, newest = {(each.namespace, each.number) for each in members}, {}
    for kind in ("ReplicaSet", "StatefulSet", "DaemonSet", "Job"):
        for each in map(msgspec.json.decode, await _all(client, _KINDS[kind])):
            place = each["metadata"]["namespace"], objects.number_of(each["metadata"]["name"])
            if place in places and (place[1] not in newest or each["spec"].get("replicas", 1)):
                newest[place[1]] = each | {"kind": kind}
    return [newest[number] for number in sorted(newest)]


async def _all(client: Client, kind: kinds.Kind) -> list[msgspec.Raw]:
    return [raw async for page in pages(client, kind.path()) for raw in page.items or ()]


async def _first(client: Client, path: str, query: dict[str, str]) -> Manifest:
    return msgspec.json.decode(await client.get(path, query | {"limit": "1"}))["items"][0]
