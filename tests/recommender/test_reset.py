import json

import pytest

from tests.support.recommending import World

RESET = {"snug.vpa/reset": "2027-01-15T08:00:00.000000Z"}
BEFORE, AFTER = {"cpu": "587m", "memory": "628694953"}, {"cpu": "126m", "memory": "250Mi"}


def target(world, name="web"):
    status = world.objects["VerticalPodAutoscaler", "n", name]["status"]
    entries = status["recommendation"]["containerRecommendations"]
    return entries[0]["target"] if entries else None


async def run(world, passes=2):
    for _ in range(passes):
        world.clock.at += 60
        await world.recommender.run_pass()


@pytest.fixture
async def world():
    """It has learned from more than the workload uses now."""
    world = World()
    world.deploy()
    await run(world, 20)
    world.use("web-0", cpu="100m", memory="100Mi")
    await run(world)
    assert target(world) == BEFORE
    return world


@pytest.mark.parametrize("running", [True, False], ids=["while running", "while stopped"])
async def test_history_is_forgotten_once_and_for_good(world, running):
    world.set_vpa(annotations=RESET)
    if not running:
        world.restart()
    await run(world, 1)
    assert target(world) == AFTER
    (checkpoint,) = world.checkpoints.values()
    assert checkpoint["status"]["totalSamplesCount"] == 1
    state = json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"])
    assert state["reset"] == RESET["snug.vpa/reset"]

    world.use("web-0", cpu="500m", memory="512Mi")
    await run(world, 20)
    world.use("web-0", cpu="100m", memory="100Mi")
    world.restart()
    await run(world)
    assert target(world) == BEFORE


async def test_with_no_pods_the_advice_goes(world):
    world.delete("Pod", "web-0")
    world.set_vpa(annotations=RESET)
    await run(world)
    world.restart()
    await run(world)
    assert target(world) is None


async def test_a_second_vpa_on_the_workload_does_not_bring_it_back(world):
    world.set_vpa("twin", targetRef={"kind": "Deployment", "name": "web"})
    await run(world)
    world.set_vpa(annotations=RESET)
    await run(world, 1)
    world.restart()
    await run(world)
    assert target(world) == target(world, "twin") == AFTER
