"""A week with a daily cycle and a threefold surge. With `-s` it prints the figures of the docs."""

import math

import pytest

from tests.horizontal.service import Service
from vpa.model.times import DAY, HOUR, MINUTE

SURGE_AT = 4.5 * DAY


def week(quiet, peak, ramp=15 * MINUTE):
    """At the fifth day's peak, demand triples within `ramp` seconds, and stays for two hours."""

    def demand(at):
        usual = quiet + (peak - quiet) * (1 - math.cos(2 * math.pi * at / DAY)) / 2
        surge = min(at - SURGE_AT, SURGE_AT + 2.5 * HOUR - at) / ramp
        return usual * (1 + 2 * min(max(surge, 0), 1))

    return demand


async def compared(name, **service):
    held, sized = Service(**service, annotations={}), Service(**service)
    await held.live(7 * DAY, every=24 * 60)  # Nothing goes by its advice.
    await sized.live(7 * DAY, every=15)
    for setting, each in (("hold", held), ("size", sized)):
        print(
            f"\n{name}, {setting}: {each.core_hours:.0f} core-hours, {each.scale_events} scale "
            f"events, at most {each.most_replicas} replicas, {each.unserved_minutes} minutes "
            f"unserved, requests {each.requests}"
        )
    return held, sized


OVERSIZED = {
    "oversized": {"demand": week(1000, 3000), "most": 20},
    "with a fixed cost": {"demand": week(0, 2000), "fixed": 250, "most": 100},
}


@pytest.mark.parametrize("name", OVERSIZED)
async def test_an_oversized_service_settles_in_two_steps_and_is_always_served(name):
    held, sized = await compared(name, **OVERSIZED[name])
    assert sized.unserved_minutes == 0
    assert sized.core_hours < held.core_hours * 0.6
    assert sized.requests == [2000, 1000, pytest.approx(720, abs=10)]


async def test_a_service_in_its_range_is_left_as_it_is():
    held, sized = await compared("in range", demand=week(2000, 6000), request=500, most=60)
    assert sized.step()["reason"] == "InRange"
    assert (sized.requests, sized.core_hours) == ([500], held.core_hours)


async def test_a_service_that_is_short_at_max_replicas_grows_and_never_turns_back():
    held, sized = await compared("undersized", demand=week(2000, 6000), request=500, most=10)
    assert sized.requests == sorted(sized.requests)
    assert sized.unserved_minutes < held.unserved_minutes / 4


async def test_a_sudden_surge_is_short_only_until_the_hpa_answers():
    _, sized = await compared("sudden", demand=week(1000, 3000, ramp=1), most=20)
    assert 0 < sized.unserved_minutes <= 2


@pytest.mark.parametrize("hot", [0, 0.4], ids=["even", "with a hot replica"])
async def test_under_a_limit_no_more_goes_unserved_than_with_hold(hot):
    held, sized = await compared(f"limited, {hot=}", **OVERSIZED["oversized"], limit=1, hot=hot)
    assert sized.unserved_minutes <= held.unserved_minutes + 15
    assert sized.core_hours < held.core_hours
