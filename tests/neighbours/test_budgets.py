import pytest

from tests.support.objects import advice, policy
from tests.support.offline import instant
from tests.support.reviews import admit
from tests.support.scenario import Scenario
from vpa.model.budgets import parse_budgets
from vpa.model.settings import parse_settings

BERLIN = "timeZone: Europe/Berlin"
OFFICE = f"schedule: 0 9 * * mon-fri, duration: 8h, {BERLIN}"
NIGHT = "schedule: 0 22 * * fri, duration: 4h"
WINDOWS = {
    "no schedule": ("reasons: []", "2026-01-01T00:00Z", True),
    "just before": (OFFICE, "2026-01-05T07:59:59Z", False),
    "at the start": (OFFICE, "2026-01-05T08:00Z", True),
    "just before the end": (OFFICE, "2026-01-05T15:59:59Z", True),
    "after the end": (OFFICE, "2026-01-05T16:00:01Z", False),
    "on a Sunday": (OFFICE, "2026-01-04T10:00Z", False),
    "across midnight": (NIGHT, "2026-01-10T01:30Z", True),
    "but not the night before": (NIGHT, "2026-01-09T01:30Z", False),
    "in winter time": (OFFICE, "2026-03-27T07:30Z", False),
    "in summer time": (OFFICE, "2026-03-30T07:30Z", True),
    # Clocks go from 02:00 to 03:00 on 29 March, and from 03:00 to 02:00 on 25 October.
    "a short night lasts as long": (
        f"schedule: 0 0 * * *, duration: 4h, {BERLIN}",
        "2026-03-29T02:59Z",
        True,
    ),
    "and no longer": (f"schedule: 0 0 * * *, duration: 4h, {BERLIN}", "2026-03-29T03:01Z", False),
    "so does a long one": (
        f"schedule: 0 0 * * *, duration: 4h, {BERLIN}",
        "2026-10-25T02:01Z",
        False,
    ),
    "a start that is skipped": (
        f"schedule: 30 2 * * *, duration: 1h, {BERLIN}",
        "2026-03-29T01:30Z",
        True,
    ),
    "a start that comes twice": (
        f"schedule: 30 2 * * *, duration: 10m, {BERLIN}",
        "2026-10-25T00:35Z",
        True,
    ),
    "counts once": (f"schedule: 30 2 * * *, duration: 10m, {BERLIN}", "2026-10-25T01:35Z", False),
    "a macro": ("schedule: '@daily', duration: 10m", "2026-01-05T00:05Z", True),
}


@pytest.mark.parametrize(("fields", "when", "active"), WINDOWS.values(), ids=WINDOWS)
def test_windows(fields, when, active):
    (budget,) = parse_budgets(f"[{{pods: 0, {fields}}}]")
    assert budget.is_active(instant(when)) == active


UNREADABLE = {
    "Expected `array`": "none",
    "missing required field `pods`": "[{}]",
    "unknown field `nodes`": "[{pods: 1, nodes: 1}]",
    "Invalid enum value 'Drifted'": "[{pods: 1, reasons: [Drifted]}]",
    "go together": "[{pods: 1, schedule: '@daily'}]",
    "five fields": "[{pods: 1, schedule: 0 9 * *, duration: 1h}]",
    "is wrong": "[{pods: 1, schedule: 0 25 * * *, duration: 1h}]",
    "not a duration": "[{pods: 1, schedule: '@daily', duration: 1 hour}]",
    "not a time zone": "[{pods: 1, schedule: '@daily', duration: 1h, timeZone: Berlin}]",
}


@pytest.mark.parametrize(("said", "text"), UNREADABLE.items(), ids=UNREADABLE)
async def test_a_budget_that_cannot_be_read_is_refused_or_allows_nothing(said, text):
    world = Scenario()
    world.workload(settings={"disruption-budgets": text})
    assert await world.run() == []
    assert world.reason() == "InvalidSettings"
    assert said in world.condition()["message"]
    response, _ = await admit(world.reviewer, world.vpas["web"])
    assert said in response["status"]["message"]


GROW, SHRINK = advice(cpu="500m", memory="200Mi"), advice(cpu="20m", memory="200Mi")
NO_SHRINKING = "[{pods: 0, reasons: [Shrink]}]"
AMOUNTS = {
    "none": ("", GROW, 5),
    "a number": ("[{pods: 2}]", GROW, 2),
    "a percentage rounds up": ("[{pods: 21%}]", GROW, 3),
    "the smallest wins": ("[{pods: 3}, {pods: '1'}]", GROW, 1),
    "another reason's": (NO_SHRINKING, GROW, 5),
    "its own reason's": (NO_SHRINKING, SHRINK, 0),
    "a change both ways is both": (NO_SHRINKING, advice(cpu="20m", memory="1Gi"), 0),
    "unless one is slight": (NO_SHRINKING, advice(cpu="99m", memory="1Gi"), 5),
    "outside its window": ("[{pods: 0, schedule: '@yearly', duration: 1m}]", GROW, 5),
}


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
@pytest.mark.parametrize(("budgets", "advised", "moved"), AMOUNTS.values(), ids=AMOUNTS)
async def test_amounts(mode, budgets, advised, moved):
    world = Scenario("--disable-guards=canary")
    world.workload(
        replicas=10, mode=mode, advised=[advised], settings={"disruption-budgets": budgets}
    )
    assert len(await world.run()) + len(world.resized) == moved
    # Those are still under way.
    assert await world.run() == world.resized == []


async def test_no_shrinking_in_office_hours_and_oom_rescue_always():
    world = Scenario()
    world.clock.at = instant("2027-01-04T15:30Z")
    window = {"schedule": "0 9 * * mon-fri", "duration": "8h", "timeZone": "Europe/Berlin"}
    budgets = [{"pods": 0, "reasons": ["Shrink"], **window}]
    world.put(policy("office", settings={"disruption-budgets": budgets}))
    world.workload(advised=[SHRINK])
    killed, *_ = world.workload("dying", advised=[advice(cpu="20m", memory="1Gi")])
    world.kill(killed)
    assert await world.run() == [killed]
    assert world.reason() == "ScheduledBudget"
    world.clock.at += 1800
    assert [pod["metadata"]["name"] for pod in await world.run()] == ["web-0"]


def test_a_list_can_be_given_in_the_flag():
    settings = parse_settings("disruption-budgets=[{pods: 1, reasons: [Grow, OOM]}],direction=up")
    assert parse_budgets(settings.disruption_budgets)[0].reasons == ("Grow", "OOM")
    assert settings.direction == "up"
