"""A pass whose requests take longer than its interval."""

from tests.support.scenario import Scenario


def slow_world(ending, method):
    world = Scenario()
    for number in range(6):
        world.workload(f"web{number}")
    usual = world.client.answers.get((method, ending), lambda _: {})

    def slow(request):
        world.clock.at += 25
        return usual(request)

    world.client.answers[method, ending] = slow
    return world


async def test_evictions_are_not_made_on_what_was_true_an_interval_ago():
    world = slow_world("/eviction", "POST")
    first = await world.run()
    assert len(first) == 3
    assert sorted(map(world.reason, world.vpas)) == ["InProgress"] * 3 + ["RateLimit"] * 3
    second = await world.run()
    assert {pod["metadata"]["labels"]["app"] for pod in first + second} == set(world.vpas)


async def test_conditions_that_find_no_time_are_written_by_later_passes():
    world = slow_world("/status", "PATCH")
    counts = []
    for _ in range(3):
        await world.run()
        counts.append(sum(world.condition(name) is not None for name in world.vpas))
    assert counts == [2, 4, 6]
