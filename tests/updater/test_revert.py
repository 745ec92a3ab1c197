"""A revert takes pods to their template's size, or a given one, by the usual rules and guards."""

import copy

import pytest

from tests.support.applications import GIB, MIB, App, Applications
from tests.support.objects import advice, hpa
from tests.support.overrides import journal, order
from tests.support.scenario import BUDGET_SPENT, NS
from vpa.sandbox.manifests import container

APP = container(cpu="1", cpu_limit="2", memory="1Gi", memory_limit="2Gi")
SMALLER = advice(cpu="300m", memory="400Mi")
MODES = ["Recreate", "InPlaceOrRecreate", "InPlace"]


def resources(world):
    return [pod["spec"]["containers"][0].get("resources", {}) for pod in world.of()]


async def sized(app=APP, advised=SMALLER, **workload):
    world = Applications("--feature-gates=InPlace=true")
    world.deploy(App(), app, advised=[advised], **workload)
    await world.step()
    await world.until(lambda: world.reason() == "UpToDate")
    assert app.get("resources", {}) not in resources(world)
    world.evictions.clear()
    return world


async def reverted(world, **spec):
    revert = order(world, "Revert", "web", **spec)
    await world.step()
    await world.until(lambda: world.reason() == "Reverted")
    return revert


def edit(world, change):
    change(world.vpas["web"])
    world.vpas["web"]["metadata"]["generation"] += 1
    world.put(world.vpas["web"])


@pytest.mark.parametrize("mode", MODES)
async def test_it_returns_to_the_template_and_stays_there_until_it_is_ended(mode):
    world = await sized(mode=mode)
    revert = await reverted(world)
    assert resources(world) == [APP["resources"]] * 4
    assert (world.evictions["web"], world.fewest_ready["web"]) == (4 * (mode == "Recreate"), 4)
    await world.drain(world.of()[0])
    world.restart()
    await world.step(40)
    assert (resources(world), world.reason()) == ([APP["resources"]] * 4, "Reverted")
    method = "Eviction" if mode == "Recreate" else "Resize"
    assert journal(world) == [("Advice", method, 4, "Done"), ("Revert", method, 4, "Done")]
    world.remove(revert)
    await world.until(lambda: world.sizes("memory", "requests") == [400 * MIB] * 4)
    assert world.sizes() == [800 * MIB] * 4


@pytest.mark.parametrize("mode", MODES)
async def test_a_given_size_is_met_exactly_and_leaves_no_ratio_behind(mode):
    world = await sized(mode=mode)
    size = {"requests": {"cpu": "310m", "memory": "400Mi"}, "limits": {"cpu": "3", "memory": "5Gi"}}
    revert = await reverted(world, size={"app": size})
    await world.drain(world.of()[0])
    assert resources(world) == [size] * 4
    world.remove(revert)
    world.advise(advice(cpu="2", memory="3Gi"))
    await world.until(lambda: world.sizes("memory", "requests") == [3 * GIB] * 4)
    assert (world.sizes(), world.sizes("cpu")) == ([6 * GIB] * 4, [4000] * 4)


@pytest.mark.parametrize("mode", MODES)
async def test_a_limit_alone_is_worth_it(mode):
    world = await sized(mode=mode)
    size = resources(world)[0] | {"limits": {"cpu": "600m", "memory": "1Gi"}}
    await reverted(world, size={"app": size})
    assert resources(world) == [size] * 4


OBSTACLES = {
    "mode Off": lambda vpa: vpa["spec"]["updatePolicy"].update(updateMode="Off"),
    "mode Initial": lambda vpa: vpa["spec"]["updatePolicy"].update(updateMode="Initial"),
    "a pause": lambda vpa: vpa["metadata"]["annotations"].update({"snug.vpa/paused": "true"}),
    "a dry run": lambda vpa: vpa["metadata"]["annotations"].update({"snug.vpa/dry-run": "true"}),
    "a direction": lambda vpa: vpa["metadata"]["annotations"].update(
        {"snug.vpa/direction": "down"}
    ),
    "a bad setting": lambda vpa: vpa["metadata"]["annotations"].update({"snug.vpa/x": "y"}),
    "a budget's window": lambda vpa: vpa["metadata"]["annotations"].update(
        {"snug.vpa/disruption-budgets": "[{pods: 0}]"}
    ),
    "maxAllowed": lambda vpa: vpa["spec"].update(
        resourcePolicy={
            "containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": "400m"}}]
        }
    ),
    "no advice": lambda vpa: vpa["status"].update(recommendation={}),
    "stale advice": lambda vpa: vpa["status"].update(observedGeneration=1),
}


@pytest.mark.parametrize("change", OBSTACLES.values(), ids=OBSTACLES)
async def test_nothing_that_is_about_advice_stands_in_its_way(change):
    world = await sized()
    edit(world, change)
    world.put(hpa(NS, "web"))
    await reverted(world)
    assert resources(world) == [APP["resources"]] * 4


