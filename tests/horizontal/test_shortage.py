"""CPU limits, uneven load and growth. With `-s` it prints the figures of the docs."""

import pytest

from tests.horizontal.service import SIZE, Service
from vpa.model.times import DAY, HOUR, MINUTE

SETTLED = DAY + 8 * HOUR


@pytest.mark.parametrize(("limit", "millis"), [(1, 1125), (2, 1000), (None, 1000)])
async def test_a_hot_replica_stays_served_after_the_first_hours_are_forgotten(limit, millis):
    service = Service(lambda _: 1000, limit=limit, hot=0.9)
    await service.live(9 * DAY, every=60)
    assert (service.requests, service.unserved_minutes) == ([2000, millis], 0)


async def test_even_load_under_a_limit_falls_as_far_as_without():
    service = Service(lambda _: 1000, limit=1)
    await service.live(SETTLED, every=60)
    assert (service.requests, service.scale_events) == ([2000, 1000, 500, 358], 0)


async def test_a_replica_that_was_always_at_its_limit_is_left_as_it_is():
    service = Service(lambda _: 3000, limit=1, hot=0.9)
    await service.live(SETTLED, every=60)
    assert (service.requests, service.step()["reason"]) == ([2000], "Throttled")


LIMIT_RULES = {
    "keep": ({"cpu-limit": "keep"}, 1, "1"),
    "today's gap": ({"cpu-limit": "headroom"}, 2, "1"),
    "a smaller gap": ({"cpu-limit": "headroom", "cpu-limit-headroom": "25m"}, 2, "1100m"),
}


@pytest.mark.parametrize(("settings", "limit", "target"), LIMIT_RULES.values(), ids=LIMIT_RULES)
async def test_the_limit_is_the_one_that_the_settings_will_give(settings, limit, target):
    annotations = SIZE | {f"snug.vpa/{name}": value for name, value in settings.items()}
    service = Service(lambda _: 1000, limit=limit, hot=0.9, annotations=annotations)
    await service.live(DAY, every=60)
    assert service.step()["targets"] == {"app": target}


async def changed(name, demand=1000, hot=0, minutes=40, **fields):
    """Settled at 1 core of even demand, which then changes at once. A pass each minute."""
    both = [Service(lambda _: 1000, annotations=each, **fields) for each in ({}, SIZE)]
    for service, every in zip(both, (24 * 60, 60), strict=True):
        await service.live(SETTLED, every=every)
        service.demand, service.hot = lambda _: demand, hot
        await service.live(minutes * MINUTE, every=1 if every == 60 else every)
    held, sized = both
    print(
        f"\n{name} {fields}: {held.unserved_minutes} -> {sized.unserved_minutes} minutes unserved, "
        f"requests {sized.requests}"
    )
    return held, sized


@pytest.mark.parametrize("limit", [None, 1, 2])
@pytest.mark.parametrize("percent", [70, 85])
@pytest.mark.parametrize("demand", [12_000, 30_000])
async def test_growth_that_hold_would_serve_is_served_within_minutes(demand, percent, limit):
    held, sized = await changed(f"{demand}m", demand, percent=percent, limit=limit)
    assert sized.unserved_minutes <= held.unserved_minutes + 6


@pytest.mark.parametrize(("limit", "minutes", "unserved"), [(1, 40, 6), (None, 150, 70)])
async def test_a_replica_that_turns_hot_gets_its_request_back(limit, minutes, unserved):
    _, sized = await changed("hot", hot=0.9, limit=limit, minutes=minutes)
    assert 0 < sized.unserved_minutes <= unserved
    assert sized.request == max(sized.requests[3:]) >= 900


async def test_relief_needs_no_history_after_a_reset():
    service = Service(lambda _: 1000, limit=1)
    await service.live(SETTLED, every=60)
    service.set_vpa(annotations=SIZE | {"snug.vpa/reset": "2027-01-01T00:00:00Z"})
    service.hot = 0.9
    await service.live(MINUTE, every=1)
    assert (service.step()["reason"], service.cpu()) == ("Capped", 716)
