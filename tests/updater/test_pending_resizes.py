"""Resizes that a node puts off, or refuses in part."""

import pytest

from tests.support.objects import advice, limit_range, quota, requests
from tests.support.scenario import NS, UNWATCHED, Scenario
from vpa.sandbox.manifests import container

GATE = "--feature-gates=InPlace=true"
PENDING, RUNNING = "PodResizePending", "PodResizeInProgress"
IN_USE = RUNNING, "Error", "cannot decrease memory limits: below current usage (259629056)"
APP = container(cpu="100m", memory="200Mi", memory_limit="400Mi")
LESS_MEMORY = advice(cpu="300m", memory="50Mi")


def size(pod):
    return requests(pod)["cpu"], requests(pod)["memory"], requests(pod, side="limits")["memory"]


async def refused(world, app=APP, replicas=4, **workload):
    """Gives the pods, of which the first has been refused a lower limit."""
    workload = {"mode": "InPlaceOrRecreate", "advised": [LESS_MEMORY]} | workload
    pods = world.workload("web", app, replicas=replicas, **workload)
    await world.run()
    assert world.resized == pods[:1]
    world.answer_resize(pods[0], *IN_USE)
    return pods


async def settle(world, passes=4):
    """With nodes that do as they are asked. Gives the evictions."""
    evicted = []
    for _ in range(passes):
        evicted += await world.run()
        for pod in world.resized:
            world.answer_resize(pod)
    return evicted


GUARANTEED = container(cpu="100m", cpu_limit="100m", memory="400Mi", memory_limit="400Mi")
RATIO = limit_range(NS, {"type": "Container", "maxLimitRequestRatio": {"memory": "2"}})
KEPT = {
    "the request falls": (APP, [], ("300m", "50Mi", "400Mi")),
    "unless the pod is Guaranteed": (GUARANTEED, [], ("300m", "400Mi", "400Mi")),
    "or a ratio ties it": (APP, [RATIO], ("300m", "200Mi", "400Mi")),
}


@pytest.mark.parametrize(("app", "things", "after"), KEPT.values(), ids=KEPT)
async def test_the_rest_goes_to_all_replicas_and_the_limit_to_none(app, things, after):
    world = Scenario()
    world.put(*things)
    pods = await refused(world, app)
    assert await settle(world, 10) == []
    assert [size(pod) for pod in pods] == [after] * 4
    assert world.reason() == "MemoryInUse"
    assert "(259629056)" in world.condition()["message"]


async def test_once_a_node_has_taken_a_lower_limit_the_others_follow_at_the_usual_pace():
    world = Scenario(UNWATCHED)
    pods = world.workload("web", APP, mode="InPlaceOrRecreate", advised=[LESS_MEMORY])
    await settle(world, 1)
    await world.run()
    assert world.resized == pods[1:3]


async def test_a_refused_limit_is_tried_again_much_later_and_from_the_original_ratio():
    world = Scenario()
    (pod,) = await refused(world, replicas=1)
    await settle(world, 119)
    world.advise(advice(cpu="900m", memory="50Mi"))
    await settle(world, 1)
    assert size(pod) == ("900m", "50Mi", "400Mi")
    world.advise(advice(cpu="300m", memory="50Mi"))
    await settle(world, 8)
    assert (size(pod), world.reason()) == (("300m", "50Mi", "100Mi"), "UpToDate")


def pause(world):
    world.vpas["web"]["metadata"]["annotations"] = {"snug.vpa/paused": "true"}


def lose_usage(world):
    world.vpas["web"]["status"]["conditions"].append({"type": "UsageAvailable", "status": "False"})


def lose_the_webhook(world):
    world.lease_age = 3600


def close_the_window(world):
    world.vpas["web"]["metadata"]["annotations"] = {"snug.vpa/disruption-budgets": '[{"pods": 0}]'}


@pytest.mark.parametrize("trouble", [pause, lose_usage, lose_the_webhook, close_the_window])
async def test_nothing_keeps_a_refused_limit_in_the_spec(trouble):
    world = Scenario()
    (pod,) = await refused(world, replicas=1)
    trouble(world)
    world.put(world.vpas["web"])
    await settle(world, 1)
    assert size(pod)[2] == "400Mi"


