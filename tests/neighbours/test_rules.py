"""Karpenter, Cluster Autoscaler and the queue for growth, by table."""

import asyncio

import pytest

from tests.support.neighbours import autoscaler_status, node_pool
from tests.support.objects import advice, affinity, node, quota, requests, requirement
from tests.support.offline import Offline
from tests.support.scenario import NS, Scenario
from updater.plan.queue import Ticket, order
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.wire.node_pool import decode_node_pool
from vpa.sandbox.manifests import container

STATUS = "GET", "/configmaps/cluster-autoscaler-status"
GIB = container(memory="1Gi")


@pytest.mark.parametrize(
    ("taint", "effect", "rescued"),
    [
        ("karpenter.sh/disrupted", "NoSchedule", False),
        ("ToBeDeletedByClusterAutoscaler", "NoSchedule", False),
        ("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule", True),
    ],
)
async def test_pods_on_a_node_that_is_going_are_left_to_the_drain(taint, effect, rescued):
    world = Scenario()
    world.put(node("node-1", taints=[{"key": taint, "effect": effect}]), node("node-2"))
    pods = world.workload(advised=[advice(memory="1Gi")])
    assert await world.run() == []
    assert world.reason() == "NodeDraining"
    world.kill(pods[1])
    assert await world.run() == pods[1:2] * rescued


MEMORY = "karpenter.k8s.aws/instance-memory"
ARM, GPU = {"kubernetes.io/arch": "arm64"}, {"key": "gpu", "effect": "NoSchedule"}
HOST, AUTO = {"kubernetes.io/hostname": "node-1"}, {"eks.amazonaws.com/compute-type": "auto"}
FAMILY, NODE_GROUP = (
    {"eks.amazonaws.com/instance-family": "m7g"},
    {"eks.amazonaws.com/nodegroup": "a"},
)
ROLE = {"node-role.kubernetes.io/node": ""}
AUTO_CLASS = {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}
# The only node has 8Gi, and 20Gi is advised.
POOLS = {
    "no limits": (node_pool(), {}, True),
    "room under its limits": (
        node_pool(limits={"memory": "64Gi"}, used={"memory": "8Gi"}),
        {},
        True,
    ),
    "too little room": (node_pool(limits={"memory": "24Gi"}, used={"memory": "8Gi"}), {}, False),
    "at its CPU limit": (node_pool(limits={"cpu": 4}, used={"cpu": "4"}), {}, False),
    "only small instances": (
        node_pool(requirements=[requirement(MEMORY, "Lt", "16385")]),
        {},
        False,
    ),
    "large ones too": (
        node_pool(requirements=[requirement(MEMORY, "In", "8192", "32768")]),
        {},
        True,
    ),
    "tainted": (node_pool(taints=[GPU]), {}, False),
    "and tolerated": (node_pool(taints=[GPU]), {"tolerations": [{"operator": "Exists"}]}, True),
    "any architecture": (node_pool(), {"nodeSelector": ARM}, True),
    "another one": (
        node_pool(requirements=[requirement(*ARM, "In", "amd64")]),
        {"nodeSelector": ARM},
        False,
    ),
    "without the pod's label": (node_pool(), {"nodeSelector": {"team": "a"}}, False),
    "not Ready": (node_pool(ready="False"), {}, False),
    "not known to be Ready": (node_pool(ready="Unknown"), {}, False),
    "static": (node_pool(replicas=3), {}, False),
    "for a pod that names its host": (node_pool(), {"nodeSelector": HOST}, False),
    "or another host, if it has a choice": (
        node_pool(),
        affinity([requirement(*HOST, "In", "node-1")], [requirement("team", "In", "b")]),
        False,
    ),
    "or only shuns one": (node_pool(), affinity([requirement(*HOST, "NotIn", "x")]), True),
    "for a role that sounds like one node": (node_pool(labels=ROLE), {"nodeSelector": ROLE}, True),
    "in Auto Mode": (node_pool(nodeClassRef=AUTO_CLASS), {"nodeSelector": AUTO}, True),
    "not in Auto Mode": (node_pool(), {"nodeSelector": AUTO}, False),
    "any of Auto Mode's families": (node_pool(), {"nodeSelector": FAMILY}, True),
    "Auto Mode's small instances": (
        node_pool(requirements=[requirement("eks.amazonaws.com/instance-memory", "Lt", "16385")]),
        {},
        False,
    ),
    "for a managed node group's pod": (node_pool(), {"nodeSelector": NODE_GROUP}, False),
    "with it": (node_pool(labels={"team": "a"}), {"nodeSelector": {"team": "a"}}, True),
}


