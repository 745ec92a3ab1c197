"""A pass whose requests take longer than its interval."""

from unittest import mock

import pytest

from tests.support.objects import advice
from tests.support.scenario import BUDGET_SPENT, Scenario
from updater.plan import planner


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


async def test_a_workload_that_is_being_updated_is_reported_on_before_those_at_rest():
    world = slow_world("/status", "PATCH")
    for name in list(world.vpas)[:-1]:
        world.advise(advice(cpu="100m", memory="200Mi"), name=name)
    await world.run()
    said = [world.reason(name) for name in world.vpas if world.condition(name)]
    assert said == ["UpToDate", "InProgress"]


async def test_a_hold_on_a_whole_workload_is_worked_out_once_and_counted_for_each_pod():
    world = Scenario("--dry-run")
    world.workload(replicas=5)
    with mock.patch.object(planner, "decide", wraps=planner.decide) as decide:
        await world.run()
    held = world.registry.get_sample_value("snug_updater_held_total", {"reason": "DryRun"})
    assert (decide.call_count, held, world.reason()) == (1, 5, "DryRun")


async def test_a_pod_that_is_down_is_not_held_along_with_its_ready_replicas():
    world = Scenario("--min-replicas=5")
    pods = world.workload(advised=[advice(cpu="100m", memory="900Mi")], replicas=3)
    world.kill(pods[0])
    world.kill(pods[2], running=False)
    assert await world.run() == [pods[2]]


async def test_workloads_that_are_refused_for_ever_do_not_use_up_every_pass():
    world = Scenario()
    for number in range(6):
        world.workload(f"blocked{number}")

    def answer(request):
        world.clock.at += 25
        return BUDGET_SPENT if "blocked" in request.path else {}

    world.client.answers["POST", "/eviction"] = answer
    await world.run()
    world.workload("web", advised=[advice(cpu="10m", memory="200Mi")])
    asked = [pod["metadata"]["labels"]["app"] for pod in await world.run_times(3)]
    assert "web" in asked


@pytest.mark.parametrize("kind, requests", [("ReplicaSet", 1), ("StatefulSet", 3)])
async def test_a_budget_that_refuses_is_not_asked_about_every_replica(kind, requests):
    def refuse(_):
        world.clock.at += 25
        return BUDGET_SPENT

    world = Scenario()
    world.workload(replicas=20, kind=kind)
    world.client.answers["POST", "/eviction"] = refuse
    assert (len(await world.run()), world.reason()) == (requests, "DisruptionBudget")
