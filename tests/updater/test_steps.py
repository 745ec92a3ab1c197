"""What the condition and the journal say of a workload that shrinks in steps."""

from copy import deepcopy
from itertools import groupby, pairwise

import pytest

from tests.support.applications import App, Applications, amount
from tests.support.objects import advice
from tests.support.overrides import journal, order
from tests.support.scenario import UNWATCHED, Scenario
from vpa.model.quantity import parse_quantity
from vpa.sandbox.manifests import container

IN_PLACE = "InPlaceOrRecreate"
MODES = [IN_PLACE, "Recreate"]
STEPS = [2000, 1400, 980, 686, 481, 337, 247]
BOOST = {"startupBoost": {"cpu": {"type": "Factor", "factor": 2}}}
BOOSTING = "--feature-gates=CPUStartupBoost=true"


def shrinking(mode=IN_PLACE, replicas=3, *, app=None, limit=None, step="30%", to="247m", vpa=None):
    world = Applications(shared=[BOOSTING] if vpa else [])
    world.deploy(
        app or App(),
        container(cpu="2", cpu_limit=limit, memory="1Gi"),
        advised=[advice(cpu=to, memory="1Gi")],
        mode=mode,
        replicas=replicas,
        settings={"max-decrease": step, "probation-passes": "2"},
        vpa=vpa,
    )
    return world


def cpus(world):
    return world.sizes("cpu", "requests")


def pod_at(world, millis):
    return next(pod for pod in world.of() if amount(pod, "cpu", "requests") == millis)


def steps(world):
    return [
        tuple(
            parse_quantity(e[side]["app"]["requests"]["cpu"]).millis for side in ("before", "after")
        )
        for e in world.record()["journal"]
    ]


def counted(world):
    return int(world.condition()["message"].split()[0])


async def finish(world):
    await world.step()
    await world.until(lambda: world.reason() == "UpToDate", passes=100)


@pytest.mark.parametrize("mode", MODES)
async def test_only_pods_at_the_target_are_up_to_date(mode):
    world, counts = shrinking(mode), []
    for _ in range(40):
        at_target = cpus(world).count(247)
        await world.step()
        counts.append(counted(world))
        assert counts[-1] == at_target
    assert counts == sorted(counts)
    assert counts[-1] == 3


async def test_the_message_stays_the_same_during_a_probation():
    world, said = shrinking(), []
    world.vpas["web"]["metadata"]["annotations"]["snug.vpa/probation-passes"] = "5"
    world.put(world.vpas["web"])
    for _ in range(30):
        await world.step()
        said.append((world.reason(), world.condition()["message"]))
    assert [reason for (reason, _), _ in groupby(said)] == ["InProgress", "Probation"] * 5


async def test_an_evicted_pod_that_is_still_listed_is_not_up_to_date():
    world = Scenario()
    world.workload()
    assert await world.run()
    await world.run()
    assert counted(world) == 0


async def test_a_boosted_pod_is_not_up_to_date():
    world = Scenario(shared=[BOOSTING, UNWATCHED])
    world.workload(vpa=BOOST)
    await world.replace(await world.run(), "starting")
    await world.run()
    assert counted(world) == 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("replicas", [2, 3])
async def test_each_step_is_one_entry(mode, replicas):
    world = shrinking(mode, replicas)
    await finish(world)
    assert steps(world) == list(pairwise(STEPS))
    assert [each[3] for each in journal(world)] == ["Superseded"] * 5 + ["Done"]
    assert journal(world)[-1][2] == replicas


async def test_an_entry_counts_the_pods_that_caught_up_with_it():
    world = shrinking(replicas=6)
    await world.until(lambda: cpus(world) == [980] + [1400] * 5)
    assert [each[2] for each in journal(world)] == [5, 1]
    assert steps(world) == list(pairwise(STEPS[:3]))