@pytest.mark.parametrize(("pool", "spec", "capacity"), POOLS.values(), ids=POOLS)
async def test_a_node_pool_counts_as_capacity(pool, spec, capacity):
    world = Scenario()
    world.client.answers[STATUS] = ApiError(404, "none")
    world.put(
        node("node-1", labels={"team": "a"} | ARM | HOST | AUTO | FAMILY | NODE_GROUP | ROLE), pool
    )
    world.workload("web", GIB, advised=[advice(memory="20Gi")], **spec)
    assert len(await world.run()) == capacity
    assert requests(await world.admitted())["memory"] == ("20Gi" if capacity else "1Gi")


PROSE = """NodeGroups:
  Name:        group-0
  Health:      Healthy (ready=3 cloudProviderTarget={} (minSize=1, maxSize=3))
               LastProbeTime:      2027-01-15 08:00:00 +0000 UTC
               LastTransitionTime: 2027-01-15 07:00:00 +0000 UTC
  ScaleUp:     {} (ready=3 cloudProviderTarget=3)
"""
GROUPS = {
    "one can grow": (autoscaler_status((3, 3), (1, 2)), True),
    "none can": (autoscaler_status((3, 3), (2, 2)), False),
    "an old release says so": ({"data": {"status": PROSE.format(3, "NoActivity")}}, False),
    "or not": ({"data": {"status": PROSE.format(2, "NoActivity")}}, True),
    "or backs off": ({"data": {"status": PROSE.format(2, "Backoff")}}, False),
    "the one that could backs off": (autoscaler_status((3, 3), (1, 2, "Backoff")), False),
    "or is unhealthy": (autoscaler_status((1, 2, "Unhealthy")), False),
    "another does not": (autoscaler_status((1, 2, "Backoff"), (1, 2, "InProgress")), True),
    "there is no autoscaler": (ApiError(404, "none"), False),
    "we may not know": (ApiError(403, "no"), True),
    "the next pass may know": (ApiError(503, "away"), False),
    "or cannot tell": ({"data": {"status": "{{"}}, True),
}


@pytest.mark.parametrize(("status", "evicts"), GROUPS.values(), ids=GROUPS)
async def test_growth_waits_when_there_is_no_room_and_none_can_be_added(status, evicts):
    world = Scenario()
    world.client.answers[STATUS] = status
    world.put(node("node-1"))
    world.workload("web", GIB, advised=[advice(memory="6Gi")])
    assert len(await world.run()) == evicts
    assert evicts or "waits for a node with room" in world.condition()["message"]


async def test_with_room_the_autoscaler_is_not_asked():
    world = Scenario()
    world.put(node("node-1"))
    world.workload()
    assert len(await world.run()) == 1
    assert world.client.sent(*STATUS) == []


async def test_a_small_increase_passes_a_large_one_and_a_decrease_makes_room_for_that():
    world = Scenario("--min-replicas=1")
    world.client.answers[STATUS] = ApiError(404, "none")
    world.put(node("node-1"))
    for name, has, gets in (
        ("large", "1Gi", "4Gi"),
        ("small", "1Gi", "1536Mi"),
        ("fat", "5Gi", "1Gi"),
    ):
        world.workload(name, container(memory=has), replicas=1, advised=[advice(memory=gets)])
    evicted = await world.run()
    assert [pod["metadata"]["labels"]["app"] for pod in evicted] == ["fat", "small"]
    assert world.reason("large") == "NoRoom"
    await world.replace(evicted)
    assert [pod["metadata"]["labels"]["app"] for pod in await world.run()] == ["large"]


async def test_two_increases_do_not_count_on_the_same_room():
    world = Scenario()
    world.client.answers[STATUS] = ApiError(404, "none")
    world.put(node("node-1"))
    world.workload("low", GIB, replicas=2, advised=[advice(memory="4Gi")])
    pods = world.workload("high", GIB, replicas=2, advised=[advice(memory="4Gi")], priority=100)
    assert await world.run() == pods[:1]


