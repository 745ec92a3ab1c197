"""A stop touches no pod, and new pods get the size of the running ones. A dry run sizes none."""

import copy

import pytest

from tests.support.applications import GIB, MIB, App, Applications
from tests.support.objects import advice, limit_range, requests
from tests.support.overrides import order
from tests.support.scenario import NS, UNWATCHED, Scenario
from vpa.sandbox.manifests import container

APP = container(cpu="100m", cpu_limit="200m", memory="200Mi", memory_limit="400Mi")
BOOST = {"startupBoost": {"cpu": {"type": "Factor", "factor": 2}}}
SCOPES = {"workload": {"workload": "web"}, "namespace": {}, "cluster": {"namespace": ""}}


def resources(pod):
    return pod["spec"]["containers"][0]["resources"]


async def grown(**workload):
    """Its pods have 500m, and the advice has moved on since."""
    world = Applications()
    world.deploy(App(), APP, **workload)
    await world.until(lambda: world.sizes("cpu", "requests") == [500] * 4)
    await world.step(2)
    world.advise(advice(cpu="2", memory="1Gi"))
    return world


@pytest.mark.parametrize("scope", SCOPES.values(), ids=SCOPES)
@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
async def test_a_stop_holds_through_a_drain_and_a_restart_until_it_is_ended(mode, scope):
    world = await grown(mode=mode)
    had, evictions = resources(world.of()[0]), world.evictions["web"]
    stop = order(world, "Stop", **scope)
    assert resources(await world.admitted()) == had  # Before any pass has seen it.
    for pod in world.of():
        await world.drain(pod)
        world.restart()
        await world.step(2)
    assert [resources(pod) for pod in world.of()] == [had] * 4
    assert (world.evictions["web"], world.reason()) == (evictions, "Stopped")
    assert "`vpa resume" in world.condition()["message"]
    world.remove(stop)
    await world.until(lambda: world.sizes("cpu", "requests") == [2000] * 4)


@pytest.mark.parametrize("scope", [{"workload": "api"}, {"namespace": "other"}])
async def test_another_workloads_stop_changes_nothing(scope):
    world = Scenario()
    world.workload()
    order(world, "Stop", **scope)
    assert len(await world.run()) == 1


async def test_in_mid_rollout_no_pod_comes_back_with_less_than_it_had():
    world = Applications()
    world.deploy(
        App(), container(memory="2Gi", memory_limit="2Gi"), advised=[advice(memory="600Mi")]
    )
    await world.step(3)
    assert world.sizes() == [600 * MIB, *[2 * GIB] * 3]
    order(world, "Stop")
    await world.step(20)
    assert world.sizes() == [600 * MIB, *[2 * GIB] * 3]
    for pod in world.of():
        await world.drain(pod)
    assert world.sizes() == [2 * GIB] * 4


async def test_a_stop_that_comes_during_a_pass_ends_that_pass():
    world = Scenario(shared=["--disable-guards=canary"])
    world.workload(replicas=8)
    world.client.answers["POST", "/eviction"] = lambda _: order(world, "Stop")
    assert len(await world.run()) == 1


async def test_an_edit_of_the_templates_resources_is_obeyed_and_the_rest_stays():
    world = await grown()
    order(world, "Stop")
    await world.step()
    for kind in ("Deployment", "ReplicaSet"):
        owner = world.owners["web"] if kind == "ReplicaSet" else world.stored[kind, NS, "web"]
        resources(owner["spec"]["template"])["limits"]["memory"] = "3Gi"
        world.put(owner)
    for _ in range(2):
        assert resources(await world.admitted()) == {
            "requests": {"cpu": "500m", "memory": "200Mi"},
            "limits": {"cpu": "1", "memory": "3Gi"},
        }
        await world.step(2)


@pytest.mark.parametrize("rule", ["remove", "keep", "headroom"])
async def test_limits_are_those_of_the_running_pods_and_the_templates_ratio_returns(rule):
    world = Applications()
    app = container(cpu="100m", cpu_limit="600m", memory="200Mi")
    world.deploy(App(), app, mode="Recreate", settings={"cpu-limit": rule})
    await world.until(lambda: world.sizes("cpu", "requests") == [500] * 4)
    await world.step(2)
    order(world, "Stop")
    world.advise(advice(cpu="50m"))
    born = await world.admitted()
    assert resources(born) == resources(world.of()[0])
    assert resources(await world.admitted(pod=born)) == resources(born)


async def test_a_limit_range_that_has_come_since_is_still_met():
    world = await grown()
    order(world, "Stop")
    world.put(limit_range(NS, {"type": "Container", "max": {"cpu": "600m"}}))
    assert requests(await world.admitted(), side="limits")["cpu"] == "600m"


