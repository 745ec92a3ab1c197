"""The guard `hpa` lets through only CPU advice that the record traces to total demand."""

import pytest

from tests.support.objects import advice, hpa, requests
from tests.support.scenario import NS, Scenario, reference
from vpa.kube import kinds
from vpa.sandbox.manifests import container

SIZE = {"hpa": "size"}
ADVISED = advice(cpu="1", memory="100Mi", lower={"cpu": "1"}, upper={"cpu": "1"})
STEP = {"reason": "Lowering", "targets": {"app": "1"}}
WAIT = "wait for the recommender"


def record(world, total_demand):
    status = world.stored.get((kinds.STATE.name, NS, "web"), {}).get("status", {})
    meta = {"namespace": NS, "name": "web"}
    status |= {"recommender": {"totalDemand": total_demand}}
    world.put({"kind": kinds.STATE.name, "metadata": meta, "status": status})


def scaled(settings, total_demand, resource="cpu"):
    world = Scenario()
    world.put(hpa(NS, "web", resource))
    world.workload("web", container(cpu="2", memory="100Mi"), advised=[ADVISED], settings=settings)
    if total_demand:
        record(world, total_demand)
    return world


async def settle(world):
    for _ in range(20):
        await world.replace(await world.run())
    return {requests(pod)["cpu"] for pod in (await world.admitted(), *world.pods.values())}


HELD = {
    "the setting is off again": ({}, STEP, "set hpa: size"),
    "nothing is recorded": (SIZE, None, WAIT),
    "an older recommender has advised since": (SIZE, STEP | {"targets": {"app": "1200m"}}, WAIT),
    "another container's step": (SIZE, {"targets": {"proxy": "1"}, "previous": {"app": "1"}}, WAIT),
    "the recommender holds": (SIZE, {"message": "history is short"}, "as history is short"),
}


@pytest.mark.parametrize(("settings", "recorded", "words"), HELD.values(), ids=HELD)
async def test_other_advice_is_held(settings, recorded, words):
    world = scaled(settings, recorded)
    assert (await settle(world), world.reason()) == ({"2"}, "HPA")
    assert words in world.condition()["message"]


@pytest.mark.parametrize(
    "recorded",
    [STEP, {"targets": {"app": "500m"}, "previous": {"app": "1"}}],
    ids=["the step", "the step before"],
)
async def test_advice_from_total_demand_reaches_all_pods(recorded):
    world = scaled(SIZE, recorded)
    assert (await settle(world), world.reason()) == ({"1"}, "UpToDate")


async def test_a_record_that_comes_after_the_status_is_acted_on_in_the_next_pass():
    world = scaled(SIZE, None)
    assert await world.run_times(3) == []
    record(world, STEP)
    assert len(await world.run()) == 1


async def test_memory_stays_held():
    world = scaled(SIZE, STEP, "memory")
    world.advise(advice(cpu="2", memory="50Mi"))
    assert (await world.run(), world.reason()) == ([], "HPA")
    assert "only for cpu" in world.condition()["message"]


async def test_the_total_of_one_replica_set_is_not_that_of_its_deployment():
    world = scaled(SIZE, STEP)
    world.autoscaler("web", reference(world.owners["web"]), [ADVISED], settings=SIZE)
    assert requests(await world.admitted())["cpu"] == "2"
