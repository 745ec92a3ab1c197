"""Each kind of news that a half-open watch can hide from the updater, and a Lease that lapses."""

from unittest import mock

import pytest

from tests.support.objects import advice
from tests.support.scenario import GROW, Scenario
from updater.apply import revalidator
from updater.progress.back_off import FIRST_BACK_OFF_PASSES
from vpa.kube.client import ApiError
from vpa.kube.reflector import PAGE_SIZE

VPA = "VerticalPodAutoscaler"


def edit_vpa(part, **fields):
    def edit(world, _):
        world.vpas["web"][part] |= fields
        world.put(world.vpas["web"])

    return edit


def annotate(world, pods):
    for pod in pods:
        pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] = "true"
    world.put(*pods)


def scale(world, _):
    world.owners["web"]["spec"]["replicas"] = 10
    world.put(world.owners["web"])


NO_USAGE = [{"type": "UsageAvailable", "status": "False"}]
WIDER = advice(cpu="500m", memory="200Mi", lower={"cpu": "50m"})
NEWS = {
    "the VPA is deleted": lambda world, _: world.remove(world.vpas["web"]),
    "it is created again": edit_vpa("metadata", uid="new"),
    "its spec is edited": edit_vpa("metadata", generation=2),
    "it is paused": edit_vpa("metadata", annotations={"snug.vpa/paused": "true"}),
    "usage fails": edit_vpa("status", conditions=NO_USAGE),
    "the target moves": lambda world, _: world.advise(advice(cpu="480m", memory="200Mi")),
    "the bounds widen": lambda world, _: world.advise(WIDER),
    "the advice is withdrawn": lambda world, _: world.advise(),
    "another pod is not Ready": lambda world, pods: world.set_state(pods[3], "starting"),
    "another pod is gone": lambda world, pods: world.remove(pods[3]),
    "the pods ask to stay": annotate,
    "the workload is scaled up": scale,
}


async def evictions_after(news, *flags):
    world = Scenario(*flags)
    pods = world.workload()
    world.frozen = {VPA, "Pod", "ReplicaSet"}
    news(world, pods)
    return await world.run()


@pytest.mark.parametrize("news", NEWS.values(), ids=NEWS)
async def test_news_that_the_caches_lack_stops_an_eviction(news):
    assert len(await evictions_after(news, "--disable-guards=stale-advice")) == 1
    assert await evictions_after(news) == []


async def test_bounds_that_close_in_stop_nothing():
    closer = GROW | {"lowerBound": GROW["target"], "upperBound": GROW["target"]}
    assert len(await evictions_after(lambda world, _: world.advise(closer))) == 1


async def test_a_resize_is_confirmed_too():
    world = Scenario()
    world.workload(mode="InPlaceOrRecreate")
    world.frozen = {VPA}
    NEWS["its spec is edited"](world, None)
    await world.run()
    assert world.resized == []
    world.frozen = set()
    world.put(world.vpas["web"])
    await world.run()
    assert world.resized


async def test_a_workload_is_asked_about_once_a_pass_and_only_if_it_is_acted_on():
    world = Scenario("--disable-guards=canary")
    world.workload(replicas=8)
    world.workload("content", advised=[advice(cpu="100m", memory="200Mi")])
    assert len(await world.run()) == 4
    assert [request.params for request in world.client.sent("GET") if request.params] == [
        {"fieldSelector": "metadata.name=web", "limit": str(PAGE_SIZE)},
        {"fieldSelector": "metadata.name=web", "limit": str(PAGE_SIZE)},
        {"labelSelector": "app=web", "limit": str(PAGE_SIZE)},
    ]


async def test_what_cannot_be_confirmed_is_not_done():
    world = Scenario()
    world.workload()
    world.client.answers["GET", "/pods"] = ApiError(429, "busy")
    assert (await world.run(), world.reason()) == ([], "RequestFailed")
    assert len(world.client.sent("GET", "/pods")) == 1


@pytest.mark.parametrize("status, tried", [(0, 1), (504, 1), (403, 4)])
async def test_only_an_eviction_that_surely_failed_is_followed_by_another(status, tried):
    world = Scenario()
    world.workload()
    world.client.answers["POST", "/eviction"] = ApiError(status, "no")
    assert len(await world.run()) == tried


async def test_a_lease_that_lapses_in_mid_pass_is_no_failed_eviction():
    def lapse(_):
        world.client.may_write = lambda: False
        return ApiError(0, "not sent")

    world = Scenario()
    world.workload()
    world.client.answers["POST", "/eviction"] = lapse
    assert len(await world.run()) == 1
    (failures,) = (m for m in world.registry.collect() if "failed_eviction" in m.name)
    assert failures.samples == []


@pytest.mark.parametrize("restarted", [True, False])
async def test_a_webhook_that_missed_a_pod_gets_another_chance_once_it_has_restarted(restarted):
    world = Scenario()
    world.workload()
    await world.replace(await world.run(), webhook=False)
    assert (await world.run_times(3), world.reason()) == ([], "NoEffect")
    if restarted:
        world.webhook_start = "second"
    assert len(await world.run_times(FIRST_BACK_OFF_PASSES // 2)) == restarted


async def test_a_pod_that_cannot_be_read_stops_no_other_from_going():
    world = Scenario()
    world.workload()
    odd = world.blank_pod("web")
    odd["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1e1002"
    world.put(odd)
    assert len(await world.run()) == 1


FALLS = {
    "is not Ready": lambda world, pod: world.set_state(pod, "starting"),
    "is gone": lambda world, pod: world.remove(pod),
    "is another": lambda world, pod: world.put(pod | {"metadata": pod["metadata"] | {"uid": "x"}}),
}


@pytest.mark.parametrize("told_by", ["the watch", "the next list"])
@pytest.mark.parametrize("fall", FALLS.values(), ids=FALLS)
async def test_a_replica_that_was_confirmed_and_then_falls_stops_the_next_eviction(fall, told_by):
    def evict(_):
        if told_by == "the next list":
            world.frozen, world.clock.at = {"Pod"}, world.clock.at + 11
        fall(world, pods[-1])
        return {}

    world = Scenario("--disable-guards=canary")
    pods = world.workload(replicas=8)
    world.client.answers["POST", "/eviction"] = evict
    assert await world.run() == pods[:1]


async def test_replicas_are_not_all_compared_again_for_each_eviction():
    def evict(request):
        world.remove(world.pods[request.body["metadata"]["name"]])
        return {}

    world = Scenario("--disable-guards=canary", "--max-pods-in-flight=100%")
    world.workload(replicas=60)
    world.client.answers["POST", "/eviction"] = evict
    with mock.patch.object(revalidator, "_is_as_up", wraps=revalidator._is_as_up) as compare:
        assert len(await world.run()) == 30
    assert compare.call_count <= 2 * 60 + 3 * 30
