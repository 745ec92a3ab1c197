"""Probation and rollback must not stand in the way of a cure, nor change more pods than need be."""

import pytest

from tests.support.applications import GIB, MIB, App, amount
from tests.support.objects import advice, limit_range
from tests.support.scenario import NS
from tests.updater.test_probation import IDLE, SMALLER, learned, modes, world_with
from vpa.sandbox.manifests import container

UNCHANGED = advice(cpu="500m", memory="2Gi")
CLOSED = {"disruption-budgets": '[{"pods": 0}]'}


def name_of(pod):
    return pod["metadata"]["name"]


@modes
async def test_unwell_pods_get_the_increase_and_only_then_try_the_decrease(mode):
    world = world_with(app := App(0, "sick", "cpu", after=0), mode, advised=UNCHANGED)
    await world.step(2)
    app.need = 1000
    await world.step(2)
    world.advise(advice(cpu="2", memory="1500Mi"))
    await world.until(lambda: world.ready() == 4, 20)
    assert world.sizes()[1:] == [2 * GIB] * 3
    await world.step(30)
    assert (world.sizes("cpu"), world.sizes()) == ([2000] * 4, [1500 * MIB] * 4)


@modes
async def test_an_increase_does_not_wait_for_a_probation_that_proves_nothing(mode):
    world = world_with(App(), mode, settings={"health-query": "up == bool 0"})
    await world.step(10)
    world.advise(advice(cpu="2", memory="600Mi"))
    await world.step(30)
    assert (world.sizes("cpu"), world.sizes()[1]) == ([2000] * 4, 2 * GIB)


@modes
@pytest.mark.parametrize("killed_from_the_start", [False, True])
async def test_a_rescue_only_raises(mode, killed_from_the_start):
    pod = container(cpu="500m", cpu_limit="2", memory="1Gi", memory_limit="1Gi")
    app = App(0, "killed", after=0)
    world = world_with(app, mode, pod, advice(cpu="500m", memory="1Gi"))
    await world.step(0 if killed_from_the_start else 2)
    app.need = 1200 * MIB
    for each in world.of():
        world.run_pod(each, app, "web")
    world.advise(advice(cpu="40m", memory="1400Mi"))
    await world.until(lambda: world.ready() == 4, 10)
    assert world.sizes("cpu") == [2000] * 4


@modes
async def test_of_new_pods_too_only_one_tries_a_size_that_the_updater_has_not(mode):
    world = world_with(App(GIB), mode, advised=UNCHANGED, settings=CLOSED)
    await world.step(10)
    world.advise(SMALLER)
    await world.step(5)
    for pod in world.of():
        await world.drain(pod)
    assert world.sizes() == [600 * MIB, *[2 * GIB] * 3]
    await world.step(20)
    assert (world.fewest_ready["web"], world.ready()) == (3, 4)


async def test_once_that_pod_has_passed_all_new_pods_get_its_size():
    world = world_with(App(), settings=CLOSED)
    await world.step(5)
    await world.drain(world.of()[0])
    await world.step(8)
    assert [amount(await world.admitted(), "memory") for _ in range(3)] == [600 * MIB] * 3


async def test_a_dry_run_is_not_that_pod_and_a_second_call_changes_no_answer():
    world = world_with(App(), settings=CLOSED)
    await world.step(5)
    await world.admitted(dryRun=True)
    pods = [await world.admitted(), await world.admitted()]
    pods += [await world.admitted(pod=each) for each in pods]
    assert [amount(each, "memory") for each in pods] == [600 * MIB, 2 * GIB] * 2


@modes
async def test_a_first_pod_that_takes_the_other_down_with_it_is_taken_back(mode):
    world = world_with(App(GIB), mode, replicas=2)

    def overloaded(pod):
        is_down = any(world.runs[name_of(each)].starved >= 2 for each in world.of())
        return is_down and amount(pod, "memory") > GIB

    world.trouble = lambda pod: "probes" if overloaded(pod) else ""
    await world.step(100)
    assert (world.ready(), len(learned(world))) == (2, 1)
    assert world.lost["web"] <= 3 * 2 * 12


@modes
async def test_one_broken_pod_changes_none_of_the_others(mode):
    world = world_with(App(), mode, kind="StatefulSet")
    await world.step(60)
    well = {name_of(pod) for pod in world.of()[1:]}
    world.trouble = lambda pod: "" if name_of(pod) in well else "crash"
    for _ in range(200):
        await world.step()
        assert [amount(p, "memory") for p in world.of() if name_of(p) in well] == [600 * MIB] * 3
    assert learned(world) == []


@modes
async def test_a_rollback_needs_no_advice(mode):
    world = world_with(App(GIB), mode)
    await world.step(2)
    world.vpas["web"]["status"]["recommendation"] = {}
    world.put(world.vpas["web"])
    await world.step(10)
    assert (world.ready(), world.sizes()) == (4, [2 * GIB] * 4)


@modes
async def test_a_restored_limit_takes_the_request_that_a_limit_range_demands(mode):
    pod = container(cpu="500m", cpu_limit="500m", memory="512Mi", memory_limit="2Gi")
    world = world_with(app := App(0, "killed"), mode, pod, advice(cpu="500m", memory="250Mi"))
    world.put(limit_range(NS, {"type": "Container", "maxLimitRequestRatio": {"memory": "4"}}))
    await world.step(60)
    app.need = 1500 * MIB
    await world.step(15)
    assert (world.ready(), world.sizes(side="requests")) == (4, [512 * MIB] * 4)


@modes
async def test_a_new_pod_that_cannot_start_on_its_cpu_request_gets_it_back(mode):
    world = world_with(App(400, "slow", "cpu"), mode, container(cpu="500m", memory="1Gi"), IDLE)
    await world.step(60)
    await world.drain(world.of()[0])
    await world.step(20)
    assert (world.ready(), amount(await world.admitted(), "cpu")) == (4, 500)


async def test_up_to_date_is_not_said_of_a_smaller_pod_that_has_never_been_ready():
    world = world_with(App(), "InPlace", container(cpu="500m", memory="1Gi"), IDLE)
    await world.step(60)
    await world.drain(world.of()[0])
    world.trouble = lambda pod: "probes" if pod is world.of()[-1] else ""
    await world.step(5)
    assert (world.ready(), world.reason()) == (3, "NotReady")
