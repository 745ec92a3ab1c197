"""A workload is passed over only while a pass would come to the same."""

from unittest import mock

import pytest

from tests.support import objects
from tests.support.objects import advice
from tests.support.scenario import GROW, NS, Scenario
from updater import loop
from vpa.kube.client import ApiError
from vpa.model.times import HOUR

# Within the bounds, and far enough from the target to be updated at an age of 12 hours.
NEAR = advice(cpu="150m", memory="200Mi", lower={"cpu": "50m"})


async def looks(world, passes=1):
    with mock.patch.object(loop, "select", wraps=loop.select) as select:
        await world.run_times(passes)
    return select.call_count


@pytest.fixture
async def world():
    world = Scenario()
    world.workload(advised=[NEAR])
    await world.run_times(2)
    assert await looks(world) == 0
    return world


async def test_a_quiet_workload_is_still_counted_and_looked_at_now_and_then(world):
    assert await looks(world, 30) == 1
    value = world.registry.get_sample_value
    assert value("snug_updater_vpas", {"reason": "UpToDate"}) == 1
    labels = {"vpa_size_log2": "2", "update_mode": "Recreate"}
    assert value("vpa_updater_controlled_pods_total", labels) == 4


def come_of_age(world):
    world.clock.at += 11 * HOUR


CHANGES = {
    "advice": (lambda world: world.advise(GROW), "InProgress"),
    "age": (come_of_age, "InProgress"),
    "an HPA": (lambda world: world.put(objects.hpa(NS, "web")), "HPA"),
    "a quota": (lambda world: world.put(objects.quota(NS, {"cpu": "500m"})), "Quota"),
    "a node": (lambda world: world.put(objects.node("small", cpu="120m")), "NodeSize"),
    "no pods": (lambda world: [world.delete(pod) for pod in list(world.pods.values())], "NoPods"),
}


@pytest.mark.parametrize("change, reason", CHANGES.values(), ids=CHANGES)
async def test_a_change_shows_in_the_next_pass(world, change, reason):
    change(world)
    await world.run()
    assert world.reason() == reason


async def test_another_namespace_is_no_reason_to_look(world):
    world.put(objects.quota("elsewhere", {"cpu": "1"}))
    assert await looks(world) == 0


async def test_a_policy_is_a_reason_to_look_and_its_status_is_none(world):
    world.put(policy := objects.policy("all"))
    assert await looks(world) == 1
    world.put(policy | {"status": {"workloads": 1}})
    assert await looks(world) == 0


async def test_a_condition_that_could_not_be_written_is_tried_again():
    world = Scenario()
    world.workload(advised=[NEAR])
    with mock.patch.dict(world.client.answers, {("PATCH", "/status"): ApiError(500, "down")}):
        await world.run_times(2)
    await world.run()
    assert world.reason() == "UpToDate"
