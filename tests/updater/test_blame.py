"""A back-off is for a fault that is real, and lasts no longer than its cause."""

import copy

import pytest

from tests.support.objects import advice, node, requests
from tests.support.scenario import NS, PATIENCE_PASSES, Scenario
from vpa.sandbox.manifests import container

APP = container(cpu="100m", memory="200Mi", memory_limit="200Mi")


def memory(size):
    return advice(cpu="100m", memory=size)


def held(world):
    return world.condition(type_="SizeHeld")


def report(world, *, failure="", **status):
    """What the controller says of itself."""
    said = [{"type": "ReplicaFailure", "status": "True", "message": failure}] if failure else []
    world.put(world.owners["web"] | {"status": status | {"conditions": said}})


async def settle(world, passes=10):
    for _ in range(passes):
        await world.replace(await world.run())
    return {requests(pod)["memory"] for pod in world.pods.values()}


# The advice when the replacement is admitted, and when the updater sees it.
MOVES = [("450Mi", "450Mi"), ("300Mi", "450Mi"), ("450Mi", "700Mi"), ("350Mi", "700Mi")]
MOVES += [("150Mi", "150Mi"), ("200Mi", "200Mi")]


@pytest.mark.parametrize("admitted, seen", MOVES)
async def test_advice_that_moves_after_an_eviction_is_no_fault_of_the_pod(admitted, seen):
    world = Scenario()
    world.workload("web", APP, advised=[memory("300Mi")])
    evicted = await world.run()
    world.advise(memory(admitted))
    await world.replace(evicted)
    world.advise(memory(seen))
    assert (await settle(world), world.reason()) == ({seen}, "UpToDate")


async def test_a_rescue_goes_on_while_kills_raise_the_advice():
    world = Scenario()
    for pod in world.workload("web", APP, advised=[memory("300Mi")]):
        world.kill(pod, running=False)
    evicted = await world.run()
    world.advise(memory("450Mi"))
    await world.replace(evicted)
    assert len(await world.run()) == 3


@pytest.mark.parametrize("overruled", [True, False])
async def test_a_pod_that_comes_back_as_it_was_is_at_fault_although_the_advice_moved(overruled):
    world = Scenario()
    world.workload("web", APP, advised=[memory("300Mi")])
    evicted = await world.run()
    world.advise(memory("450Mi"))
    (pod,) = await world.replace(evicted, webhook=overruled)
    pod["spec"]["containers"] = [APP]
    world.put(pod)
    assert (await world.run_times(5), world.reason()) == ([], "NoEffect")


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
async def test_a_controller_that_is_away_is_not_blamed_on_the_size(kind):
    world = Scenario()
    world.workload("web", APP, advised=[memory("300Mi")], kind=kind)
    world.delete(*await world.run())
    assert await world.run_times(2 * PATIENCE_PASSES) == []
    assert held(world) is None
    world.add_pod(await world.admitted())
    assert (await settle(world), world.reason()) == ({"300Mi"}, "UpToDate")


async def refused(*containers, kind="StatefulSet", advised="300Mi", **scenario):
    """The controller runs, and has not created the replacement."""
    world = Scenario(**scenario)
    world.workload("web", *containers or [APP], advised=[memory(advised)], kind=kind)
    world.delete(*await world.run())
    report(world, replicas=3, failure="no" if kind == "ReplicaSet" else "")
    await world.run_times(PATIENCE_PASSES)
    assert world.reason() == "Refused"
    return world


async def bring_back(world):
    world.add_pod(await world.admitted())
    report(world, replicas=4)


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
async def test_a_hold_that_brings_the_pod_back_stays(kind):
    world = await refused(kind=kind)
    await bring_back(world)
    assert (await settle(world, 60), world.reason()) == ({"200Mi"}, "Refused")


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
async def test_a_hold_that_did_not_help_ends_when_the_pods_are_back(kind):
    world = await refused(kind=kind)
    await world.run_times(25)
    assert held(world)
    await bring_back(world)
    assert (await settle(world), world.reason()) == ({"300Mi"}, "UpToDate")


async def test_a_refusal_of_a_smaller_pod_ends_when_the_pods_are_back():
    world = await refused(kind="ReplicaSet", advised="100Mi")
    await bring_back(world)
    assert (await settle(world), world.reason()) == ({"100Mi"}, "UpToDate")


async def test_a_new_template_gets_none_of_the_old_one_s_hold_even_before_the_next_pass():
    world = await refused(container(cpu="100m", memory="256Mi"), advised="2Gi")
    assert requests(await world.admitted())["memory"] == "256Mi"
    world.owners["web"]["spec"]["template"]["spec"]["containers"] = [container(memory="1Gi")]
    world.put(world.owners["web"])
    assert requests(await world.admitted())["memory"] == "2Gi"
    await world.run()
    assert (held(world), requests(await world.admitted())["memory"]) == (None, "2Gi")


def roll_out(world, new):
    """A Deployment's new template, and its new ReplicaSet. The old one still reports a failure."""
    top, old = world.stored["Deployment", NS, "web"], world.owners["web"]
    spec = copy.deepcopy(old["spec"])
    spec["template"]["spec"]["containers"] = [new]
    metadata = old["metadata"] | {"name": "web-new"}
    world.owners["new"] = old | {"metadata": metadata, "spec": spec, "status": {}}
    world.put(top | {"spec": top["spec"] | {"template": spec["template"]}}, world.owners["new"])


