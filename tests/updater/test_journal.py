"""The journal has each change with its cause and its outcome, and stays small."""

import json
import math
from pathlib import Path

import pytest

from tests.support.applications import GIB, MIB, App, Applications
from tests.support.objects import advice
from tests.support.overrides import journal, order
from tests.support.scenario import BUDGET_SPENT, UNWATCHED, Scenario
from updater.progress.journal.entry import MOST_ENTRIES, Entry, Method, Outcome, Why, with_pod
from vpa.model.resources import Resources, quantity_of
from vpa.model.times import DAY, HOUR
from vpa.sandbox.manifests import container

LARGE = container(cpu="500m", cpu_limit="1", memory="2Gi", memory_limit="2Gi")
SMALLER = [advice(cpu="500m", memory="600Mi")]
METHODS = [("Recreate", "Eviction"), ("InPlaceOrRecreate", "Resize")]


@pytest.mark.parametrize(("mode", "method"), METHODS)
@pytest.mark.parametrize("restart", [False, True])
async def test_a_rollout_is_one_change(mode, method, restart):
    world = Applications()
    world.deploy(App(), LARGE, advised=SMALLER, mode=mode)
    await world.step(4)
    assert journal(world) == [("Advice", method, 1, "Probation")]
    for _ in range(10):
        await world.step()
        if restart:
            world.restart()
    assert journal(world) == [("Advice", method, 4, "Done")]
    (change,) = world.record()["journal"]
    assert change["before"] == {"app": LARGE["resources"]}
    assert change["after"] == {"app": world.of()[0]["spec"]["containers"][0]["resources"]}


@pytest.mark.parametrize(("mode", "method"), METHODS)
async def test_a_size_that_did_harm_says_what_it_did(mode, method):
    world = Applications()
    world.deploy(App(need=GIB), LARGE, advised=SMALLER, mode=mode)
    await world.step(20)
    assert journal(world) == [("Advice", method, 1, "RolledBack"), ("Rollback", method, 1, "Done")]
    assert "at app memory limit 600Mi" in world.record()["journal"][0]["message"]


async def test_a_rescue():
    world = Applications()
    world.deploy(App(3 * GIB, "killed", after=0), LARGE, advised=[advice(memory="2Gi")], replicas=2)
    await world.step(2)
    world.advise(advice(memory="4Gi"))
    await world.step(6)
    assert journal(world) == [("OOMKill", "Eviction", 2, "Done")]


async def test_what_the_webhook_does_by_itself():
    world = Applications()
    world.deploy(App(), LARGE, advised=SMALLER, mode="Initial")
    await world.step(2)
    assert journal(world) == []
    for pod in world.of()[:2]:
        await world.drain(pod)
        await world.step(10)
    assert journal(world) == [("Advice", "NewPod", 1, "Done")]


async def test_a_change_that_is_too_small_for_the_other_pods_ends():
    world = Applications()
    world.deploy(App(), LARGE, advised=[advice(cpu="520m", memory="2Gi")], mode="InPlaceOrRecreate")
    await world.step(2)
    await world.drain(world.of()[0])
    await world.step(2)
    world.of()[0]["spec"]["containers"][0]["resources"] = container(
        cpu="50m", cpu_limit="100m", memory="2Gi", memory_limit="2Gi"
    )["resources"]
    world.put(world.of()[0])
    await world.step(10)
    assert journal(world) == [("Advice", "Mixed", 2, "Done")]


async def test_an_eviction_that_is_refused_is_no_change():
    world = Scenario()
    world.workload()
    world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    await world.run_times(3)
    assert journal(world) == []


async def test_a_resize_that_found_no_room_and_was_withdrawn():
    world = Scenario()
    (pod,) = world.workload(replicas=1, mode="InPlaceOrRecreate")
    await world.run()
    world.answer_resize(pod, "PodResizePending", "Deferred", "not enough cpu")
    await world.run()
    assert journal(world) == [("Advice", "Resize", 1, "InProgress")]
    world.advise(advice(cpu="100m", memory="200Mi"))
    await world.run()
    assert journal(world) == [("Advice", "Resize", 1, "Withdrawn")]


