"""A workload's share of a quota, by the settings of the others under that quota."""

import pytest

from tests.support.objects import advice, policy, quota, requests
from tests.support.scenario import NS, Scenario
from vpa.model.status import PROVIDED
from vpa.model.times import DAY
from vpa.sandbox import manifests

UP = {"direction": "up"}
TEAM = {"matchLabels": {"team": "data"}}
# Each workload has two places, and the templates take 6Gi of the 8Gi. A neighbour that shrinks from
# 2Gi to 1Gi leaves 4Gi of headroom.
IF_IT_SHRINKS, IF_IT_STAYS, IF_IT_GROWS = "3Gi", "2Gi", "1536Mi"


def beside_a_neighbour(settings=None, *, advised="1Gi", counted="requests.memory", flags=()):
    world = Scenario(shared=flags)
    world.put(quota(NS, {counted: "8Gi"}))
    for name, has, wants, own in (("web", "1Gi", "8Gi", None), ("db", "2Gi", advised, settings)):
        app = manifests.container(memory=has, memory_limit=has)
        world.workload(
            name, app, kind="StatefulSet", replicas=2, advised=[advice(memory=wants)], settings=own
        )
    return world


async def share(world):
    return requests(await world.admitted("web"))["memory"]


CASES = {
    "it shrinks": ({}, {}, IF_IT_SHRINKS),
    "it may not shrink": (UP, {}, IF_IT_STAYS),
    "nothing may, by the flag": ({}, {"flags": ["--settings=direction=up"]}, IF_IT_STAYS),
    "it grows": ({}, {"advised": "4Gi"}, IF_IT_GROWS),
    "it may not grow": ({"direction": "down"}, {"advised": "4Gi"}, IF_IT_STAYS),
    "a wrong setting stops its sizing": ({"direction": "sideways"}, {}, IF_IT_STAYS),
    "its limit shrinks": ({}, {"counted": "limits.memory"}, IF_IT_SHRINKS),
    "its limit is kept": ({"memory-limit": "keep"}, {"counted": "limits.memory"}, IF_IT_STAYS),
    "a counted limit is not removed": (
        {"memory-limit": "remove"},
        {"counted": "limits.memory"},
        IF_IT_SHRINKS,
    ),
}


@pytest.mark.parametrize(("settings", "options", "memory"), CASES.values(), ids=CASES)
async def test_a_neighbour_counts_at_the_size_that_it_will_get(settings, options, memory):
    assert await share(beside_a_neighbour(settings, **options)) == memory


async def test_a_neighbour_that_waits_for_history_gives_up_its_room_when_the_time_has_come():
    world = beside_a_neighbour({"min-history-before-decrease": "2d"})
    provided = {"type": PROVIDED, "status": "True", "lastTransitionTime": world.ago(DAY)}
    world.vpas["db"]["status"]["conditions"] = [provided]
    world.put(world.vpas["db"])
    world.clock.at += DAY - 1
    assert await share(world) == IF_IT_STAYS
    world.clock.at += 1
    assert await share(world) == IF_IT_SHRINKS


async def test_a_policy_counts_for_as_long_as_it_selects_the_neighbour():
    world = beside_a_neighbour()
    careful = policy("careful", settings=UP, namespaceSelector=TEAM, workloadSelector=TEAM)
    db = world.owners["db"]
    labelled = db | {"metadata": db["metadata"] | {"labels": TEAM["matchLabels"]}}
    world.put(labelled, manifests.namespace(NS, TEAM["matchLabels"]))
    for undo, redo in (
        (lambda: world.remove(careful), careful),
        (lambda: world.put(db), labelled),
        (lambda: world.put(manifests.namespace(NS)), manifests.namespace(NS, TEAM["matchLabels"])),
    ):
        undo()
        assert await share(world) == IF_IT_SHRINKS
        world.put(redo)
        assert await share(world) == IF_IT_STAYS


async def test_the_updater_expects_the_share_that_the_webhook_gives():
    world = beside_a_neighbour()
    world.put(policy("careful", settings=UP))
    for _ in range(6):
        await world.replace(await world.run())
    sizes = [requests(pod)["memory"] for pod in world.pods.values()]
    assert (sizes, world.reason("web")) == (["2Gi"] * 4, "Quota")
    assert await world.run_times(3) == []