async def test_the_old_replica_set_s_failure_does_not_hold_a_new_template():
    world = await refused(kind="ReplicaSet", advised="2Gi")
    roll_out(world, container(cpu="100m", memory="1Gi"))
    for _ in range(3):
        await world.run()
        assert (held(world), requests(await world.admitted("new"))["memory"]) == (None, "2Gi")
        world.restart()


async def test_a_new_template_is_never_held_below_what_it_asks_for():
    world = Scenario("--disable-guards=room")
    world.workload("web", APP, advised=[memory("2Gi")])
    await world.replace(await world.run(), "unschedulable")
    await world.run_times(PATIENCE_PASSES - 1)
    roll_out(world, container(cpu="100m", memory="1Gi"))
    await world.run()
    assert held(world) is None
    await world.run_times(PATIENCE_PASSES)
    assert requests(await world.admitted("new"))["memory"] == "1Gi"


async def test_a_new_replica_set_that_is_refused_gets_a_hold_although_it_has_no_pod():
    world = await refused(kind="ReplicaSet", advised="2Gi")
    await bring_back(world)
    await world.run()
    roll_out(world, APP | {"image": "next"})
    for pod in list(world.pods.values()):
        world.delete(pod)
    await world.run_times(2)
    assert held(world) is None
    said = [{"type": "ReplicaFailure", "status": "True", "message": "no"}]
    world.put(world.owners["new"] | {"status": {"conditions": said}})
    await world.run()
    assert requests(await world.admitted("new"))["memory"] == "200Mi"


@pytest.mark.parametrize("judged", [False, True], ids=["awaited", "refused"])
async def test_a_new_template_does_not_make_a_missing_pod_forgotten(judged):
    world = Scenario()
    world.workload("web", APP, advised=[memory("2Gi")], kind="StatefulSet")
    world.delete(*await world.run())
    report(world, replicas=3)
    await world.run_times(PATIENCE_PASSES if judged else 2)
    world.owners["web"]["spec"]["template"]["spec"]["containers"] = [container(memory="1Gi")]
    report(world, replicas=3)
    assert (await world.run(), held(world)) == ([], None)
    assert await world.run_times(PATIENCE_PASSES) == []
    assert requests(await world.admitted())["memory"] == "1Gi"


async def test_a_hold_that_cured_while_the_updater_was_away_stays():
    world = await refused(kind="ReplicaSet")
    pod = await world.admitted()
    pod["metadata"]["creationTimestamp"] = world.ago(0)
    world.add_pod(pod)
    report(world, replicas=4)
    world.clock.at += 3600
    world.restart()
    assert (await world.run_times(3), world.reason()) == ([], "Refused")


async def test_a_webhook_that_does_not_answer_has_not_judged_the_size():
    world = Scenario()
    world.workload("web", APP, advised=[memory("300Mi")])
    world.delete(*await world.run())
    report(world, replicas=3, failure='Internal error occurred: failed calling webhook "policy"')
    await world.run_times(5)
    assert (held(world), world.reason()) == (None, "Refused")
    await bring_back(world)
    assert (await settle(world), world.reason()) == ({"300Mi"}, "UpToDate")


async def test_a_new_image_ends_a_back_off():
    world = Scenario()
    world.workload(kind="StatefulSet")
    await world.replace(await world.run(), webhook=False)
    assert await world.run_times(3) == []
    template = world.owners["web"]["spec"]["template"]["spec"]
    template["containers"] = [template["containers"][0] | {"image": "next"}]
    world.put(world.owners["web"])
    assert len(await world.run()) == 1


async def unschedulable(*nodes, advised=None):
    world = Scenario("--disable-guards=room", shared=["--largest-node=cpu=64,memory=64Gi"])
    world.put(*nodes)
    world.workload(advised=[advised or advice(cpu="3", memory="200Mi")])
    (stuck,) = await world.replace(await world.run(), "unschedulable")
    await world.run_times(PATIENCE_PASSES)
    assert held(world)
    return world, stuck


async def test_a_hold_ends_if_the_stuck_pod_finds_a_node_after_all():
    world, stuck = await unschedulable()
    world.set_state(stuck, "ready")
    await world.run()
    assert held(world) is None


async def test_a_hold_for_lack_of_room_ends_once_there_is_room():
    world, _ = await unschedulable(node("node-1", cpu="2"))
    await settle(world, 20)
    assert held(world)
    world.put(node("large", cpu="16"))
    await settle(world)
    assert {requests(pod)["cpu"] for pod in world.pods.values()} == {"3"}


async def test_room_does_not_end_a_hold_that_had_another_cause():
    world, _ = await unschedulable(node("node-1", cpu="16"))
    world.put(node("large", cpu="16"))
    await settle(world, 20)
    assert held(world)


async def test_the_pass_that_ends_a_back_off_does_not_evict_into_the_hold():
    world, _ = await unschedulable()
    await settle(world, 3)
    world.advise(advice(cpu="3", memory="100Mi"))  # Memory is not held, so every pod is due.
    world.vpas["web"]["metadata"]["generation"] = 2
    world.put(world.vpas["web"])
    assert (await world.run(), held(world)) == ([], None)
    (new,) = await world.replace(await world.run())
    assert requests(new) == {"cpu": "3", "memory": "100Mi"}
