"""No pod is replaced over and over for the same advice."""

import copy
import json

import pytest

from tests.support.objects import advice, limit_range, requests, restarts_for
from tests.support.scenario import NS, SMALL, Scenario, reference

GATE = ["--feature-gates=CPUStartupBoost=true"]
BOOST = {"startupBoost": {"cpu": {"type": "Factor", "factor": 3}}}
KEY = "vpaCpuStartupBoost/app"
COPIED = {KEY: json.dumps({"requests": {"cpu": "50m"}}), "vpaObservedContainers": "app"}


async def evictions(world, passes, **replace):
    count = 0
    for _ in range(passes):
        count += len(await world.replace(await world.run(), **replace))
        for pod in world.resized:
            world.answer_resize(pod)
    return count


def cpu(world):
    return {requests(pod)["cpu"] for pod in world.pods.values()}


async def test_a_boost_that_the_updater_may_not_remove_is_no_cause_to_evict():
    world = Scenario(webhook=GATE)
    world.workload(replicas=2, vpa=BOOST)
    assert (await evictions(world, 30), world.reason()) == (2, "Boosted")
    assert "feature gate CPUStartupBoost" in world.condition()["message"]
    world.advise(advice(cpu="500m", memory="400Mi"))
    assert await evictions(world, 30) == 2
    assert {requests(pod)["memory"] for pod in world.pods.values()} == {"400Mi"}


@pytest.mark.parametrize("gates, vpa", [([], {}), ([], BOOST), (GATE, {}), (GATE, BOOST)])
async def test_a_template_that_was_copied_from_a_boosted_pod(gates, vpa):
    world = Scenario(shared=gates)
    world.workload(replicas=2, annotations=COPIED, vpa=vpa)
    assert (await evictions(world, 30), cpu(world), world.reason()) == (2, {"500m"}, "UpToDate")
    assert not any(KEY in pod["metadata"]["annotations"] for pod in world.pods.values())


async def test_such_a_template_costs_one_pod_where_the_webhook_skips_it():
    world = Scenario()
    world.workload(replicas=2, annotations=COPIED)
    assert (await evictions(world, 30, webhook=False), world.reason()) == (1, "NoEffect")


async def test_a_doubt_about_a_limit_is_not_inherited():
    world = Scenario()
    key = "snug.vpa/resources-before-unconfirmed-resize"
    world.workload(annotations={key: json.dumps({"app": {"limits": {"memory": "1Mi"}}})})
    assert key not in (await world.admitted())["metadata"]["annotations"]


async def undone(world, passes, each_pass=lambda number: None):
    """Something else resizes each pod back a pass after it is Ready. Gives when pods went."""
    at = []
    for number in range(passes):
        before = list(world.pods.values())
        each_pass(number)
        at += [number for _ in await world.replace(await world.run())]
        for pod in (each for each in before if each["metadata"]["name"] in world.pods):
            pod["spec"]["containers"] = [SMALL]
            world.put(pod)
    return at


async def test_whatever_the_cause_each_further_round_waits_twice_as_long():
    world = Scenario()
    world.workload(replicas=2)
    assert await undone(world, 400) == [0, 1, 2, 3, 123, 124, 364, 365]
    assert world.reason() == "EvictionLoop"
    assert "4 times" in world.condition()["message"]


DISTRACTIONS = {
    "advice that wavers": lambda world, n: world.advise(advice(cpu=f"{500 + n % 3 * 20}m")),
    "restarts": lambda world, _: world.restart(),
}


@pytest.mark.parametrize("distract", DISTRACTIONS.values(), ids=DISTRACTIONS)
async def test_a_loop_is_not_hidden_by(distract):
    world = Scenario()
    world.workload(replicas=2)
    assert len(await undone(world, 30, lambda number: distract(world, number))) == 4


async def test_new_advice_is_acted_on_at_once():
    world = Scenario()
    world.workload(replicas=2)
    await undone(world, 10)
    world.advise(advice(cpu="500m", memory="240Mi"))
    assert len(await world.run()) == 1


