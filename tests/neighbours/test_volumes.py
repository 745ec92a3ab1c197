"""A bound volume's node affinity is part of where a replacement can run."""

import pytest

from tests.support.neighbours import autoscaler_status, node_pool
from tests.support.objects import advice, mounting, node, requests, requirement, volume
from tests.support.scenario import NS, Scenario
from vpa.kube import kinds
from vpa.sandbox.manifests import container

HOST, ZONE, DRIVER = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "topolvm.io/node"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"
ON_ITS_NODE = volume(NS, "data", HOST, "node-1")


def database(*things, replicas=1, advised="4Gi"):
    """Its node has 8Gi, of which another pod takes 6Gi. An empty node has 32Gi."""
    world = Scenario("--min-replicas=1")
    world.client.answers["GET", "/configmaps/cluster-autoscaler-status"] = autoscaler_status((1, 9))
    world.put(node("node-1", labels={HOST: "node-1", DRIVER: "node-1", ZONE: "a", EBS_ZONE: "a"}))
    world.put(node("node-2", memory="32Gi", labels={HOST: "node-2", ZONE: "b"}), *things)
    world.workload("other", container(memory="6Gi"), replicas=1, advised=None)
    app, target = container(memory="1Gi"), [advice(memory=advised)]
    world.workload(
        "web", app, kind="StatefulSet", replicas=replicas, advised=target, **mounting("data")
    )
    return world


VOLUMES = {
    "a local one": (ON_ITS_NODE, False),
    "a driver's local one": (volume(NS, "data", DRIVER, "node-1"), False),
    "one in its zone": (volume(NS, "data", ZONE, "a"), False),
    "one in both zones": (volume(NS, "data", ZONE, "a", "b"), True),
    "another claim's": (volume(NS, "logs", HOST, "node-1"), True),
    "another namespace's": (volume("other", "data", HOST, "node-1"), True),
    "that of an earlier claim": (volume(NS, "data", HOST, "node-1", phase="Released"), True),
}


@pytest.mark.parametrize(("bound", "moves"), VOLUMES.values(), ids=VOLUMES)
async def test_a_lone_pod_stays_up_if_its_volume_leaves_it_no_room(bound, moves):
    world = database(bound)
    assert len(await world.run()) == moves
    assert moves or world.reason() == "NoRoom"


@pytest.mark.parametrize(
    ("key", "value", "moves"), [(HOST, "node-1", 0), (DRIVER, "node-1", 0), (ZONE, "a", 1)]
)
async def test_a_new_node_helps_a_replica_only_if_its_volume_can_be_there(key, value, moves):
    world = database(volume(NS, "data", key, value), node_pool(), replicas=2)
    assert len(await world.run()) == moves
    assert moves or "node node-1, to which its volume ties it" in world.condition()["message"]


async def test_a_new_pod_gets_no_size_that_its_volumes_node_could_never_hold():
    world = database(ON_ITS_NODE, node_pool(), advised="20Gi")
    assert requests(await world.admitted())["memory"] == "1Gi"
    assert (await world.run(), world.reason()) == ([], "NodeSize")
    world.remove(ON_ITS_NODE)
    assert requests(await world.admitted())["memory"] == "20Gi"
    assert len(await world.run()) == 1


async def test_it_grows_once_its_node_has_room():
    world = database(ON_ITS_NODE)
    assert await world.run() == []
    world.delete(world.pods["other-0"])
    assert len(await world.run()) == 1


async def test_without_a_look_at_volumes_a_lone_pod_with_a_claim_counts_on_no_other_node():
    world = database()
    for cache in world.cluster.caches:
        cache.available = cache.kind != kinds.VOLUME
    assert await world.run() == []
    assert "let the updater list persistentvolumes" in world.condition()["message"]


@pytest.mark.parametrize(("zone", "moves"), [("a", 1), ("b", 0)])
async def test_a_drivers_name_for_the_zone_is_the_pools_zone(zone, moves):
    pool = node_pool(requirements=[requirement(ZONE, "In", zone)])
    world = database(volume(NS, "data", EBS_ZONE, "a"), pool, replicas=2, advised="20Gi")
    assert len(await world.run()) == moves