async def test_someone_elses_refused_limit_is_left_to_them_where_we_do_not_resize():
    world = Scenario()
    pods = world.workload("web", APP, advised=[advice(cpu="100m", memory="200Mi")])
    world.answer_resize(pods[0], *IN_USE)
    pods[0]["spec"]["containers"][0]["resources"]["limits"]["memory"] = "250Mi"
    world.put(pods[0])
    assert await world.run() == world.resized == []
    assert world.reason() == "MemoryInUse"
    assert world.condition()["message"].startswith("3 of 4")
    world.advise(advice(cpu="2", memory="200Mi"))
    assert await world.run() == pods[:1]


@pytest.mark.parametrize("reason", ["Deferred", "Infeasible"])
async def test_an_increase_without_room_holds_up_no_other(reason):
    world = Scenario(GATE)
    (pod,) = world.workload(
        "web", APP, replicas=1, mode="InPlace", advised=[advice(cpu="300m", memory="9Gi")]
    )
    no_memory = PENDING, reason, "Node didn't have enough: memory, requested: 9663676416"
    await world.run()
    world.answer_resize(pod, *no_memory)
    await settle(world, 1)
    assert size(pod) == ("300m", "200Mi", "400Mi")
    await world.run()
    world.answer_resize(pod, *no_memory)
    assert size(pod) == ("300m", "9Gi", "18Gi")
    assert await world.run() == world.resized == []
    assert "requested: 9663676416" in world.condition()["message"]


async def test_two_infeasible_increases_end_in_an_eviction_and_not_in_turns():
    world = Scenario("--min-replicas=1")
    (pod,) = world.workload(
        "web", APP, replicas=1, mode="InPlaceOrRecreate", advised=[advice(cpu="9", memory="9Gi")]
    )
    for resource in ("memory", "cpu"):
        assert await world.run() == []
        world.answer_resize(pod, PENDING, "Infeasible", f"not enough capacity: {resource}, ...")
    assert await world.run() == [pod]


@pytest.mark.parametrize(("cpu", "asked"), [("200m", "200m"), ("2", "2"), ("105m", "100m")])
async def test_a_deferred_resize_is_revised_or_withdrawn(cpu, asked):
    world = Scenario()
    (pod,) = world.workload(replicas=1, mode="InPlaceOrRecreate")
    await world.run()
    world.answer_resize(pod, PENDING, "Deferred")
    world.advise(advice(cpu=cpu, memory="200Mi"))
    await settle(world, 1)
    assert (requests(pod)["cpu"], world.reason()) == (asked, "InProgress")
    await world.run()
    assert (world.resized, world.reason()) == ([], "UpToDate")
    assert ("Resized" in dict(world.events())) == (asked != "100m")


async def test_advice_that_keeps_moving_does_not_prolong_the_wait_for_room():
    world = Scenario("--min-replicas=1")
    (pod,) = world.workload(replicas=1, mode="InPlaceOrRecreate")
    for millis in range(500, 506):
        world.advise(advice(cpu=f"{millis}m", memory="200Mi"))
        await world.run()
        world.answer_resize(pod, PENDING, "Deferred")
    world.advise(advice(cpu="506m", memory="200Mi"))
    assert await world.run() == [pod]


@pytest.mark.parametrize(("reason", "within"), [("Deferred", 9), ("Infeasible", 4)])
@pytest.mark.parametrize("evictable", [True, False])
async def test_nor_does_another_resource_that_keeps_moving(reason, within, evictable):
    world = Scenario(f"--min-replicas={1 if evictable else 2}")
    (pod,) = world.workload("web", APP, replicas=1, mode="InPlaceOrRecreate")
    evicted = []
    for number in range(within if evictable else 20):
        world.advise(advice(cpu=f"{300 + 100 * number}m", memory="9Gi"))
        if evicted := await world.run():
            break
        (sent,) = world.client.sent("PATCH", "/resize")
        no_room = PENDING, reason, "not enough: memory"
        world.answer_resize(pod, *(no_room if "9Gi" in str(sent.body) else ()))
    assert evicted == [pod] * evictable


