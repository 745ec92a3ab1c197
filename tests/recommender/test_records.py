"""When a write to a record that has failed is tried again."""

import pytest

from recommender.records import RecordField
from tests.support.offline import Offline
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.kube.wire.state import decode_recommender_record
from vpa.model.autoscaler import Autoscaler

BROKEN, OTHER = Autoscaler("n", "broken"), Autoscaler("n", "other")


@pytest.fixture
def world():
    world = Offline()
    world.client.answers["PATCH", ""] = ApiError(500, "down")
    return world


@pytest.fixture
def field(world):
    records = world.cluster.watch(STATE, decode_recommender_record)
    return RecordField(world.cluster, records, "memoryPeaks", manager="m", needed_for="peaks")


async def fail_for(minutes, world, field):
    for _ in range(minutes):
        await field.write(BROKEN, {})
        world.clock.at += 60


async def test_the_pause_doubles_up_to_ten_minutes(world, field):
    tried = []
    for minute in range(50):
        tried += [minute] * field.worth_trying(BROKEN)
        await fail_for(1, world, field)
    assert tried == [0, 1, 2, 4, 8, 16, 26, 36, 46]


async def test_an_old_failure_is_forgotten_while_another_record_goes_on_failing(world, field):
    await field.write(OTHER, {})
    await fail_for(60, world, field)
    await field.write(OTHER, {})
    world.clock.at += 60
    assert field.worth_trying(OTHER)


async def test_a_denial_pauses_its_own_namespace_and_no_other(world, field):
    denial = 'User "x" cannot patch resource "verticalpodautoscalerstates" in the namespace "n"'
    world.client.answers = {("PATCH", "/broken"): ApiError(403, denial)}
    await field.write(BROKEN, {})
    elsewhere = Autoscaler("m", "other")
    assert (field.worth_trying(OTHER), field.worth_trying(elsewhere)) == (False, True)
    world.client.answers["PATCH", "/other"] = {"metadata": {"namespace": "m", "name": "other"}}
    await field.write(elsewhere, {})
    assert (len(world.client.requests), field.worth_trying(OTHER)) == (2, False)
    world.clock.at += 5
    assert field.worth_trying(OTHER)
