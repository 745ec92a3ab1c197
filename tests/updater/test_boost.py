import pytest

from tests.support.objects import advice, requests
from tests.support.scenario import Scenario
from vpa.kube.client import ApiError
from vpa.sandbox.manifests import container

KEY = "vpaCpuStartupBoost/app"
BOOST = {"cpu": {"type": "Factor", "factor": 3, "durationSeconds": 100}}
APP = container(cpu="100m", memory="200Mi", cpu_limit="200m")
ADVICE = advice(cpu="500m", memory="300Mi")


async def boosted(*containers, mode="Recreate", advised=(ADVICE,), boost=BOOST, **vpa):
    world = Scenario(shared=["--feature-gates=CPUStartupBoost=true"])
    vpa |= {"startupBoost": boost} if boost else {}
    pods = world.workload(
        "web", *containers or [APP], replicas=1, mode=mode, advised=advised, vpa=vpa
    )
    (pod,) = await world.replace(pods)
    return world, pod


def removes_the_annotation(world):
    patches = [r.body["metadata"]["annotations"] for r in world.client.sent("PATCH", "/pods/web-1")]
    return patches == [{"vpaInPlaceUpdated": "true", KEY: None}]


CASES = {
    "to the advice": ("Recreate", [ADVICE], "1500m", "500m", "1"),
    "in mode Initial": ("Initial", [ADVICE], "1500m", "500m", "1"),
    "to what it had in mode Off": ("Off", [ADVICE], "300m", "100m", "200m"),
    "to what it had with no advice": ("Recreate", [], "300m", "100m", "200m"),
    "to what it had with advice for memory": (
        "Recreate",
        [advice(memory="1Gi")],
        "300m",
        "100m",
        "200m",
    ),
}


@pytest.mark.parametrize(("mode", "advised", "high", "cpu", "limit"), CASES.values(), ids=CASES)
async def test_a_boost_is_removed_when_its_time_is_up(mode, advised, high, cpu, limit):
    world, pod = await boosted(mode=mode, advised=advised)
    assert requests(pod)["cpu"] == high
    assert await world.run() == world.resized == []
    await world.run()
    assert removes_the_annotation(world)
    world.answer_resize(pod)
    assert (requests(pod)["cpu"], requests(pod, side="limits")["cpu"]) == (cpu, limit)


async def test_a_pod_that_is_not_ready_keeps_its_boost():
    world, pod = await boosted()
    world.set_state(pod, "starting")
    assert await world.run_times(5) == world.resized == []
    assert world.reason() == "Boosted"


@pytest.mark.parametrize("deleted", ["the boost", "the VPA"])
async def test_a_boost_is_not_stranded(deleted):
    world, pod = await boosted(mode="Off")
    del world.vpas["web"]["spec"]["startupBoost"]
    (world.remove if deleted == "the VPA" else world.put)(world.vpas["web"])
    await world.run()
    assert world.resized == [pod]


async def test_in_mode_initial_only_boosted_containers_are_touched():
    policies = [{"containerName": "app", "startupBoost": BOOST}]
    world, pod = await boosted(
        APP, container("log", cpu="10m"), mode="Initial", boost=None, container_policies=policies
    )
    world.advise(ADVICE, advice("log", cpu="90m"))
    await world.run_times(2)
    world.answer_resize(pod)
    assert (requests(pod)["cpu"], requests(pod, "log")["cpu"]) == ("500m", "10m")


async def test_a_removal_that_cannot_happen_is_not_reported():
    extra = {"cpu": {"type": "Quantity", "quantity": "1"}}
    world, pod = await boosted(container(memory="1Gi"), advised=[advice(memory="1Gi")], boost=extra)
    assert requests(pod)["cpu"] == "1"
    await world.run_times(2)
    assert world.client.sent("PATCH", "/pods/web-1") == []
    assert world.reason() == "Boosted"


async def test_a_failed_removal_never_leads_to_eviction():
    world, _ = await boosted(mode="InPlaceOrRecreate", updatePolicy={"minReplicas": 1})
    world.client.answers["PATCH", "/resize"] = ApiError(422, "no")
    assert await world.run_times(4) == []
    assert not removes_the_annotation(world)


async def test_a_boosted_pod_does_not_lift_min_replicas_for_its_siblings():
    world, _ = await boosted(updatePolicy={"minReplicas": 3})
    world.owners["web"]["spec"]["replicas"] = 2
    world.put(world.owners["web"])
    world.add_pod(world.blank_pod("web"))
    assert await world.run_times(3) == []
