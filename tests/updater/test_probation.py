"""A smaller size goes to one pod first, and is taken back if the application suffers."""

import pytest

from tests.support.applications import GIB, MIB, App, Applications, amount
from tests.support.objects import advice, node, restarts_for
from tests.support.scenario import BUDGET_SPENT, UNWATCHED
from vpa.model.times import DAY
from vpa.sandbox.manifests import container

LARGE = container(cpu="500m", cpu_limit="500m", memory="2Gi", memory_limit="2Gi")
SMALLER = advice(cpu="500m", memory="600Mi")
MODES = ["Recreate", "InPlaceOrRecreate", "InPlace"]
modes = pytest.mark.parametrize("mode", MODES)


def world_with(app, mode="Recreate", pod=LARGE, advised=SMALLER, flags=(), **workload):
    world = Applications("--feature-gates=InPlace=true", shared=flags)
    world.deploy(app, pod, advised=[advised], mode=mode, **workload)
    return world


def learned(world):
    return world.record()["probation"].get("failedSizes", [])


def canary(world):
    return min(world.of(), key=lambda pod: amount(pod, "memory"))


def metric(world, name, **labels):
    return world.context.registry.get_sample_value(f"snug_updater_{name}", labels)


@modes
async def test_a_healthy_workload_is_shrunk_once_the_first_pod_has_stayed_well(mode):
    world = world_with(App(need=500 * MIB), mode)
    await world.step(6)
    assert (world.sizes(), world.reason()) == ([600 * MIB, *[2 * GIB] * 3], "Probation")
    await world.step(6)
    assert (world.sizes(), world.reason()) == ([600 * MIB] * 4, "UpToDate")
    assert (world.evictions["web"] <= 4, metric(world, "probations_passed_total")) == (True, 1)


@modes
@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted in each pass"])
async def test_sick_after_a_while(mode, restart):
    world, events = world_with(App(need=GIB), mode), []
    for _ in range(30):
        await world.step()
        events += world.events()
        if restart:
            world.restart()
    assert (world.fewest_ready["web"], world.ready(), world.sizes()) == (3, 4, [2 * GIB] * 4)
    assert (world.lost["web"] <= 2, world.reason()) == (True, "RolledBack")
    assert any(
        r == "RolledBack" and "Ready, and then not at app memory limit 600Mi" in m
        for r, m in events
    )
    assert amount(await world.admitted(), "memory") == 2 * GIB
    assert [each["limit"] for each in learned(world)] == ["600Mi"]


