"""Ordinary events in the middle of an update, none of which may do harm or get it stuck."""

import pytest

from tests.support.objects import advice, hpa, node, requests, restarts_for
from tests.support.scenario import NS, PATIENCE_PASSES, UNWATCHED, Scenario
from vpa.kube.client import ApiError
from vpa.sandbox.manifests import container

BOOSTING = ["--feature-gates=CPUStartupBoost=true"]
BOOST = {"startupBoost": {"cpu": {"type": "Factor", "factor": 3}}}


def ready(world):
    return [
        pod
        for pod in world.pods.values()
        if any(each["type"] == "Ready" for each in pod["status"]["conditions"])
    ]


async def sized(world, *containers, **workload):
    """A workload whose pods have all been through the webhook."""
    return await world.replace(world.workload("web", *containers, **workload))


async def test_slow_starters_of_a_daemon_set_keep_half_their_pods_ready():
    world = Scenario()
    world.workload("web", replicas=8, kind="DaemonSet")
    seen = []
    for number in range(8):
        count = len(ready(world))
        seen.append(count)
        status = {"numberReady": count, "desiredNumberScheduled": 8, "currentNumberScheduled": 8}
        world.put(world.owners["web"] | {"status": status})
        if number == 1:  # The canary has come up. The others take longer than this test.
            world.set_state(list(world.pods.values())[-1], "ready")
            world.put(world.owners["web"] | {"status": status | {"numberReady": 8}})
        await world.replace(await world.run(), "starting")
    assert min(seen) >= 4, seen


async def test_a_failed_size_is_held_when_the_template_is_larger_still():
    world = Scenario()
    await sized(world, container(cpu="2", memory="200Mi"))
    world.advise(advice(cpu="1500m", memory="200Mi"))
    (stuck,) = await world.replace(await world.run(), "unschedulable")
    evicted = await world.run_times(PATIENCE_PASSES + 1)
    assert "app.cpu=500m" in world.condition(type_="SizeHeld")["message"]
    assert (requests(await world.admitted())["cpu"], evicted) == ("500m", [stuck])


async def test_the_last_good_size_is_not_lost_when_the_advice_dips():
    world = Scenario()
    world.workload(advised=[advice(cpu="3", memory="200Mi")])
    await world.replace(await world.run(), "unschedulable")
    await world.run_times(2)
    world.advise(advice(cpu="2900m", memory="200Mi"))
    for _ in range(300):
        await world.replace(await world.run(), "unschedulable")
        if world.condition(type_="SizeHeld"):
            break
    assert world.condition(type_="SizeHeld"), world.condition()["message"]


async def test_a_wait_for_a_node_does_not_send_a_lone_pod_back_to_its_template():
    world = Scenario()
    template = container(cpu="100m", memory="200Mi", memory_limit="200Mi")
    pods = await sized(world, template, replicas=1, advised=[advice(cpu="100m", memory="4Gi")])
    await world.run_times(3)
    await world.replace(pods, "unschedulable")  # A drain. The same size has run well until now.
    await world.replace(await world.run_times(PATIENCE_PASSES + 2))
    (pod,) = world.pods.values()
    assert requests(pod, side="limits")["memory"] == "4Gi"


async def test_a_controller_that_cannot_create_pods_loses_no_more():
    world = Scenario()
    world.delete(world.workload(replicas=6)[0])
    failure = {"type": "ReplicaFailure", "status": "True", "message": "serviceaccount not found"}
    world.put(world.owners["web"] | {"status": {"replicas": 5, "conditions": [failure]}})
    for _ in range(400):
        for pod in await world.run():
            world.delete(pod)
    assert len(world.pods) == 5


async def test_a_stateful_set_that_starts_its_pods_in_order_has_refused_nothing():
    world = Scenario()
    world.workload(kind="StatefulSet")
    await world.replace(await world.run())
    first, second = await world.run()
    await world.replace([first], "starting")
    world.delete(second)  # OrderedReady: it is created once the first is Ready.
    await world.run_times(PATIENCE_PASSES + 2)
    assert world.condition(type_="SizeHeld") is None, world.condition()["message"]


async def test_a_lone_pod_whose_replacement_just_fits_is_evicted():
    world = Scenario("--min-replicas=1")
    world.put(node("node-1", cpu="1"))
    world.workload(replicas=1, advised=[advice(cpu="800m", memory="200Mi")])
    assert len(await world.run()) == 1, world.condition()["message"]


@pytest.mark.parametrize("guard", ["hpa", "direction"])
async def test_an_eviction_for_memory_does_not_take_away_cpu_that_is_to_stay(guard):
    world = Scenario()
    settings = {"direction": "up"} if guard == "direction" else None
    await sized(world, advised=[advice(cpu="2", memory="200Mi")], settings=settings)
    if guard == "hpa":
        world.put(hpa(NS, "web"))
    world.advise(advice(cpu="2" if guard == "hpa" else "300m", memory="400Mi"))
    await world.replace(await world.run())
    assert {requests(pod)["cpu"] for pod in world.pods.values()} == {"2"}


async def test_a_pod_that_its_boost_makes_unschedulable_is_replaced():
    world = Scenario(shared=BOOSTING)
    world.workload(vpa=BOOST)
    (stuck,) = await world.replace(await world.run(), "unschedulable")
    evicted = await world.run_times(PATIENCE_PASSES + 5)
    assert requests(await world.admitted())["cpu"] == "100m"
    assert evicted == [stuck]


async def test_a_pod_that_we_made_unschedulable_is_replaced_while_usage_fails():
    world = Scenario()
    world.workload()
    (stuck,) = await world.replace(await world.run(), "unschedulable")
    await world.run()
    failing = {"type": "UsageAvailable", "status": "False"}
    world.vpas["web"]["status"]["conditions"].append(failing)
    world.put(world.vpas["web"])
    assert await world.run_times(PATIENCE_PASSES + 5) == [stuck]