async def test_a_workload_that_follows_its_advice_is_never_held():
    world = Scenario()
    world.workload(replicas=2)
    for millis in (500, 800, 500, 800, 500):
        world.advise(advice(cpu=f"{millis}m", memory="200Mi"))
        assert (await evictions(world, 10), world.reason()) == (2, "UpToDate")


async def test_a_cap_that_is_raised_again_and_again_is_no_loop():
    world = Scenario()
    world.workload(replicas=2)
    for cap in ("200m", "300m", "400m", "500m"):
        world.put(limit_range(NS, {"type": "Container", "max": {"cpu": cap}}))
        assert (await evictions(world, 4), cpu(world)) == (2, {cap})


async def test_a_hold_on_memory_is_no_cause_to_replace_a_boosted_pod_that_has_no_node():
    world = Scenario(shared=GATE)
    world.workload(advised=[advice(cpu="100m", memory="2Gi")], vpa=BOOST)
    world.delete(*await world.run())
    denied = [{"type": "ReplicaFailure", "status": "True", "message": "no"}]
    world.put(world.owners["web"] | {"status": {"replicas": 3, "conditions": denied}})
    await world.run_times(3)
    world.add_pod(await world.admitted(), "unschedulable")
    world.put(world.owners["web"])
    assert (await evictions(world, 20, state="unschedulable"), world.reason()) == (0, "Refused")


async def test_unschedulable_pods_that_keep_coming_back_too_large_are_a_loop():
    world = Scenario("--disable-guards=canary")
    world.workload(replicas=2, advised=[advice(cpu="100m", memory="200Mi")])
    due, count = [next(iter(world.pods.values()))], 0
    for _ in range(30):
        for pod in await world.replace(due, "unschedulable"):
            pod["spec"]["containers"] = [SMALL | {"resources": {"requests": {"cpu": "64"}}}]
            pod["metadata"]["creationTimestamp"] = world.ago(-1)
            world.put(pod)
        count += len(due := await world.run())
    assert count == 2 * 2 + 1  # Two rounds, and one more to give a pod the held size.


async def test_resizes_that_restart_are_counted_across_restarts_of_the_updater():
    world, app, count = Scenario(), SMALL | {"resizePolicy": restarts_for("cpu")}, 0
    world.workload("web", app, replicas=2, mode="InPlaceOrRecreate")
    for _ in range(20):
        await world.run()
        count += len(world.resized)
        for pod in world.pods.values():
            if pod in world.resized:
                world.answer_resize(pod)
            else:
                pod["spec"]["containers"] = copy.deepcopy([app])
                world.put(pod)
        world.restart()
    assert (count, world.reason()) == (4, "EvictionLoop")


async def test_two_replica_sets_of_a_custom_kind_do_not_pass_for_a_changing_template():
    world = Scenario()
    owner = {"apiVersion": "example.com/v1", "kind": "Rollout", "metadata": {"name": "web"}}
    world.client.answers |= {
        ("GET", "/apis/example.com"): {"versions": [{"groupVersion": "example.com/v1"}]},
        ("GET", "/apis/example.com/v1"): {"resources": [{"name": "rollouts", "kind": "Rollout"}]},
        ("GET", "/scale"): {"metadata": {}, "spec": {"replicas": 4}, "status": {"replicas": 4}},
    }
    for name in "ab":
        world.workload(name, replicas=2, advised=None)
        world.owners[name]["metadata"]["ownerReferences"] = [reference(owner)]
        world.put(world.owners[name])
    world.autoscaler("web", reference(owner), [advice(cpu="500m", memory="200Mi")])

    def date_new_pods(_):
        for pod in world.pods.values():
            pod["metadata"].setdefault("creationTimestamp", world.ago(0))
            world.put(pod)

    assert len(await undone(world, 40, date_new_pods)) == 8