@modes
async def test_each_next_try_waits_twice_as_long_and_goes_halfway(mode):
    world, tries = world_with(App(need=1800 * MIB), mode), {}
    for number in range(500):
        await world.step()
        tries.setdefault(world.sizes()[0] // MIB, number)
    assert list(tries) == [600, 2048, 1324, 1686]
    assert 120 < tries[1324] < 140 and 240 < tries[1686] - tries[1324] < 260
    assert (world.sizes(), world.fewest_ready["web"]) == ([2 * GIB] * 4, 3)


@modes
async def test_a_try_that_goes_well_is_kept(mode):
    world = world_with(App(need=GIB), mode)
    await world.step(200)
    assert all(GIB <= size <= 1.5 * GIB for size in world.sizes())


async def test_the_innocent_one_of_two_resources_still_shrinks():
    advised = advice(cpu="100m", memory="600Mi")
    world = world_with(App(need=450, resource="cpu"), "InPlaceOrRecreate", advised=advised)
    await world.step(600)
    assert (world.sizes("cpu"), world.sizes()[-1] < 800 * MIB) == ([500] * 4, True)


SIGNS = {
    "killed": "OOMKill",
    "crashes": "Restart",
    "sick": "NotReady",
    "slow": "Restart",
    "unstartable": "CannotStart",
}


@pytest.mark.parametrize("failure, sign", SIGNS.items())
async def test_each_sign_is_named(failure, sign):
    world = world_with(App(GIB, failure))
    await world.step(15)
    assert (metric(world, "rollbacks_total", sign=sign), world.ready(), len(learned(world))) == (
        1,
        4,
        1,
    )


async def test_a_start_that_is_far_slower_than_usual():
    world = world_with(App(GIB, after=0))
    await world.step(15)
    assert (metric(world, "rollbacks_total", sign="SlowStart"), world.lost["web"]) == (1, 4)


@pytest.mark.parametrize("mode", MODES[1:])
async def test_a_restart_that_was_asked_for_is_no_sign(mode):
    world = world_with(App(), mode, LARGE | {"resizePolicy": restarts_for("memory")})
    await world.step(20)
    assert (world.sizes(), world.reason()) == ([600 * MIB] * 4, "UpToDate")


async def test_a_pod_that_a_resize_does_not_cure_is_replaced():
    world = world_with(App(GIB, "wedged"), "InPlaceOrRecreate")
    await world.step(25)
    assert (world.ready(), world.evictions["web"], len(learned(world))) == (4, 1, 1)


async def test_where_it_may_not_be_replaced_the_status_says_so():
    world = world_with(App(GIB, "wedged"), "InPlace")
    await world.step(200)
    assert (world.ready(), world.reason()) == (3, "RolledBack")
    assert "only a new pod may" in world.condition()["message"]


async def test_a_rollback_never_bypasses_a_disruption_budget():
    world = world_with(App(GIB))
    await world.until(lambda: world.ready() == 3)
    world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    await world.run_times(5)
    assert (world.reason(), world.client.sent("DELETE", "")) == ("RolledBack", [])
    assert "a PodDisruptionBudget refuses" in world.condition()["message"]


@modes
async def test_a_pod_that_a_drain_replaces_in_mid_probation_gets_the_proven_size(mode):
    world = world_with(App(), mode)
    await world.step(3)
    await world.drain(max(world.of(), key=lambda pod: amount(pod, "memory")))
    assert world.sizes() == [600 * MIB, *[2 * GIB] * 3]


SLOW = container(cpu="500m", cpu_limit="2", memory="1Gi")
IDLE = advice(cpu="40m", memory="1Gi")


@modes
@pytest.mark.parametrize("need, limit", [(400, 2000), (100, 160)], ids=["too slow", "twin"])
async def test_too_slow_to_start(mode, need, limit):
    world = world_with(App(need, "slow", "cpu"), mode, SLOW, IDLE)
    await world.step(60)
    for pod in world.of()[:2]:
        await world.drain(pod)
        await world.step(15)
    assert (world.ready(), world.sizes("cpu"), world.fewest_ready["web"] >= 3) == (
        4,
        [limit] * 4,
        True,
    )
    await world.step(150)
    assert (world.sizes("cpu", "requests")[-1] <= 270, world.sizes("cpu")) == (True, [limit] * 4)


async def test_all_replicas_that_cannot_start_again_after_a_resize_get_their_limit_back():
    world = world_with(App(400, "slow", "cpu"), "InPlace", SLOW, IDLE)
    await world.step(60)
    for pod in world.of():
        world.end(pod, "Error")
    await world.step()
    assert (world.ready(), await world.until(lambda: world.ready() == 4) <= 12) == (0, True)


@modes
@pytest.mark.parametrize("asked", ["512Mi", "1Gi", "2Gi"])
async def test_an_unseen_burst_fails_for_one_night_at_most(mode, asked):
    pod = container(cpu="500m", cpu_limit="500m", memory=asked, memory_limit="2Gi")
    world, failed_nights = world_with(App(), mode, pod, advice(cpu="500m", memory="250Mi")), 0
    await world.step(60)
    assert world.sizes()[-1] <= 1000 * MIB
    for _ in range(7):
        world.clock.at += DAY
        short = [pod for pod in world.of() if amount(pod, "memory") < 1.5 * GIB]
        failed_nights += bool(short)
        for pod in short:
            world.end(pod, "OOMKilled")
        await world.step(20)
        world.restart()
    assert (failed_nights, world.sizes()) == (1, [2 * GIB] * 4)
    assert world.sizes(side="requests")[-1] == (2 * GIB if asked == "2Gi" else 250 * MIB)


@modes
@pytest.mark.parametrize("outage", ["probes", "crash"])
@pytest.mark.parametrize("begins, lasts", [(2, 3), (3, 9), (5, 6)])
async def test_an_outage_in_mid_probation_teaches_no_floor(mode, outage, begins, lasts):
    world = world_with(app := App(), mode)
    await world.step(begins)
    app.outage = outage
    await world.step(lasts)
    assert "fail alike" in world.condition()["message"]
    assert world.sizes() == [600 * MIB, *[2 * GIB] * 3]
    app.outage = ""
    await world.step(20)
    assert (world.sizes(), learned(world), world.reason()) == ([600 * MIB] * 4, [], "UpToDate")


@modes
@pytest.mark.parametrize("outage", ["probes", "crash"])
@pytest.mark.parametrize("lasts", [12, 100])
async def test_nor_does_a_long_one_in_which_the_first_pod_is_taken_back(mode, outage, lasts):
    world = world_with(app := App(), mode)
    await world.step(3)
    app.outage = outage
    await world.step(lasts)
    assert (world.sizes(), world.evictions["web"] <= 2) == ([2 * GIB] * 4, True)
    app.outage = ""
    await world.step(30)
    assert (world.sizes(), learned(world), world.reason()) == ([600 * MIB] * 4, [], "UpToDate")


async def test_an_outage_that_the_first_pod_shows_first_teaches_no_floor():
    world = world_with(app := App(), "InPlace")
    await world.step(3)
    world.end(canary(world), "Error")
    await world.step(2)
    app.outage = "probes"
    await world.step(5)
    app.outage = ""
    await world.step(30)
    assert (world.sizes(), learned(world)) == ([600 * MIB] * 4, [])


@pytest.mark.parametrize("size_is_to_blame", [True, False])
async def test_a_lone_replica_learns_a_floor_only_if_the_rollback_cures_it(size_is_to_blame):
    world = world_with(app := App(need=GIB * size_is_to_blame), "InPlaceOrRecreate", replicas=1)
    await world.step(2)
    app.outage = "" if size_is_to_blame else "probes"
    await world.step(25)
    assert (world.sizes(), bool(learned(world))) == ([2 * GIB], size_is_to_blame)
    app.outage = ""
    await world.step(30)
    assert world.sizes() == [2 * GIB if size_is_to_blame else 600 * MIB]


async def test_a_node_in_trouble_is_blamed_before_the_size():
    world = world_with(App(), "InPlace")
    await world.step(2)
    pressed = node("node-1", "64", "256Gi")
    pressed["status"]["conditions"] = [{"type": "DiskPressure", "status": "True"}]
    world.put(pressed)
    world.end(canary(world), "Error")
    await world.step(3)
    assert (world.sizes()[0], metric(world, "rollbacks_total", sign="Restart")) == (600 * MIB, 0)


async def test_a_new_template_spares_its_rollout_a_failed_size_and_then_tries_afresh():
    world = world_with(app := App(need=GIB), kind="StatefulSet")
    await world.step(15)
    app.need, template = 0, world.owners["web"]["spec"]["template"]["spec"]
    template["containers"] = [LARGE | {"image": "leaner"}]
    world.put(world.owners["web"])
    await world.step()
    assert (learned(world), amount(await world.admitted(), "memory")) == ([], 2 * GIB)
    await world.step(25)
    assert world.sizes() == [600 * MIB] * 4


def give_a_new_template(world):
    world.owners["web"]["spec"]["template"]["spec"]["containers"] = [LARGE | {"image": "next"}]
    world.put(world.owners["web"])


@pytest.mark.parametrize(("mode", "starting"), [("InPlace", 0), ("Recreate", 0), ("Recreate", 1)])
async def test_a_new_template_leaves_a_pod_on_probation_its_size(mode, starting):
    world = world_with(App(need=GIB), mode, kind="StatefulSet")
    world.trouble = lambda pod: starting and GIB < amount(pod, "memory") < 2 * GIB
    await world.until(lambda: GIB < world.sizes()[0] < 2 * GIB, passes=160)
    sizes, first = world.sizes(), canary(world)
    await world.step(1 - starting)
    give_a_new_template(world)
    world.trouble = lambda _: ""
    await world.step(3)
    assert (world.sizes(), canary(world)) == (sizes, first)
    assert amount(await world.admitted(), "memory") == 2 * GIB


@modes
async def test_a_new_template_does_not_cut_a_probation_short(mode):
    world = world_with(App(need=GIB, after=4), mode, kind="StatefulSet")
    await world.step(2)
    give_a_new_template(world)
    await world.step(20)
    assert (len(world.harmed["web"][600 * MIB]), world.sizes()) == (1, [2 * GIB] * 4)


async def test_a_new_template_does_not_excuse_harm_that_comes_after_a_probation():
    world = world_with(App(need=GIB, after=9), "Recreate", kind="StatefulSet")
    await world.step(7)
    give_a_new_template(world)
    await world.step(20)
    assert world.ready() == 4
    assert min(world.sizes()) >= GIB


async def test_a_new_template_does_not_end_the_way_back_from_a_failed_size():
    world = world_with(App(), "Recreate", kind="StatefulSet")
    await world.until(lambda: world.sizes() == [600 * MIB] * 4)
    world.end(canary(world), "OOMKilled")
    await world.until(lambda: world.sizes().count(600 * MIB) == 3)
    give_a_new_template(world)
    await world.step(6)
    assert world.sizes() == [2 * GIB] * 4


async def test_increases_and_small_steps_do_not_wait_and_a_small_step_is_still_watched():
    pod, app = container(cpu="500m", memory="1000Mi"), App(need=900 * MIB)
    world = world_with(app, "InPlace", pod, advice(cpu="2", memory="800Mi"))
    await world.step(3)
    assert world.sizes() == [800 * MIB] * 4
    await world.step(5)
    assert (world.sizes(), world.sizes("cpu"), world.ready()) == ([1000 * MIB] * 4, [2000] * 4, 4)


async def test_an_increase_of_the_other_resource_does_not_wait_for_the_first_pod():
    world = world_with(App(), "InPlace", advised=advice(cpu="2", memory="600Mi"))
    await world.step(4)
    assert (world.sizes("cpu"), world.sizes()[1]) == ([2000] * 4, 2 * GIB)


async def test_a_rollback_beats_the_vpa_s_own_caps_and_direction():
    policy = {"container_policies": [{"containerName": "*", "maxAllowed": {"memory": "600Mi"}}]}
    world = world_with(App(GIB), "InPlace", vpa=policy, settings={"direction": "down"})
    await world.step(8)
    assert (world.sizes(), world.ready()) == ([2 * GIB] * 4, 4)


async def test_in_mode_initial_new_pods_are_spared_what_one_has_shown():
    world = world_with(App(GIB), "Initial")
    await world.step()
    await world.drain(world.of()[0])
    await world.step(5)
    assert (amount(await world.admitted(), "memory"), world.evictions["web"]) == (2 * GIB, 0)
    assert "only new pods are sized" in world.condition()["message"]


@pytest.mark.parametrize("mode, ready", [("InPlace", 4), ("Recreate", 3)])
async def test_without_the_record_one_pod_is_harmed_and_rolled_back_in_place(mode, ready):
    world = Applications("--feature-gates=InPlace=true", records=False)
    world.deploy(App(GIB), LARGE, advised=[SMALLER], mode=mode)
    await world.step(30)
    assert (world.fewest_ready["web"], world.ready(), world.reason()) == (3, ready, "RolledBack")


async def test_up_to_date_is_not_said_of_a_smaller_pod_that_is_down():
    world = world_with(App(GIB, after=40), "InPlace")
    await world.step(60)
    assert (world.ready(), world.reason()) == (0, "NotReady")


async def test_with_the_guards_off_all_pods_are_harmed_at_once():
    world = world_with(App(GIB), "InPlace", flags=[UNWATCHED])
    await world.step(10)
    assert (world.ready(), world.sizes(), world.reason()) == (0, [600 * MIB] * 4, "NotReady")


async def test_events_give_limits():
    world = world_with(App())
    await world.step()
    assert (
        "app memory 2Gi -> 600Mi, app memory limit 2Gi -> 600Mi"
        in dict(world.events())["Replacing"]
    )
