"""On Fargate each pod gets a node of its own, made to measure."""

import pytest

from tests.support.objects import advice, node, requests
from tests.support.scenario import Scenario
from vpa.kube.client import ApiError
from vpa.sandbox.manifests import container

TAINT = {"key": "eks.amazonaws.com/compute-type", "value": "fargate", "effect": "NoSchedule"}
BOOST = {"startupBoost": {"cpu": {"type": "Factor", "factor": 2}}}


def on_fargate(memory, *flags, **workload):
    world = Scenario("--min-replicas=1", shared=flags)
    world.client.answers["GET", "/configmaps/cluster-autoscaler-status"] = ApiError(404, "none")
    world.put(node("node-1", "250m", "1Gi", taints=[TAINT]), node("ec2", memory="2Gi"))
    app, advised = container(cpu="250m", memory="1Gi"), [advice(cpu="250m", memory=memory)]
    world.workload(
        "web", app, replicas=1, advised=advised, schedulerName="fargate-scheduler", **workload
    )
    return world


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
async def test_a_pod_is_replaced_by_one_larger_than_any_node(mode):
    world = on_fargate("20Gi", mode=mode)
    (new,) = await world.replace(await world.run())
    assert (requests(new)["memory"], world.resized) == ("20Gi", [])


async def test_but_no_larger_than_fargates_largest():
    world = on_fargate("200Gi")
    assert (await world.run(), world.reason()) == ([], "NodeSize")


async def test_in_place_it_says_why_not_and_gives_no_boost():
    gates = "--feature-gates=InPlace=true,CPUStartupBoost=true"
    world = on_fargate("2Gi", gates, mode="InPlace", vpa=BOOST)
    assert (await world.run(), world.resized, world.reason()) == ([], [], "ResizeUnsupported")
    assert "on Fargate" in world.condition()["message"]
    assert requests(await world.admitted())["cpu"] == "250m"
