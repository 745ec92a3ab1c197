"""What older API servers do not take. `tests/cluster/test_versions.py` asks the real ones."""

import pytest

from tests.support.objects import advice, requests, restarts_for
from tests.support.scenario import UNWATCHED, Scenario
from vpa.kube.client import ApiError
from vpa.sandbox.manifests import container

GATES = "--feature-gates=InPlace=true,CPUStartupBoost=true"
BOOST = {"startupBoost": {"cpu": {"type": "Factor", "factor": 2}}}
BURSTABLE = container(cpu="100m", memory="1Gi", memory_limit="2Gi")
GUARANTEED = container(cpu="100m", cpu_limit="100m", memory="1Gi", memory_limit="1Gi")
ADVISED = [advice(cpu="500m", memory="256Mi")]
V1_33 = {"minor": "33"}


def cluster_of(version, app, mode="InPlaceOrRecreate", advised=ADVISED, **workload):
    world = Scenario("--min-replicas=1", shared=[GATES, UNWATCHED])
    world.client.answers["GET", "/version"] = version
    if version is None:
        world.client.answers["GET", "/api/v1"] = {"resources": [{"name": "pods"}]}
    return world, *world.workload("web", app, replicas=1, mode=mode, advised=advised, **workload)


async def resized(world, pod, *answer):
    assert (await world.run(), world.resized) == ([], [pod])
    world.answer_resize(pod, *answer)
    return requests(pod)["cpu"], requests(pod)["memory"], requests(pod, side="limits")["memory"]


@pytest.mark.parametrize(
    ("version", "limit"),
    [
        (V1_33, "2Gi"),
        ({"minor": "33+"}, "2Gi"),
        ({"minor": "34", "emulationMinor": "33"}, "2Gi"),
        ({"minor": "34+"}, "512Mi"),
        ({"minor": "35"}, "512Mi"),
    ],
)
async def test_1_33_gets_all_but_the_lower_memory_limit(version, limit):
    world, pod = cluster_of(version, BURSTABLE)
    assert await resized(world, pod) == ("500m", "256Mi", limit)
    assert (await world.run_times(3), world.resized) == ([], [])
    assert world.reason() == ("ResizeUnsupported" if limit == "2Gi" else "UpToDate")
    assert requests(await world.admitted(), side="limits")["memory"] == "512Mi"


async def test_a_container_that_restarts_for_it_gets_that_too():
    world, pod = cluster_of(V1_33, BURSTABLE | {"resizePolicy": restarts_for("memory")})
    assert await resized(world, pod) == ("500m", "256Mi", "512Mi")


@pytest.mark.parametrize(("mode", "evicted"), [("InPlace", 0), ("InPlaceOrRecreate", 1)])
async def test_a_guaranteed_pod_gets_its_cpu_and_less_memory_only_as_a_new_pod(mode, evicted):
    world, pod = cluster_of(V1_33, GUARANTEED, mode)
    assert await resized(world, pod) == ("500m", "1Gi", "1Gi")
    assert len(await world.run()) == evicted
    assert evicted or "Kubernetes 1.33 lowers it only" in world.condition()["message"]


async def test_a_boost_is_taken_back_on_1_33():
    world, old = cluster_of(V1_33, BURSTABLE, advised=[advice(cpu="500m", memory="1Gi")], vpa=BOOST)
    (pod,) = await world.replace([old])
    assert requests(pod)["cpu"] == "1"
    world.advise(*ADVISED)
    assert await resized(world, pod) == ("500m", "256Mi", "2Gi")


async def test_an_increase_that_has_no_room_is_withdrawn_without_its_limit():
    world, pod = cluster_of(V1_33, BURSTABLE, "InPlace", [advice(cpu="100m", memory="3Gi")])
    answer = "PodResizePending", "Deferred", "Node didn't have enough resource: memory"
    assert await resized(world, pod, *answer) == ("100m", "3Gi", "6Gi")
    world.advise(advice(cpu="100m", memory="1Gi"))
    assert await resized(world, pod) == ("100m", "1Gi", "6Gi")


async def test_before_1_33_there_is_no_boost_and_the_vpa_says_so():
    world, _ = cluster_of(None, BURSTABLE, vpa=BOOST)
    await world.reviewer.resize_discovery.refresh()
    (pod,) = await world.replace(await world.run())
    assert requests(pod)["cpu"] == "500m"
    assert (await world.run_times(2), world.reason()) == ([], "UpToDate")
    assert "new pods get no startup boost" in world.condition()["message"]


async def test_a_pod_that_was_boosted_there_is_replaced():
    world, old = cluster_of(None, BURSTABLE, vpa=BOOST)
    (boosted,) = await world.replace([old])
    assert requests(boosted)["cpu"] == "1"
    await world.reviewer.resize_discovery.refresh()
    (pod,) = await world.replace(await world.run())
    assert requests(pod)["cpu"] == "500m"


async def test_an_upgrade_is_noticed_and_a_failure_to_ask_changes_nothing():
    world, pod = cluster_of(V1_33, BURSTABLE)
    await resized(world, pod)
    world.client.answers["GET", "/version"] = ApiError(503, "away")
    await world.run_times(40)
    assert world.reason() == "ResizeUnsupported"
    world.client.answers["GET", "/version"] = {"minor": "34"}
    world.advise(advice(cpu="500m", memory="128Mi"))
    assert await resized(world, pod) == ("500m", "128Mi", "256Mi")
