"""The updater's own pass. The vectors pin upstream's rules, so the guards on top are off."""

import itertools

import pytest
from msgspec import structs

from tests.conformance.cases import every
from tests.support.offline import Offline, flags_from, instant
from updater.flags import Flags
from updater.loop import Updater
from updater.plan.causes import cause_of, meets_eviction_requirements
from updater.plan.timer import Timer
from updater.snapshot.sizer import Sizer
from vpa.model.autoscaler import Mode
from vpa.model.pin import InEffect
from vpa.model.settings import DEFAULT_SETTINGS


def priority(outside, grows, diff):
    return {"outsideRange": outside, "scaleUp": grows, "resourceDiff": diff}


# Where upstream is at fault, the right values.
NOBODY = {"qualifying": [], "evictedCount": 0, "evicted": []}
DEPARTURES = {
    # Nothing is evicted when no request would change.
    "qualify-zero-threshold": NOBODY,
    "qualify-no-recommendation-zero-threshold": NOBODY
    | {"priorities": {"web-00": priority(False, False, 0)}},
    # An absent request counts as 0, so the target is not lower, and the requirement is not met.
    "qualify-random-10": NOBODY,
    "qualify-memory-millis-overflow": {
        "priorities": {
            "web-00": priority(False, True, 10**16 / (500 * 2**20) - 1),
            "web-01": priority(False, True, 1 / 9),
        },
        "qualifying": [["web-00"], ["web-01"]],
    },
    # An owner reference without `controller` is not the controller.
    "budget-extra-non-controller-owner": {
        "priorities": {
            "web-00": priority(True, True, 4),
            "web-01": priority(True, True, 399 / 101),
        },
        "qualifying": [["web-00"], ["web-01"]],
        "evictedCount": 1,
        "evicted": ["web-00"],
    },
}


@every("updates")
async def test_a_pass(case):
    given, expected = case["input"], case["expected"] | DEPARTURES.get(case["name"], {})
    assert "upstream_fault" not in case or case["name"] in DEPARTURES
    world = Offline(instant(given["now"]))
    more = "--disable-guards=all", "--use-admission-controller-status=false"
    flags = flags_from(Flags, given["flags"], *more)
    updater = Updater(flags, world.context)
    pods = [
        pod | {"metadata": {"uid": pod["metadata"]["name"]} | pod["metadata"]}
        for pod in given["pods"]
    ]
    world.put(given["vpa"], *given["owners"], *given["limitRanges"], *pods)

    await updater.run_pass()

    evicted = [
        request.body["metadata"]["name"] for request in world.client.sent("POST", "/eviction")
    ]
    assert len(evicted) == expected["evictedCount"]
    assert expected["evicted"] in (evicted, None)

    # These two fields of the vectors ignore the mode.
    (group,) = await updater.observer.pods_by_vpa()
    vpa = structs.replace(group.vpa, mode=Mode.RECREATE)
    sizer = Sizer(InEffect(vpa, DEFAULT_SETTINGS), await updater.observer.cluster(group.pods))
    assessed = {pod.name: (pod, *sizer.assess(pod)[:2]) for pod in group.pods if pod.live}
    priorities = {
        name: priority(p.outside, p.grows, p.diff) for name, (_, _, p) in assessed.items()
    }
    assert priorities == {
        name: each | {"resourceDiff": pytest.approx(each["resourceDiff"], rel=1e-12)}
        for name, each in expected["priorities"].items()
    }
    ranked = sorted(
        (not p.grows, -p.diff, name)
        for name, (pod, sizing, p) in assessed.items()
        if cause_of(pod, p, vpa, flags, Timer(world.clock.now()))
        and meets_eviction_requirements(sizing, vpa)
    )
    ties = itertools.groupby(ranked, key=lambda each: each[:2])
    assert [[each[2] for each in tie] for _, tie in ties] == expected["qualifying"]
