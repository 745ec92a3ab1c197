import pytest

from tests.support.objects import advice, requests, restarts_for
from tests.support.scenario import BUDGET_SPENT, Scenario
from vpa.sandbox.manifests import container

APP = container(cpu="1", memory="1Gi", memory_limit="1Gi")
MORE = advice(cpu="1", memory="1434Mi", lower={"memory": "900Mi"})


@pytest.mark.parametrize(("guards", "rescued"), [("", True), ("oom-rescue", False)])
async def test_a_small_container_beside_a_large_one(guards, rescued):
    world = Scenario(f"--disable-guards={guards}")
    pods = world.workload(
        "web",
        container(memory="4Gi"),
        container("helper", memory="128Mi", memory_limit="128Mi"),
        advised=[advice(memory="4Gi"), advice("helper", memory="256Mi", lower={"memory": "120Mi"})],
    )
    world.kill(pods[1], "helper", ran_for=1800)
    new = await world.replace(await world.run())
    assert [requests(pod, "helper", "limits") for pod in new] == [{"memory": "256Mi"}] * rescued


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
async def test_a_kill_in_the_eleventh_minute_is_acted_on_in_the_next_pass(mode):
    world = Scenario()
    pods = world.workload("web", APP, advised=[MORE], mode=mode)
    assert await world.run() == world.resized == []
    world.kill(pods[2], ran_for=11 * 60)
    evicted = await world.run()
    assert (evicted, world.resized) == (([pods[2]], []) if mode == "Recreate" else ([], [pods[2]]))


async def test_when_no_replica_is_ready_one_goes_first_and_then_all():
    world = Scenario()
    for pod in world.workload("web", APP, advised=[MORE], replicas=5):
        world.kill(pod, running=False)
    assert len(await world.replace(await world.run(), "starting")) == 1
    assert len(await world.run()) == 4


@pytest.mark.parametrize(("policy", "rescued"), [({}, 1), ({"minReplicas": 2}, 0)])
async def test_a_lone_pod_that_is_down_already(policy, rescued):
    world = Scenario()
    (pod,) = world.workload("web", APP, advised=[MORE], replicas=1, vpa={"updatePolicy": policy})
    world.kill(pod)
    assert await world.run() == []
    assert world.reason() == "TooFewReplicas"
    world.kill(pod, running=False)
    assert len(await world.run()) == rescued


async def test_a_budget_deadlock_names_the_way_out():
    world = Scenario()
    world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    for pod in world.workload("web", APP, advised=[MORE], replicas=3):
        world.kill(pod, running=False)
    await world.run()
    assert world.reason() == "DisruptionBudget"
    assert "unhealthyPodEvictionPolicy" in world.condition()["message"]
    assert world.client.sent("DELETE") == []


@pytest.mark.parametrize("policy", [[], restarts_for("memory")])
async def test_a_budget_deadlock_is_resized_away_where_the_mode_allows(policy):
    world = Scenario()
    world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    app = APP | {"resizePolicy": policy}
    pods = world.workload("web", app, advised=[MORE], replicas=3, mode="InPlaceOrRecreate")
    for pod in pods:
        world.kill(pod, running=False)
    assert await world.run() == []
    assert world.resized == pods


async def test_a_killed_container_never_gets_less_memory():
    world = Scenario()
    for pod in world.workload("web", APP, advised=[advice(cpu="1", memory="500Mi")]):
        world.kill(pod)
    assert await world.run() == []
    assert world.reason() == "RecentOOM"


@pytest.mark.parametrize(("ago", "evicted"), [(300, 1), (700, 0)])
async def test_a_quick_kill_is_forgotten_once_the_container_has_run_for_longer(ago, evicted):
    world = Scenario("--disable-guards=all")
    pods = world.workload("web", APP, advised=[advice(cpu="1001m", memory="1Gi")])
    world.kill(pods[0], ago=ago)
    assert len(await world.run()) == evicted