async def test_neither_a_boost_nor_a_kill_has_a_pod_touched():
    world = Scenario(shared=["--feature-gates=CPUStartupBoost=true", UNWATCHED])
    advised = [advice(cpu="100m", memory="1Gi")]
    pods = world.workload("web", APP, mode="InPlaceOrRecreate", advised=advised, vpa=BOOST)
    await world.replace(pods[:1])
    order(world, "Stop")
    world.kill(pods[1], running=False)
    assert (await world.run(), world.resized, world.reason()) == ([], [], "Stopped")
    assert requests(await world.admitted()) == {"cpu": "100m", "memory": "1Gi"}


async def test_settings_that_cannot_be_read_do_not_undo_a_stop():
    world = await grown()
    order(world, "Stop")
    world.vpas["web"]["metadata"]["annotations"]["snug.vpa/direction"] = "sideways"
    world.put(world.vpas["web"])
    await world.step()
    assert (requests(await world.admitted())["cpu"], world.reason()) == ("500m", "Stopped")


async def test_a_vpa_that_is_off_stays_so():
    world = await grown()
    order(world, "Stop")
    world.vpas["web"]["spec"]["updatePolicy"]["updateMode"] = "Off"
    world.put(world.vpas["web"])
    assert resources(await world.admitted()) == APP["resources"]


@pytest.mark.parametrize(("mode", "verb"), [("Recreate", "evict"), ("InPlaceOrRecreate", "resize")])
async def test_a_dry_run_says_what_it_would_do_and_the_webhook_honours_it(mode, verb):
    world = Scenario()
    world.workload("web", APP, mode=mode, settings={"dry-run": "true"})
    world.workload("api", APP)
    evicted = await world.run()
    assert ([pod["metadata"]["labels"]["app"] for pod in evicted], world.resized) == (["api"], [])
    assert world.reason() == "DryRun"
    assert f"without the setting dry-run the updater would {verb}" in world.condition()["message"]
    assert await world.admitted(pod=(blank := world.blank_pod("web"))) == blank
    world.advise(advice(cpu="100m", memory="200Mi"))
    await world.run()
    assert world.reason() == "DryRun"


async def test_a_canary_with_more_memory_does_not_spread_its_lack_of_cpu():
    world = Applications()
    app = container(cpu="2", cpu_limit="2", memory="1Gi", memory_limit="2Gi")
    advised = [advice(cpu="200m", memory="1200Mi")]
    starved = App(need=1500, resource="cpu", after=2)
    world.deploy(starved, app, advised=advised, mode="InPlaceOrRecreate")
    await world.step()
    order(world, "Stop")
    await world.step(10)
    for pod in world.of():
        await world.drain(pod)
    await world.step(10)
    assert (world.sizes("cpu"), world.sizes(), world.ready()) == ([2000] * 4, [2400 * MIB] * 4, 4)


async def test_a_rollout_that_began_before_it_is_no_edit():
    world = await grown()
    deployment, newer = world.stored["Deployment", NS, "web"], copy.deepcopy(world.owners["web"])
    newer["metadata"]["name"] = "newer"
    resources(newer["spec"]["template"])["limits"]["cpu"] = "150m"
    deployment["spec"]["template"] = newer["spec"]["template"]
    world.advise(advice(cpu="500m"))
    world.put(deployment)
    world.put(newer)
    await world.step(2)
    order(world, "Stop")
    await world.step()
    assert resources(await world.admitted()) == resources(world.of()[0])


async def test_nor_is_what_another_webhook_does_to_a_pod():
    world = await grown()
    order(world, "Stop")
    pod = copy.deepcopy(world.blank_pod("web"))
    resources(pod)["limits"]["cpu"] = "300m"
    assert resources(await world.admitted(pod=pod)) == resources(world.of()[0])


async def test_a_removed_limit_stays_away_though_another_container_has_one():
    world = Scenario()
    off = {"resourcePolicy": {"containerPolicies": [{"containerName": "proxy", "mode": "Off"}]}}
    proxy = container("proxy", cpu="100m", cpu_limit="1")
    pods = world.workload("web", APP, proxy, settings={"cpu-limit": "remove"}, vpa=off)
    running = (await world.replace(pods))[0]
    await world.run()
    order(world, "Stop")
    assert "cpu" not in resources(running)["limits"]
    assert (await world.admitted())["spec"]["containers"] == running["spec"]["containers"]


async def test_pods_that_no_pass_has_seen_go_on_getting_the_advice():
    world = Scenario()
    world.workload("web", APP, replicas=0, advised=[advice(memory="2Gi")], mode="Initial")
    order(world, "Stop")
    await world.run()
    assert requests(await world.admitted())["memory"] == "2Gi"


async def test_it_does_not_undo_the_revert_of_a_vpa_that_is_off():
    world = Applications()
    world.deploy(App(), APP, mode="Off")
    size = {"requests": {"cpu": "1", "memory": "3Gi"}, "limits": {"cpu": "2", "memory": "6Gi"}}
    order(world, "Revert", "web", size={"app": size})
    await world.step(10)
    order(world, "Stop", namespace="")
    world.restart()
    await world.step(2)
    assert resources(await world.admitted()) == size
