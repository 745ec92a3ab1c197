"""An HPA's utilisation target keeps a request as it is, but no more than it has to."""

import pytest

from tests.support.objects import advice, hpa, requests
from tests.support.scenario import NS, Scenario
from vpa.kube import kinds
from vpa.sandbox.manifests import container

BOTH = container(cpu="100m"), container("proxy", cpu="100m")
ADVISED = advice(cpu="500m"), advice("proxy", cpu="300m")


@pytest.mark.parametrize(
    ("measured", "sized"),
    [(None, ["100m", "100m"]), ("app", ["100m", "300m"]), ("proxy", ["500m", "100m"])],
)
async def test_a_container_metric_holds_only_its_container(measured, sized):
    world = Scenario()
    world.put(hpa(NS, "web", container=measured))
    world.workload("web", *BOTH, advised=ADVISED)
    for _ in range(6):
        await world.replace(await world.run())
    for pod in (await world.admitted(), *world.pods.values()):
        assert [requests(pod, name)["cpu"] for name in ("app", "proxy")] == sized
    assert world.reason() == "HPA"
    assert measured is None or f"of container {measured}," in world.condition()["message"]


async def test_a_missing_request_is_supplied_and_then_stays():
    world = Scenario()
    world.put(hpa(NS, "web"))
    world.workload("web", BOTH[0], container("proxy"), advised=ADVISED)
    for _ in range(6):
        await world.replace(await world.run())
    world.advise(advice(cpu="50m"), advice("proxy", cpu="50m"))
    assert await world.run_times(3) == []
    for pod in world.pods.values():
        assert [requests(pod, name)["cpu"] for name in ("app", "proxy")] == ["100m", "300m"]


def under_a_memory_hpa(mode, peak, request="800Mi"):
    world = Scenario()
    world.put(hpa(NS, "web", "memory"))
    app = container(memory=request, memory_limit="800Mi")
    pods = world.workload("web", app, replicas=3, mode=mode, advised=[advice(memory="1100Mi")])
    if peak:
        world.put(
            {
                "kind": kinds.STATE.name,
                "metadata": {"namespace": NS, "name": "web"},
                "status": {"recommender": {"memoryPeaks": {"app": peak}}},
            }
        )
    return world, pods


@pytest.mark.parametrize("peak", ["800Mi", None], ids=["our recommender", "another"])
@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
async def test_replicas_that_are_killed_under_an_hpa_are_rescued(mode, peak):
    world, pods = under_a_memory_hpa(mode, peak)
    for pod in pods:
        world.kill(pod)
    for _ in range(6):
        await world.replace(await world.run())
        for pod in world.resized:
            world.answer_resize(pod)
    for pod in (await world.admitted(), *world.pods.values()):
        assert requests(pod) == requests(pod, side="limits") == {"memory": "1100Mi"}
    # Once it has enough, it is the HPA's again.
    world.advise(advice(memory="500Mi"))
    assert (await world.run_times(3), world.resized) == ([], [])


async def test_a_target_above_a_limit_that_was_never_reached_changes_nothing():
    world, _ = under_a_memory_hpa("Recreate", "760Mi")
    assert (await world.run(), world.reason()) == ([], "HPA")
    assert requests(await world.admitted())["memory"] == "800Mi"


async def test_without_peaks_the_pod_minimum_changes_nothing_either():
    world = Scenario()
    world.put(hpa(NS, "web", "memory"))
    app = container(memory="64Mi", memory_limit="128Mi")
    world.workload("web", app, advised=[advice(memory="250Mi")])
    assert (await world.run(), world.reason()) == ([], "HPA")
    assert requests(await world.admitted())["memory"] == "64Mi"


async def test_without_peaks_no_pod_is_touched_until_one_is_killed():
    world, _ = under_a_memory_hpa("Recreate", None)
    assert (await world.run(), world.reason()) == ([], "HPA")


async def test_a_target_within_the_limit_rescues_too_since_the_limit_follows_it():
    world, pods = under_a_memory_hpa("Recreate", "800Mi", request="400Mi")
    world.advise(advice(memory="800Mi"))
    world.kill(pods[0], running=False)
    (new,) = await world.replace(await world.run())
    assert requests(new, side="limits")["memory"] == "1600Mi"