async def test_a_boost_is_no_change():
    world = Applications(shared=["--feature-gates=CPUStartupBoost=true", UNWATCHED])
    boost = {"startupBoost": {"cpu": {"type": "Factor", "factor": 2}}}
    world.deploy(App(), LARGE, advised=[advice(cpu="2")], vpa=boost)
    await world.step(12)
    await world.drain(world.of()[0])
    await world.step(4)
    assert world.sizes("cpu", "requests") == [2000] * 4
    assert journal(world) == [("Advice", "Eviction", 4, "Done")]


async def test_a_month_of_small_steps_keeps_the_rollback_and_the_latest_whole():
    """Twelve resizes a day, which is the most that `adaptive` is meant to make."""
    world = Applications()
    world.deploy(App(need=GIB), LARGE, advised=SMALLER, mode="InPlaceOrRecreate", replicas=2)
    await world.step(20)
    sizes = []
    for step in range(30 * 12):
        millis = (
            500 + round(400 * abs(math.sin(step * math.pi * 2 * HOUR / DAY))) + 200 * (step % 2)
        )
        world.clock.at += 2 * HOUR
        world.advise(advice(cpu=f"{millis}m", memory="2Gi"))
        await world.step(2)
        sizes.append(len(json.dumps(world.record()["journal"])))
    changes = world.record()["journal"]
    assert len(changes) == MOST_ENTRIES < 200 < changes[-1]["number"]
    assert max(sizes) < 16_000
    assert [each[::3] for each in journal(world)[:2]] == [
        ("Advice", "RolledBack"),
        ("Rollback", "Done"),
    ]
    assert sum(each.get("steps", 1) for each in changes) == changes[-1]["number"]
    assert "steps" not in json.dumps(changes[-12:])


def after(kinds):
    entries = ()
    for number, why in enumerate(kinds):
        sizes = (
            {"app": Resources({"memory": quantity_of("memory", n * MIB)})}
            for n in (number, number + 1)
        )
        entries = with_pod(
            entries, Entry(0, number, number, *sizes, why, Method.RESIZE, Outcome.DONE)
        )
        assert len(entries) <= MOST_ENTRIES
    return entries


@pytest.mark.parametrize("filler", [[Why.ADVICE], [Why.OOM_KILL], [Why.ADVICE, Why.OOM_KILL]])
def test_only_rollbacks_and_reverts_push_out_a_rollback(filler):
    kept = after([Why.ROLLBACK, *filler * 40] * 20)
    assert sum(each.why is Why.ROLLBACK for each in kept) == 20
    assert after([Why.ROLLBACK, Why.REVERT] * 50)[0].number == 100 - MOST_ENTRIES + 1


async def test_a_stored_journal_and_stored_overrides_open_whole():
    stored = json.loads((Path(__file__).parent / "samples/state-v1alpha1-journal.json").read_text())
    cluster_wide, revert, record = sorted(stored["objects"], key=lambda each: each["kind"])
    world = Scenario()
    world.workload("web", LARGE, replicas=0)
    world.put(cluster_wide, revert, record)
    world.clock.at = stored["now"]
    await world.run()
    for field in ("journal", "running", "revertedAt"):
        assert world.record()[field] == record["status"]["updater"][field]
    assert (await world.admitted())["spec"]["containers"][0]["resources"] == revert["spec"]["size"][
        "app"
    ]
    world.remove(revert)
    assert (await world.run(), world.reason()) == ([], "Stopped")


async def test_a_pod_that_is_born_like_the_others_is_no_change():
    world = Applications()
    world.deploy(App(), LARGE, advised=SMALLER, mode="InPlaceOrRecreate")
    await world.step(3)
    world.clock.at += 5
    await world.drain(world.of()[-1])
    await world.step(20)
    assert journal(world) == [("Advice", "Resize", 4, "Done")]


async def test_a_rollout_that_is_halted_is_not_done():
    world = Applications()
    world.deploy(App(), LARGE, advised=[advice(cpu="500m", memory="4Gi")])
    await world.step()
    order(world, "Stop")
    await world.step(5)
    assert journal(world) == [("Advice", "Eviction", 1, "InProgress")]