async def test_a_decrease_frees_quota_for_an_increase():
    world = Scenario()

    def count():
        used = sum(int(requests(pod)["memory"].removesuffix("Gi")) for pod in world.pods.values())
        world.put(quota(NS, {"memory": "12Gi"}, used={"memory": f"{used}Gi"}))

    world.workload("fat", container(memory="3Gi"), replicas=2, advised=[advice(memory="1Gi")])
    world.workload("thin", GIB, replicas=2, advised=[advice(memory="2Gi")])
    went = []
    for _ in range(10):
        count()
        for pod in await world.run():
            went.append(pod["metadata"]["labels"]["app"])
            await world.replace([pod])
    assert went[0] == "fat"
    assert sorted(requests(pod)["memory"] for pod in world.pods.values()) == [
        "1Gi",
        "1Gi",
        "2Gi",
        "2Gi",
    ]


async def test_room_that_was_given_up_is_waited_for():
    world = Scenario()
    pods = world.workload("web", container(memory="3Gi"), advised=[advice(memory="1Gi")])
    await world.replace(pods)
    world.put(quota(NS, {"memory": "12Gi"}, used={"memory": "11Gi"}))
    world.advise(advice(memory="3Gi"))
    assert await world.run() == []
    assert "waits for room in ResourceQuota team" in world.condition()["message"]


def grows(namespace="a", *, priority=0, waited=0, urgent=False):
    return Ticket(namespace, urgent, True, priority, waited, 1.0)


SHRINKS = Ticket("a", False, False, 0, 0, 1.0)
ORDERS = {
    "increases first while there is room": ([SHRINKS, grows()], False, [1, 0]),
    "decreases first when it is short": ([grows(), SHRINKS], True, [1, 0]),
    "killed pods before all": ([SHRINKS, grows(priority=9), grows(urgent=True)], True, [2, 0, 1]),
    "then pod priority": ([grows(waited=9), grows(priority=1)], True, [1, 0]),
    "then waiting time": ([grows(waited=1), grows(waited=5)], True, [1, 0]),
    "namespaces take turns": (
        [grows(waited=9), grows(waited=8), grows(waited=7), grows("b")],
        True,
        [0, 3, 1, 2],
    ),
}


@pytest.mark.parametrize(("tickets", "short", "served"), ORDERS.values(), ids=ORDERS)
def test_the_order_of_service(tickets, short, served):
    assert order(tickets, short=short) == served


async def test_an_absent_neighbour_costs_one_look_at_discovery_and_a_late_one_is_picked_up(caplog):
    world = Offline()
    world.cluster.caches.clear()
    pools = world.cluster.watch(
        kinds.NODE_POOL, decode_node_pool, needed_for="x", when="karpenter.sh"
    )
    woken = asyncio.Event()

    async def run():
        woken.set()

    pools.run = run
    started = world.clock.now()

    def discovery(_):
        late = world.clock.now() - started >= 300
        return {"groups": [{"name": "karpenter.sh" if late else "apps"}]}

    world.client.answers["GET", "/apis"] = discovery
    async with asyncio.TaskGroup() as tasks:
        starter = asyncio.all_tasks()
        await world.cluster.start(tasks)
        assert world.cluster.stale == []
        await woken.wait()
        for task in asyncio.all_tasks() - starter:
            task.cancel()
    assert {request.path for request in world.client.requests} == {"/apis"}
    assert 11 <= len(world.client.requests) <= 13
    assert caplog.text == ""


async def test_under_a_tight_quota_pods_go_one_a_pass_and_may_come_back_a_little_short():
    world = Scenario()
    world.put(quota(NS, {"memory": "12Gi"}, used={"memory": "4Gi"}))
    for name in ("web", "api"):
        world.workload(name, GIB, replicas=2, advised=[advice(memory="5Gi")])
    (first,) = await world.run()
    world.put(quota(NS, {"memory": "12Gi"}, used={"memory": "8704Mi"}))
    (short,) = await world.replace([first])
    world.put(quota(NS, {"memory": "12Gi"}, used={"memory": "4608Mi"}))
    assert requests(short)["memory"] == "1536Mi"
    while evicted := await world.run():
        await world.replace(evicted)
    assert {requests(pod)["memory"] for pod in world.pods.values()} == {"2Gi"}
