import asyncio

import pytest

from tests.support.offline import Offline
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.wire.pod import decode_pod

KUEUE = {"groups": [{"name": "kueue.x-k8s.io"}]}
NOTHING = {"groups": []}


async def discover(*answers):
    """The groups after these answers, and whether a cache that waits for another was started."""
    world, left, over, started = Offline(), list(answers), asyncio.Event(), []
    world.cluster.caches.clear()
    cache = world.cluster.watch(kinds.NODE_POOL, decode_pod, needed_for="x", when="karpenter.sh")

    async def run():
        started.append(cache)
        cache.synced.set()

    async def get(_):
        if not left:
            over.set()
            await asyncio.Event().wait()
        world.client.answers["GET", "/apis"] = left.pop(0)
        return await world.client.request("GET", "/apis")

    cache.run, world.client.get = run, get
    async with asyncio.TaskGroup() as tasks:
        before = asyncio.all_tasks()
        await world.cluster.start(tasks)
        await over.wait()
        await asyncio.sleep(0)
        for task in asyncio.all_tasks() - before:
            task.cancel()
    return world.cluster.groups, bool(started)


@pytest.mark.parametrize("moment", [ApiError(403, "not yet"), NOTHING])
async def test_a_restarting_servers_answer_changes_nothing(moment):
    assert await discover(KUEUE, moment) == ({"kueue.x-k8s.io"}, False)


async def test_a_group_that_stays_away_is_forgotten():
    assert await discover(KUEUE, NOTHING, NOTHING) == (set(), False)


async def test_without_discovery_each_cache_finds_out_for_itself():
    assert await discover(ApiError(403, "never")) == (set(), True)