async def test_the_rest_is_that_of_the_present_advice():
    world = Scenario()
    app = container(cpu="2", cpu_limit="2", memory="400Mi", memory_limit="800Mi")
    (pod,) = world.workload(
        "web", app, replicas=1, mode="InPlaceOrRecreate", advised=[advice(cpu="100m", memory="4Gi")]
    )
    await world.run()
    world.answer_resize(pod, PENDING, "Deferred", "not enough: memory")
    world.advise(advice(cpu="2", memory="400Mi"))
    await settle(world, 1)
    assert size(pod) == ("2", "400Mi", "800Mi")


async def test_a_pause_releases_no_part_of_a_deferred_resize():
    world = Scenario()
    (pod,) = world.workload("web", APP, replicas=1, mode="InPlaceOrRecreate", advised=[LESS_MEMORY])
    await world.run()
    world.answer_resize(pod, PENDING, "Deferred", "not enough: cpu")
    pause(world)
    world.put(world.vpas["web"])
    assert await world.run() == world.resized == []


async def test_a_pending_resize_of_a_container_that_is_off_is_not_ours():
    world = Scenario()
    off = {"container_policies": [{"containerName": "db", "mode": "Off"}]}
    (pod,) = world.workload(
        "web",
        APP,
        container("db", memory="1Gi"),
        replicas=1,
        mode="InPlaceOrRecreate",
        advised=[advice(cpu="105m", memory="200Mi")],
        vpa=off,
    )
    world.answer_resize(pod, PENDING, "Deferred", "not enough: memory")
    requests(pod, "db")["memory"] = "4Gi"
    world.put(pod)
    assert await world.run() == world.resized == []
    assert world.reason() == "ResizePending"


async def test_a_limit_that_the_node_reports_in_whole_bytes_is_not_pending():
    world = Scenario()
    app = container(cpu="100m", memory="200Mi", memory_limit="1288490188800m")
    (pod,) = world.workload(
        "web", app, replicas=1, mode="InPlaceOrRecreate", advised=[advice(cpu="105m")]
    )
    reported = container(cpu="100m", memory="200Mi", memory_limit="1288490189")
    pod["status"]["containerStatuses"] = [{"name": "app", "resources": reported["resources"]}]
    world.put(pod)
    assert await world.run() == world.resized == []
    assert world.reason() == "UpToDate"


async def test_an_answer_to_an_earlier_size_is_no_cause_to_evict():
    world = Scenario("--min-replicas=1")
    (pod,) = world.workload(replicas=1, mode="InPlaceOrRecreate")
    await world.run()
    world.answer_resize(pod, PENDING, "Infeasible")
    pod["metadata"]["generation"], pod["status"]["observedGeneration"] = 3, 2
    world.put(pod)
    assert await world.run() == []
    pod["status"]["observedGeneration"] = 3
    world.put(pod)
    assert await world.run() == [pod]


async def test_a_quota_that_counts_the_pending_size_does_not_make_it_move():
    world = Scenario()
    world.put(quota(NS, {"requests.cpu": "1100m"}, used={"requests.cpu": "100m"}))
    (pod,) = world.workload(replicas=1, mode="InPlaceOrRecreate")
    await world.run()
    world.answer_resize(pod, PENDING, "Deferred")
    assert requests(pod)["cpu"] == "500m"
    world.put(quota(NS, {"requests.cpu": "1100m"}, used={"requests.cpu": "800m"}))
    assert await world.run() == world.resized == []


async def test_a_pod_that_is_down_does_not_wait_for_room_on_its_node():
    world = Scenario()
    (pod,) = world.workload(
        "web", APP, replicas=1, mode="InPlaceOrRecreate", advised=[advice(memory="1Gi")]
    )
    await world.run()
    world.answer_resize(pod, PENDING, "Deferred", state="starting")
    killed = {"terminated": {"reason": "OOMKilled", "finishedAt": world.ago(5)}}
    pod["status"]["containerStatuses"][0]["state"] = killed
    world.put(pod)
    assert await world.run() == [pod]
