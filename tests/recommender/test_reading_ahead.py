"""The first pass's usage is read while the caches fill."""

import asyncio

import pytest

from tests.support.recommending import World
from vpa.kube.client import ApiError

USAGE = "GET", "metrics.k8s.io/v1beta1/pods"


async def started(world):
    world.deploy()
    world.recommender._feeder.read_ahead(timeout=30)
    await asyncio.sleep(0)
    world.use("web-0", cpu="2", memory="512Mi")


@pytest.mark.parametrize("filling_seconds, cpu", [(10, "587m"), (600, "2406m")])
async def test_it_is_used_unless_it_has_grown_old(filling_seconds, cpu):
    world = World()
    await started(world)
    await world.run(every=filling_seconds)
    assert world.target()["cpu"] == cpu


async def test_it_is_used_only_once():
    world = World()
    await started(world)
    await world.run(3, every=5)
    assert len(world.client.sent(*USAGE)) == 3


async def test_a_failure_that_is_over_is_not_reported():
    world = World()
    world.client.answers[USAGE] = ApiError(503, "starting")
    await started(world)
    del world.client.answers[USAGE]
    await world.run(every=10)
    assert (world.target()["cpu"], world.conditions()["UsageAvailable"][0]) == ("2406m", "True")


async def test_a_read_that_is_under_way_is_waited_for_and_not_made_again():
    world, answer = World(), asyncio.Event()
    request = world.client.request

    async def slowly(method, path, **options):
        if path.endswith(USAGE[1]):
            await answer.wait()
        return await request(method, path, **options)

    world.client.request = slowly
    await started(world)
    passing = asyncio.create_task(world.run(every=10))
    for _ in range(100):
        await asyncio.sleep(0)
    answer.set()
    await passing
    assert (world.target()["cpu"], len(world.client.sent(*USAGE))) == ("2406m", 1)
