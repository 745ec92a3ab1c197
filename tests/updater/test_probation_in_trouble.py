"""Probation and rollback must not stand in the way of a cure, nor change more pods than need be."""

import pytest

from tests.support.applications import GIB, MIB, App, amount
from tests.support.objects import advice, limit_range
from tests.support.scenario import NS
from tests.updater.test_probation import IDLE, LARGE, SMALLER, learned, modes, world_with
from vpa.sandbox.manifests import container

UNCHANGED = advice(cpu="500m", memory="2Gi")
ROOMY = container(cpu="500m", memory="600Mi", memory_limit="2Gi")
CLOSED = {"disruption-budgets": '[{"pods": 0}]'}


def name_of(pod):
    return pod["metadata"]["name"]


async def break_one(world, passes):
    """A pod is replaced, and for so long each new one crashes."""
    well = {name_of(pod) for pod in world.of()[1:]}
    world.trouble = lambda pod: "" if name_of(pod) in well else "crash"
    await world.drain(world.of()[0])
    await world.step(passes)
    world.trouble = lambda _: ""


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


async def test_a_replacement_that_comes_second_is_no_cause_to_back_off():
    world = world_with(App())
    (evicted,) = await world.run()
    await world.drain(next(pod for pod in world.of() if pod is not evicted))
    await world.drain(evicted)
    await world.step(15)
    assert (world.sizes(), world.reason()) == ([600 * MIB] * 4, "UpToDate")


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
@pytest.mark.parametrize("failure", ["wedged", "sick"])
async def test_those_that_followed_go_back_at_once_when_the_first_pod_fails(mode, failure):
    world = world_with(App(GIB, failure, after=7), mode)
    await world.step(60)
    assert max(map(len, world.harmed["web"].values())) == 1


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
@pytest.mark.parametrize("replicas", [2, 4, 6])
async def test_each_pod_that_a_resize_does_not_cure_is_replaced(mode, replicas):
    world = world_with(app := App(0, "wedged", after=0), mode, replicas=replicas)
    await world.step(15)
    app.need = GIB
    await world.step(30)
    assert (world.fewest_ready["web"], world.ready()) == (0, replicas)


@pytest.mark.parametrize("mode", ["InPlaceOrRecreate", "InPlace"])
async def test_a_pod_is_not_made_smaller_while_it_is_down(mode):
    world = world_with(App(400, "slow", "cpu"), mode, container(cpu="500m", memory="1Gi"), IDLE)
    await world.step(60)
    await break_one(world, 45)
    await world.step(10)
    assert world.ready() == 4


@modes
async def test_undoing_a_bad_release_leaves_the_well_pods_alone(mode):
    world = world_with(App(), mode, kind="StatefulSet")
    await world.step(60)
    await break_one(world, 8)
    world.owners["web"]["spec"]["template"]["spec"]["containers"] = [LARGE | {"image": "mended"}]
    world.put(world.owners["web"])
    for _ in range(30):
        await world.step()
        assert world.sizes().count(2 * GIB) <= 1


async def test_a_pod_that_was_broken_once_does_not_count_as_an_outage():
    world = world_with(app := App(), advised=advice(cpu="500m", memory="1200Mi"))
    await world.step(60)
    await break_one(world, 45)
    await world.step(100)
    world.advise(SMALLER)
    await world.step(2)
    app.outage = "probes"
    await world.step(15)
    app.outage = ""
    await world.step(200)
    assert (learned(world), world.sizes()) == ([], [600 * MIB] * 4)


async def test_cpu_is_tried_again_when_memory_has_nowhere_to_go():
    world = world_with(App(GIB), advised=advice(cpu="100m", memory="600Mi"))
    await world.step(30)
    world.advise(advice(cpu="100m", memory="2000Mi"))
    await world.step(130)
    assert world.sizes("cpu")[-1] < 500


LOWERS_A_LIMIT = {
    "paused": (LARGE, {"paused": "true"}),
    "headroom": (ROOMY, CLOSED | {"memory-limit": "headroom", "memory-limit-headroom": "100Mi"}),
}


@pytest.mark.parametrize("pod, settings", LOWERS_A_LIMIT.values(), ids=LOWERS_A_LIMIT)
async def test_one_new_pod_goes_first_whatever_lowers_its_limit(pod, settings):
    world = world_with(App(), "Recreate", pod, settings=settings)
    await world.step(5)
    for each in world.of():
        await world.drain(each)
    assert world.sizes()[0] < GIB < world.sizes()[1]


async def test_a_first_pod_that_was_never_created_leaves_its_turn_to_the_next_replacement():
    world = world_with(App(), settings={"paused": "true"})
    await world.step(2)
    # As when the API server has given up waiting for the answer.
    assert amount(await world.admitted(), "memory") == 600 * MIB
    world.vpas["web"]["metadata"]["annotations"] = {}
    world.put(world.vpas["web"])
    await world.step(3)
    assert (world.evictions["web"], world.sizes()) == (1, [600 * MIB, *[2 * GIB] * 3])


@modes
async def test_a_second_step_has_pods_to_compare_throttling_with(mode):
    advised, compared = advice(cpu="100m", memory="2Gi"), {}
    world = world_with(App(), mode, advised=advised, settings={"max-decrease": "30%"})
    for _ in range(40):
        await world.step()
        for each in world.record()["probation"].get("watches", {}).values():
            compared.setdefault(each["size"]["app"]["limits"]["cpu"], each.get("earlierPods"))
    assert len(compared) > 2 and all(compared.values())


@modes
@pytest.mark.parametrize("settings", [{}, {"max-decrease": "30%"}], ids=["halfway", "in steps"])
async def test_a_size_that_is_still_watched_is_not_returned_to(mode, settings):
    world = world_with(App(1500 * MIB, after=13), mode, settings=settings)
    await world.step(200)
    assert (world.ready(), world.sizes()[0] >= 1500 * MIB) == (4, True)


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
