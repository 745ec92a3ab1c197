"""A plan is a value."""

import copy

import pytest

from tests.support.objects import advice, node, quota
from tests.support.scenario import NS, Scenario
from updater.plan.actions import Evict, Resize
from updater.plan.budgets import Budgets
from updater.plan.candidates import select
from updater.plan.planner import plan
from updater.progress.review import review
from updater.progress.state import UpdateState
from vpa.model.times import DAY, HOUR

BUDGETS = Budgets(spare_pods=10)


async def snapshot(world):
    observer = world.updater.observer
    (group,) = await observer.pods_by_vpa()
    return await observer.workload(group, await observer.cluster(observer.pods))


def planned(workload, state=None):
    return plan(select(workload, review(state or UpdateState(), workload)), BUDGETS)


@pytest.mark.parametrize(
    "mode, actions", [("Recreate", [Evict]), ("InPlaceOrRecreate", [Resize] * 3)]
)
async def test_the_same_snapshot_gives_the_same_plan_and_makes_no_request(mode, actions):
    world = Scenario()
    world.put(node("node-1", cpu="8"), quota(NS, {"cpu": "20"}))
    pods = world.workload(replicas=6, mode=mode)
    workload = await snapshot(world)
    world.client.requests.clear()
    first = planned(workload)
    assert (list(map(type, first.actions)), len(first.holds)) == (actions, 6 - len(actions))

    # The caches and the clock move on. The snapshot does not.
    world.clock.at += HOUR
    world.put(node("node-1", cpu="200m"), quota(NS, {"cpu": "1"}))
    world.remove(world.owners["web"], *pods[:3])
    assert planned(workload) == first
    assert (BUDGETS, world.client.requests) == (Budgets(spare_pods=10), [])


async def test_neither_review_nor_plan_changes_the_state_that_it_is_given():
    world = Scenario()
    world.workload(replicas=6)
    made = planned(await snapshot(world))
    await world.replace([world.pods[made.actions[0].pod.name]])
    state, was = made.after.state, copy.deepcopy(made.after.state)
    assert len(planned(await snapshot(world), state).actions) == 3
    assert state == was


async def test_a_plan_says_when_to_look_again():
    world = Scenario()
    near = advice(cpu="150m", memory="200Mi", lower={"cpu": "50m"})
    pods = world.workload(advised=[near])  # They started an hour ago, and are due at 12.
    assert planned(await snapshot(world)).look_again_at == world.clock.now() + 11 * HOUR
    world.kill(pods[0], ago=DAY - HOUR)  # The kill is forgotten after a day.
    assert planned(await snapshot(world)).look_again_at == world.clock.now() + HOUR
    world.clock.at += 11 * HOUR
    assert planned(await snapshot(world)).look_again_at == world.clock.now()
