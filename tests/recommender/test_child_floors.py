"""No pod status shows the kill of a child process, so its floor is under the lower bound too."""

import itertools

import pytest

from recommender.history.oom import Floor, Oom, with_floor
from tests.support.recommending import MIB
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY, HOUR

ADAPTIVE = {"mode": "InPlaceOrRecreate", "annotations": {"snug.vpa/strategy": "adaptive"}}


def kill(world, limit_mib, *, child):
    oom = Oom(world.clock.at, limit_mib * MIB, limit_mib * MIB, child)
    world.recommender.model.tracker.add_oom("n", "web-0", "app", oom)


def lower_and_target(world):
    advice = world.advice()["app"]
    return [parse_quantity(advice[b]["memory"]).whole / MIB for b in ("lowerBound", "target")]


@pytest.fixture
async def learned(world):
    world.deploy(replicas=20)
    await world.run(2)
    return world


async def test_an_ordinary_kill_leaves_the_lower_bound(learned):
    kill(learned, 1000, child=False)
    await learned.run()
    lower, target = lower_and_target(learned)
    assert lower < 512 < target == 1200


async def test_the_lower_bound_lasts_through_a_restart_and_ends_with_the_floor(learned):
    kill(learned, 1000, child=True)
    await learned.run()
    assert lower_and_target(learned) == [1200, 1200]
    learned.objects["VerticalPodAutoscaler", "n", "web"].pop("status")
    learned.restart()
    await learned.run(every=7 * DAY)
    assert lower_and_target(learned) == [1200, 1200]
    await learned.run(every=DAY)
    assert lower_and_target(learned)[0] < 1000


@pytest.mark.parametrize("order", [(True, False), (False, True)])
async def test_a_kill_that_is_seen_both_ways_is_bumped_once(learned, order):
    kill(learned, 500, child=False)  # The first floor is never merged away.
    for child in order:
        learned.clock.at += 10
        kill(learned, 1000, child=child)
    await learned.run()
    assert lower_and_target(learned) == [1200, 1200]


async def test_a_higher_ordinary_kill_raises_only_the_target(learned):
    for limit, child in [(500, False), (1000, True), (2000, False)]:
        kill(learned, limit, child=child)
        await learned.run()
    assert lower_and_target(learned) == [1200, 2400]


async def test_a_cap_holds_the_lower_bound_too(learned):
    learned.set_vpa(container_policies=[{"containerName": "*", "maxAllowed": {"memory": "1Gi"}}])
    kill(learned, 1000, child=True)
    await learned.run()
    assert lower_and_target(learned) == [1024, 1024]


@pytest.mark.parametrize("hours, floor", [(2, 1200), (25, 1500)], ids=["standing in", "settled"])
async def test_adaptive(world, hours, floor):
    world.restart("--recommender-interval=1h")
    world.deploy(replicas=20, **ADAPTIVE)
    await world.run(hours, every=HOUR)
    kill(world, 1000, child=True)
    await world.run()
    assert lower_and_target(world) == [floor, floor]


def test_merging_neither_drops_a_mark_nor_lends_one():
    kills = [Floor(at, 100 - at, child) for at, child in enumerate([False, True] * 20)]
    floors = []
    for each in kills:
        floors = with_floor(floors, each)
    assert len(floors) == 15
    for each in kills:
        assert any(
            kept.at >= each.at and kept.need_bytes >= each.need_bytes and kept.child == each.child
            for kept in floors
        )
    assert max(each.need_bytes for each in floors if each.child) == 99
    assert all(a.at <= b.at for a, b in itertools.pairwise(floors))