async def test_a_disruption_budget_does():
    world = await sized()
    world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    order(world, "Revert", "web")
    await world.run_times(3)
    assert world.reason() == "DisruptionBudget"
    assert world.condition()["message"].startswith("Held at the template's size from")


@pytest.mark.parametrize(
    ("app", "settings"), [(container(memory="1Gi"), {}), (APP, {"cpu-limit": "remove"})]
)
async def test_a_request_to_drop_or_a_limit_to_add_takes_a_new_pod(app, settings):
    world = await sized(app, settings=settings)
    edit(world, lambda vpa: vpa["spec"]["updatePolicy"].update(updateMode="InPlaceOrRecreate"))
    await reverted(world)
    assert (resources(world), world.evictions["web"]) == ([app["resources"]] * 4, 4)


@pytest.mark.parametrize("mode", MODES)
async def test_a_template_that_is_too_small_harms_one_pod_and_is_held_back(mode):
    world = await sized(advised=advice(cpu="1", memory="3Gi"), mode=mode)
    world.apps["web"].need = 4 * GIB
    order(world, "Revert", "web")
    await world.step(30)
    assert (world.fewest_ready["web"], world.ready(), world.reason()) == (3, 4, "RolledBack")
    assert [each[::3] for each in journal(world)[1:]] == [
        ("Revert", "RolledBack"),
        ("Rollback", "Done"),
    ]


@pytest.mark.parametrize("mode", MODES)
async def test_a_rollback_of_another_size_does_not_hold_it_back(mode):
    world = await sized(mode=mode)
    world.apps["web"].need = 700 * MIB
    world.advise(advice(cpu="300m", memory="200Mi"))
    await world.until(lambda: world.reason() == "RolledBack")
    await reverted(world)
    assert (resources(world), world.ready()) == ([APP["resources"]] * 4, 4)


async def test_the_later_of_a_stop_and_a_revert_has_the_say():
    world = await sized()
    order(world, "Stop", namespace="")
    order(world, "Revert", "web")
    await world.step()
    assert world.evictions["web"] == 1
    stop = order(world, "Stop")
    await world.step(5)
    assert (world.evictions["web"], world.reason()) == (1, "Stopped")
    world.remove(stop)
    await world.until(lambda: world.reason() == "Reverted")


async def test_it_ends_a_back_off_once():
    world = Applications()
    world.deploy(App(), APP, advised=[advice(cpu="3")])
    await world.replace(await world.run(), webhook=False)
    await world.run()
    assert world.reason() == "NoEffect"
    size = {
        "app": {"requests": {"cpu": "2", "memory": "1Gi"}, "limits": APP["resources"]["limits"]}
    }
    order(world, "Revert", "web", size=size)
    await world.replace(evicted := await world.run(), webhook=False)
    await world.run()
    world.restart()
    assert (len(evicted), await world.run_times(3), world.reason()) == (1, [], "NoEffect")
    assert journal(world) == [
        ("Advice", "Eviction", 1, "Failed"),
        ("Revert", "Eviction", 1, "Failed"),
    ]


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
async def test_a_limit_that_another_webhook_adds_brings_no_endless_evictions(mode, monkeypatch):
    world = await sized(container(cpu="1", memory="1Gi"), mode=mode)
    blank_pod = world.blank_pod

    def limited(name):
        pod = copy.deepcopy(blank_pod(name))
        pod["spec"]["containers"][0]["resources"]["limits"] = {"memory": "2Gi"}
        return pod

    monkeypatch.setattr(world, "blank_pod", limited)
    for pod in world.of():
        await world.drain(pod)
    await world.step(10)
    await reverted(world)
    await world.step(30)
    assert (world.sizes(), world.evictions["web"]) == ([2 * GIB] * 4, 4)
    assert len([each for each in journal(world) if each[0] == "Revert"]) <= 2


async def test_a_lone_replica_gets_what_a_resize_can_give_it():
    app = container(memory="2Gi", memory_limit="2Gi")
    world = await sized(app, mode="InPlaceOrRecreate", replicas=1)
    order(world, "Revert", "web")
    await world.step(5)
    assert (world.sizes(), world.reason()) == ([2 * GIB], "ResizeUnsupported")


@pytest.mark.parametrize("mode", MODES)
async def test_an_edit_that_has_not_been_rolled_out_reaches_no_pod(mode):
    world = await sized(mode=mode)
    await reverted(world)
    world.evictions.clear()
    deployment = copy.deepcopy(world.stored["Deployment", NS, "web"])
    deployment["spec"]["template"]["spec"]["containers"] = [container(cpu="2", memory="50Mi")]
    world.put(deployment)
    await world.step(10)
    assert (resources(world), world.evictions["web"]) == ([APP["resources"]] * 4, 0)


async def test_a_given_size_brings_a_limit_that_the_template_lacks():
    world = await sized(container(cpu="1", memory="1Gi"))
    size = {"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"memory": "3Gi"}}
    await reverted(world, size={"app": size})
    assert resources(world) == [size] * 4