async def test_small_steps_are_told_apart():
    world = shrinking(limit="2", step="8%", to="1434m")
    await finish(world)
    assert steps(world) == list(pairwise([2000, 1840, 1693, 1558, 1434]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("vpa", [None, BOOST], ids=["plain", "boosted"])
@pytest.mark.parametrize("passes", [0, 6])
async def test_a_pod_that_is_born_on_the_way_adds_no_entry(mode, vpa, passes):
    world = shrinking(mode, vpa=vpa)
    await world.step(passes)
    world.clock.at += 5
    await world.drain(pod_at(world, cpus(world)[-1]))
    await finish(world)
    assert steps(world) == list(pairwise(STEPS))


async def test_a_step_is_not_done_while_a_pod_is_further_behind():
    world = shrinking("Recreate", to="980m")
    await world.until(lambda: cpus(world) == [980, 1400, 2000])
    order(world, "Stop")
    world.delete(world.members["web"].pop(pod_at(world, 1400)["metadata"]["name"]))
    await world.step(8)
    assert journal(world)[-1][3] == "InProgress"


async def test_the_step_that_did_harm_is_the_one_that_is_rolled_back():
    world = shrinking(app=App(1000, resource="cpu", after=1))
    await world.until(lambda: world.condition() and world.reason() == "RolledBack")
    await world.step(5)
    assert steps(world) == list(pairwise([2000, 1400, 980, cpus(world)[0]]))
    assert [each[::3] for each in journal(world)[1:]] == [
        ("Advice", "RolledBack"),
        ("Rollback", "Done"),
    ]


async def test_a_revert_to_a_step():
    world = shrinking()
    await finish(world)
    order(world, "Revert", "web", size=world.record()["journal"][1]["after"])
    await world.until(lambda: world.reason() == "Reverted")
    assert cpus(world) == [980] * 3
    assert steps(world) == [*pairwise(STEPS), (247, 980)]


@pytest.mark.parametrize("mode", MODES)
async def test_a_step_is_done_when_the_pods_that_are_left_are_within_their_bounds(mode):
    world = shrinking(mode)
    world.advise(advice(cpu="247m", memory="1Gi", lower={"cpu": "200m"}, upper={"cpu": "500m"}))
    await finish(world)
    assert (cpus(world)[-1], journal(world)[-1][3]) == (481, "Done")


@pytest.mark.parametrize("mode", MODES)
async def test_harm_to_a_pod_that_is_a_step_behind_is_blamed_on_its_own_step(mode):
    world = shrinking(mode, app=App(1500, resource="cpu", after=4))
    await world.until(lambda: world.condition() and world.reason() == "RolledBack")
    await world.step(5)
    outcomes = dict(zip(steps(world), (each[3] for each in journal(world)), strict=True))
    assert (outcomes[2000, 1400], outcomes[1400, 980]) == ("RolledBack", "Superseded")


async def test_a_pod_that_is_born_at_the_earlier_size_ends_a_step_that_no_pod_has():
    world = shrinking(replicas=1, to="1400m")
    await world.step(2)
    world.advise(advice(cpu="2", memory="1Gi"))
    world.clock.at += 5
    await world.drain(pod_at(world, 1400))
    await finish(world)
    assert steps(world) == [(2000, 1400), (1400, 2000)]
    assert [each[3] for each in journal(world)] == ["Superseded", "Done"]


async def test_a_change_begins_from_the_pods_own_size_once_none_has_the_last_one():
    world = Scenario(shared=[UNWATCHED])
    world.workload(replicas=1, mode=IN_PLACE, advised=[advice(cpu="300m", memory="200Mi")])
    await world.run()
    world.answer_resize(*world.resized)
    await world.run()
    world.advise(advice(cpu="900m", memory="200Mi"))
    await world.replace(list(world.pods.values()), webhook=False)
    await world.run()
    assert steps(world) == [(100, 300), (100, 900)]


async def test_a_resize_that_catches_up_and_is_withdrawn_leaves_the_latest_step_as_it_is():
    world = shrinking(replicas=6)
    await world.until(lambda: 980 in cpus(world))
    await world.run()
    for pod in world.resized:
        (status,), (stated,) = pod["status"]["containerStatuses"], pod["spec"]["containers"]
        status["resources"] = deepcopy(stated["resources"])
        world.answer_resize(pod, "PodResizePending", "Deferred", "not enough cpu")
    world.advise(advice(cpu="2", memory="1Gi", lower={"cpu": "500m"}))
    await world.run()
    assert world.resized
    assert (steps(world), journal(world)[-1][3]) == (list(pairwise(STEPS[:3])), "Probation")
