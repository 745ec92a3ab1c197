"""The soak foresees the writes that the time alone brings, and no others."""

import pytest

from tests.soak import checks, expiries
from tests.soak.witness import Request
from tests.support.applications import GIB, App
from tests.support.scenario import Scenario
from tests.updater.test_pending_resizes import refused, settle
from tests.updater.test_probation import world_with
from vpa.kube import kinds
from vpa.model.times import DAY, HOUR, MINUTE, format_instant

MIDNIGHT = 20_000 * DAY


def foreseen(record, now, refused_at=None):
    """What is due in the pass after that instant."""
    every = expiries.of_updater(record, refused_at or {}, MINUTE)
    return {each.what for each in every if each.may_fall_within(now, now + MINUTE + 1)}


async def next_write(world, passes, refused_at=None):
    """What was foreseen for the first pass that changes the record, and for the first of all."""
    record, began = world.record(), world.clock.now()
    for _ in range(passes):
        now = world.clock.now()
        await world.run()
        if world.record() != record:
            return [foreseen(record, at, refused_at) for at in (now, began)]
    raise AssertionError("the record has not changed")


async def test_the_end_of_a_refused_limit_is_foreseen():
    await refused(world := Scenario())
    await settle(world, 1)
    refused_at = dict.fromkeys(world.record()["refusedLimits"], world.clock.now())
    await settle(world, 110)
    assert await next_write(world, 20, refused_at) == [{"the end of a refused limit"}, set()]


async def test_the_end_of_a_held_size_is_foreseen():
    world = world_with(App(need=GIB), "InPlace")
    await world.step(100)
    assert await next_write(world, 60) == [{"the end of its held size"}, set()]


async def test_the_end_of_the_rounds_is_foreseen():
    world = world_with(App())
    await world.step(70)
    world.clock.at += 2 * DAY - 80 * MINUTE
    await world.run()
    assert await next_write(world, 60) == [{"the end of its rounds"}, set()]


AT = format_instant(MIDNIGHT)
STEP = {"reason": "Stabilizing", "since": AT}
RECORDS = {
    "restored limit": ({"updater": {"probation": {"restoredLimits": [{"until": AT}]}}}, 0),
    "floor": ({"updater": {"floors": [{"guard": "probation", "until": AT}]}}, -DAY),
    "growth": ({"updater": {"growth": {"app": {"roseAt": AT}}}}, 8 * DAY),
    "savings": ({"updater": {"savings": {"totals": {"at": AT}}}}, HOUR),
    "memory peaks": ({"recommender": {"memoryPeaks": {"app": "1Gi"}}}, DAY),
    "total demand": ({"recommender": {"totalDemand": STEP | {"reason": "InRange"}}}, HOUR),
    "step": ({"recommender": {"totalDemand": STEP}}, MINUTE),
}


@pytest.mark.parametrize(("what", "case"), RECORDS.items(), ids=RECORDS)
def test_an_expiry_is_waited_for_only_around_its_time(what, case):
    status, seconds = case

    def is_due(offset):
        now = MIDNIGHT + seconds + offset
        return any(what in each for each in checks.due(status, {}, now, now + 80))

    assert [is_due(offset) for offset in (-90, -70, 1, 200)] == [False, True, True, False]


def test_a_refusal_dates_from_the_first_write_of_an_unbroken_row():
    def write(at, *containers):
        body = {"status": {"updater": {"refusedLimits": dict.fromkeys(containers, "in use")}}}
        return Request(at, "updater", kinds.STATE.plural, "web", body, 200, True, False)

    writes = write(1, "app"), write(2), write(3, "app"), write(4, "app", "log")
    assert expiries.refusals(writes) == {"web": {"app": 3, "log": 4}}
