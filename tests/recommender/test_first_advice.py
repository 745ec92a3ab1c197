"""An updater moves pods for each piece of advice, so the first should come in one piece."""

import pytest

from vpa.sandbox.manifests import container

STEADY = {"cpu": "587m", "memory": "628694953"}  # For 500m and 512Mi.
BOTH = {"cpu": "500m", "memory": "512Mi"}
WAITING = "False", "PartialUsage"


def provided(world):
    return world.conditions()["RecommendationProvided"]


def deploy_with_a_silent_proxy(world, **vpa):
    world.deploy("web", container(), container("proxy"), **vpa)
    del world.usage["web-0"]["proxy"]


@pytest.mark.parametrize("first, second", [("memory", "cpu"), ("cpu", "memory")])
async def test_it_waits_for_the_other_resource(world, first, second):
    world.deploy()
    world.use("web-0", **{first: BOTH[first]})
    await world.run(2)
    assert world.advice() == {}
    assert provided(world) == (*WAITING, f"Waiting for the first usage of app ({second})")
    world.use("web-0", **BOTH)
    await world.run()
    assert (world.target(), provided(world)) == (STEADY, ("True", "", ""))


async def test_it_waits_for_the_other_container(world):
    deploy_with_a_silent_proxy(world)
    await world.run()
    assert provided(world) == (*WAITING, "Waiting for the first usage of proxy (cpu, memory)")
    world.use("web-0", "proxy", memory="1Mi")
    await world.run()
    assert (world.advice(), provided(world)[:2]) == ({}, WAITING)
    world.use("web-0", "proxy", **BOTH)
    await world.run()
    assert list(world.advice()) == ["app", "proxy"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("usage", [BOTH, {"memory": "512Mi"}, {"cpu": "500m"}], ids="+".join)
async def test_it_waits_five_minutes_from_the_first_sample(world, usage, restart):
    deploy_with_a_silent_proxy(world)
    world.usage.clear()
    await world.run(10)
    world.use("web-0", **usage)
    await world.run(3)
    if restart:
        await world.recommender.save_all()
        world.restart()
    await world.run(2)
    assert world.advice() == {}
    await world.run()
    assert (list(world.advice()), world.target().keys()) == (["app"], usage.keys())
    assert provided(world) == ("True", "", "")


async def test_a_rescue_does_not_wait(world):
    deploy_with_a_silent_proxy(world)
    world.use("web-0", memory="512Mi")
    world.kill()
    await world.run()
    assert list(world.target()) == ["memory"]


@pytest.mark.parametrize("proxy", [{"mode": "Off"}, {"controlledResources": []}])
async def test_what_is_not_controlled_is_not_waited_for(world, proxy):
    app = {"containerName": "app", "controlledResources": ["memory"]}
    deploy_with_a_silent_proxy(world, container_policies=[app, {"containerName": "proxy"} | proxy])
    world.use("web-0", memory="512Mi")
    await world.run()
    assert list(world.target()) == ["memory"]


async def test_a_container_that_does_not_run_is_not_waited_for(world):
    deploy_with_a_silent_proxy(world)
    pod = world.objects["Pod", "n", "web-0"]
    pod["status"]["containerStatuses"] = [{"name": "proxy", "state": {"waiting": {}}}]
    world.apply(pod)
    await world.run()
    assert list(world.advice()) == ["app"]


async def test_a_new_container_waits_alone(world):
    world.deploy()
    await world.run()
    world.add_pod("web-new", "web", container(), container("proxy"))
    world.use("web-new", "proxy", memory="1Mi")
    await world.run()
    assert list(world.advice()) == ["app"]
    assert provided(world) == ("True", "", "Waiting for the first usage of proxy (cpu)")


async def test_stored_advice_is_not_withdrawn(world):
    deploy_with_a_silent_proxy(world)
    entry = {"containerName": "app", "target": {"memory": "1Gi"}}
    status = {"recommendation": {"containerRecommendations": [entry]}}
    world.apply(world.objects["VerticalPodAutoscaler", "n", "web"] | {"status": status})
    world.use("web-0", memory="512Mi")
    await world.run()
    assert world.target() == {"memory": STEADY["memory"]}
