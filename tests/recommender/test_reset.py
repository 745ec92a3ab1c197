"""Starting afresh: on request, or because a VPA is pointed at another workload."""

import copy
import json

import pytest

from tests.support.recommending import World
from vpa.model.quantity import parse_quantity

RESET = {"snug.vpa/reset": "2027-01-15T08:00:00.000000Z"}
BEFORE, AFTER = {"cpu": "587m", "memory": "628694953"}, {"cpu": "126m", "memory": "250Mi"}


@pytest.fixture
async def world():
    """It has learned from more than the workload uses now."""
    world = World()
    world.deploy()
    await world.run(20)
    world.use("web-0", cpu="100m", memory="100Mi")
    await world.run(2)
    assert world.target() == BEFORE
    return world


@pytest.mark.parametrize("running", [True, False], ids=["while running", "while stopped"])
async def test_history_is_forgotten_once_and_for_good(world, running):
    world.set_vpa(annotations=RESET)
    if not running:
        world.restart()
    await world.run(1)
    assert world.target() == AFTER
    (checkpoint,) = world.checkpoints.values()
    assert checkpoint["status"]["totalSamplesCount"] == 1
    state = json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"])
    assert state["reset"] == RESET["snug.vpa/reset"]

    world.use("web-0", cpu="500m", memory="512Mi")
    await world.run(20)
    world.use("web-0", cpu="100m", memory="100Mi")
    world.restart()
    await world.run(2)
    assert world.target() == BEFORE


async def test_with_no_pods_the_advice_goes(world):
    world.delete("Pod", "web-0")
    world.set_vpa(annotations=RESET)
    await world.run(2)
    world.restart()
    await world.run(2)
    assert world.advice() == {}


async def test_a_second_vpa_on_the_workload_does_not_bring_it_back(world):
    world.set_vpa("twin", targetRef={"kind": "Deployment", "name": "web"})
    await world.run(2)
    world.set_vpa(annotations=RESET)
    await world.run(1)
    world.restart()
    await world.run(2)
    assert world.target() == world.target("twin") == AFTER


async def test_a_vpa_that_is_pointed_elsewhere_keeps_what_its_new_target_has_used():
    world = World()
    world.deploy("web")
    world.use("web-0", cpu="50m", memory="100Mi")
    await world.run(12)
    other = copy.deepcopy(world.objects["Deployment", "n", "web"])
    other["metadata"]["name"] = "big"
    other["spec"]["selector"] = {"matchLabels": {"app": "big"}}
    world.apply(other)
    world.add_pod("big-0", "big")
    world.use("big-0", cpu="4", memory="4Gi")
    await world.run(100)
    world.set_vpa("web", targetRef={"apiVersion": "apps/v1", "kind": "Deployment", "name": "big"})
    await world.run(2)
    assert parse_quantity(world.target()["cpu"]).millis >= 4000, world.advice()