async def test_a_back_off_for_cpu_does_not_stop_an_oom_rescue():
    world = Scenario()
    app = container(cpu="100m", memory="200Mi", memory_limit="200Mi")
    world.workload("web", app)
    await world.replace(await world.run(), "unschedulable")
    await world.replace(await world.run_times(PATIENCE_PASSES + 1))
    await world.run()
    world.advise(advice(cpu="500m", memory="300Mi"))
    for pod in world.pods.values():
        world.kill(pod, running=False)
    assert await world.run_times(100), world.condition()["message"]


async def test_a_restart_that_breaks_the_first_pod_is_not_tried_on_the_others():
    world = Scenario(UNWATCHED)
    app = container(cpu="100m", memory="1Gi", resizePolicy=restarts_for("memory"))
    world.workload("web", app, replicas=10, mode="InPlaceOrRecreate")
    for _ in range(200):
        await world.run()
        for pod in world.resized:
            world.answer_resize(pod, state="starting")
    assert len(ready(world)) == 9


async def test_a_restart_of_the_updater_remembers_a_canary_that_is_not_ready():
    old = Scenario()
    old.workload(replicas=10)
    await old.replace(await old.run(), "starting")
    assert await old.run_times(40) == []
    world = Scenario()
    for pod in world.workload(replicas=10):
        world.delete(pod)
    world.vpas, world.pods = old.vpas, old.pods
    world.put(*old.vpas.values(), *old.pods.values())
    assert await world.run() == []


async def test_a_held_pod_does_not_switch_the_canary_off_for_later_advice():
    world = Scenario()
    kept = world.workload(replicas=10)[0]
    kept["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
    world.put(kept)
    for _ in range(20):
        await world.replace(await world.run())
    world.advise(advice(cpu="25m", memory="50Mi"))
    assert len(await world.run()) == 1


async def test_a_replacement_that_never_was_ready_proves_no_decrease():
    world = Scenario()
    pods = world.workload(replicas=10, advised=[advice(cpu="25m", memory="50Mi")])
    world.set_state(pods[0], "starting")
    await world.replace(await world.run(), "starting")
    assert len(await world.run()) <= 1


async def test_a_resize_that_changes_nothing_is_not_sent():
    world = Scenario()
    app = container(cpu="100m", memory="1Gi", memory_limit="1Gi")
    world.workload(
        "web",
        app,
        replicas=1,
        mode="InPlaceOrRecreate",
        advised=[advice(cpu="100m", memory="800Mi")],
        settings={"memory-limit-ceiling": "512Mi"},
    )
    sent = 0
    for _ in range(20):
        await world.run()
        sent += len(world.resized)
        for pod in world.resized:
            world.answer_resize(pod)
    assert sent <= 1


@pytest.mark.parametrize("what", ["resize", "boost removal"])
async def test_a_refused_resize_is_tried_again_some_day(what):
    world = Scenario(shared=["--feature-gates=CPUStartupBoost=true,InPlace=true"])
    if what == "resize":
        world.workload(replicas=1, mode="InPlace")
    else:
        await sized(world, replicas=1, vpa=BOOST)
    world.client.answers["PATCH", "/resize"] = ApiError(403, "cannot patch pods/resize")
    await world.run()
    del world.client.answers["PATCH", "/resize"]
    sent = []
    for _ in range(1500):
        await world.run()
        sent += world.resized
    assert sent


async def test_a_paused_vpa_strands_no_boost():
    world = Scenario(shared=BOOSTING)
    (pod,) = await sized(world, replicas=1, vpa=BOOST, settings={"paused": "true"})
    await world.run()
    assert world.resized or requests(pod)["cpu"] == "500m"


async def test_a_dry_run_changes_no_pods_size():
    world = Scenario("--dry-run")
    await world.replace(world.workload()[:1], "unschedulable")
    await world.run_times(PATIENCE_PASSES + 2)
    assert requests(await world.admitted())["cpu"] == "500m"


async def test_advice_that_moves_after_a_boosted_pod_is_admitted_is_no_failure():
    world = Scenario(shared=BOOSTING)
    world.workload(vpa=BOOST)
    await world.replace(await world.run(), "starting")
    world.advise(advice(cpu="500m", memory="300Mi"))
    await world.run()
    assert world.reason() != "NoEffect", world.condition()["message"]


async def test_a_jobs_pod_that_recovered_long_ago_is_left_to_finish():
    world = Scenario()
    app = container(cpu="100m", memory="1000Mi", memory_limit="1000Mi")
    pods = world.workload(
        "web", app, kind="Job", replicas=2, advised=[advice(cpu="100m", memory="1001Mi")]
    )
    world.kill(pods[0], ago=20 * 3600)
    assert await world.run() == []


async def test_a_pod_that_dies_and_is_refused_at_its_new_size_gets_the_old_one():
    world = Scenario()
    pods = await sized(world, container(cpu="2", memory="200Mi"), mode="Initial")
    await world.run()
    world.advise(advice(cpu="2", memory="200Mi"))
    world.delete(pods[0])
    failure = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    world.put(world.owners["web"] | {"status": {"conditions": [failure]}})
    await world.run()
    assert requests(await world.admitted())["cpu"] == "500m"


async def test_a_webhook_that_dies_on_each_pod_is_forgiven_once():
    world, evicted = Scenario(), []
    world.workload()
    for number in range(20):
        evicted += (pods := await world.run())
        await world.replace(pods, webhook=False)
        world.webhook_start = f"start {number}"
    assert (len(evicted), world.reason()) == (2, "NoEffect")
