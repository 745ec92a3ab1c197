"""Evictions that would achieve nothing, and those that would cost too much."""

import pytest

from tests.support.objects import advice, node, requests
from tests.support.scenario import (
    BUDGET_SPENT,
    GROW,
    NS,
    PATIENCE_PASSES,
    SMALL,
    Scenario,
    reference,
)
from updater.plan import guards
from updater.plan.in_place import step
from updater.progress.back_off import FIRST_BACK_OFF_PASSES
from vpa.kube.client import ApiError
from vpa.model.guards import SIZE_GUARDS, UPDATE_GUARDS
from vpa.sandbox.manifests import container


def test_every_guard_can_be_named():
    names = {guard.NAME for guard in (*guards.HOLDS, *guards.HURRIES, step)}
    assert set(UPDATE_GUARDS) == names - SIZE_GUARDS.keys()


async def test_one_pod_goes_first_and_then_as_many_as_the_budget_allows():
    world = Scenario()
    world.workload(replicas=6)
    waves = []
    while evicted := await world.run():
        waves.append(len(evicted))
        assert world.reason() == "InProgress"
        await world.replace(evicted)
    assert waves == [1, 3, 2]
    assert {requests(pod)["cpu"] for pod in world.pods.values()} == {"500m"}
    assert world.condition()["status"] == "True"
    assert world.condition()["message"] == "6 of 6 pods are up to date"


async def test_an_eviction_names_its_pod_by_uid_and_says_what_changes_and_why():
    world = Scenario()
    world.workload()
    await world.run()
    (request,) = world.client.sent("POST", "/eviction")
    assert request.body["deleteOptions"]["preconditions"] == {"uid": "uid-web-0"}
    assert world.events()[:3] == [
        ("EvictedByVPA", "Pod was evicted by VPA Updater to apply resource recommendation."),
        ("EvictedPod", "VPA Updater evicted Pod web-0 to apply resource recommendation."),
        (
            "Replacing",
            "Replacing pod web-0 (app cpu 100m -> 500m) because its requests are outside the "
            "recommended range",
        ),
    ]


async def test_a_cache_that_has_not_seen_the_eviction_does_not_cause_another():
    world = Scenario("--disable-guards=all")
    world.workload()
    assert len(await world.run()) == 2
    assert await world.run() == []


@pytest.mark.parametrize(
    ("age", "notes", "said"),
    [
        (60, {}, "stopped renewing"),
        (0, {"snug.vpa/problem": "its caBundle does not trust it"}, "caBundle"),
    ],
)
async def test_a_webhook_that_cannot_be_used_stops_evictions_until_it_is_mended(age, notes, said):
    world = Scenario()
    world.workload()
    world.lease_age, world.lease_notes = age, notes
    assert await world.run_times(3) == []
    assert world.reason() == "WebhookUnreachable"
    assert said in world.condition()["message"]
    world.lease_age, world.lease_notes = 59, {}
    assert len(await world.run()) == 1


async def test_a_size_that_does_not_stick_costs_one_pod_and_then_ever_longer_pauses():
    world = Scenario()
    world.workload()
    world.workload("ordinary", replicas=2)
    passes = []
    for number in range(4 * FIRST_BACK_OFF_PASSES):
        for pod in await world.run():
            ordinary = pod["metadata"]["labels"]["app"] == "ordinary"
            await world.replace([pod], webhook=ordinary)
            passes += [] if ordinary else [number]
    assert passes == [0, 1 + FIRST_BACK_OFF_PASSES, 2 + 3 * FIRST_BACK_OFF_PASSES]
    assert (world.reason(), world.reason("ordinary")) == ("NoEffect", "UpToDate")


async def backed_off():
    world = Scenario()
    world.workload()
    await world.replace(await world.run(), webhook=False)
    assert await world.run_times(2) == []
    return world


async def test_editing_the_vpa_ends_a_back_off():
    world = await backed_off()
    world.vpas["web"]["metadata"]["generation"] = 2
    world.put(world.vpas["web"])
    assert len(await world.run()) == 1


async def test_a_pod_that_arrives_sized_ends_a_back_off():
    world = await backed_off()
    await world.replace([world.pods["web-1"]])
    assert len(await world.run()) == 1


async def test_a_back_off_survives_a_restart():
    old = await backed_off()
    world = Scenario()
    world.workload()
    world.vpas["web"]["status"] = old.vpas["web"]["status"]
    world.put(world.vpas["web"])
    assert await world.run_times(3) == []
    assert world.condition()["message"] == old.condition()["message"]


async def test_slow_starters_keep_half_their_pods_ready():
    world = Scenario()
    world.workload()
    starting, fewest = [], 4
    for number in range(40):
        starting += [(number, pod) for pod in await world.replace(await world.run(), "starting")]
        fewest = min(fewest, 4 - len(starting))
        for item in [each for each in starting if number - each[0] >= 5]:
            starting.remove(item)
            world.set_state(item[1], "ready")
    assert fewest == 2
    assert world.reason() == "UpToDate"


async def test_without_the_guards_slow_starters_all_go():
    world = Scenario("--disable-guards=readiness,canary")
    world.workload()
    for _ in range(2):
        assert len(await world.replace(await world.run(), "starting")) == 2


async def test_a_replacement_that_never_becomes_ready_stops_the_rollout_and_is_named():
    world = Scenario()
    world.workload()
    await world.replace(await world.run(), "starting")
    assert await world.run_times(40) == []
    assert world.reason() == "NotReady"


async def test_in_a_storm_the_cap_holds_and_starved_pods_go_first():
    world = Scenario()
    for number in range(300):
        shrinks = number % 3
        advised = advice(cpu="20m" if shrinks else "500m", memory="200Mi")
        world.workload(f"w{number}", replicas=10, advised=[advised])
    pods = world.workload("dying", replicas=10, advised=[advice(cpu="100m", memory="210Mi")])
    world.kill(pods[3], ran_for=3600)
    evicted = [pod["metadata"]["labels"]["app"] for pod in await world.run()]
    assert len(evicted) == 150  # 5% of 3,010.
    assert evicted[0] == "dying"
    assert set(evicted[1:101]) == {f"w{number}" for number in range(0, 300, 3)}
    assert world.reason("w299") == "ClusterBudget"
    assert await world.run() == []


MARKS = {
    "not safe to evict": ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", True),
    "safe to evict": ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true", False),
    "do not disrupt": ("karpenter.sh/do-not-disrupt", "true", True),
    "for longer than it has run": ("karpenter.sh/do-not-disrupt", "2h", True),
    "for less than it has run": ("karpenter.sh/do-not-disrupt", "30m", False),
    "nonsense": ("karpenter.sh/do-not-disrupt", "yes", False),
}


@pytest.mark.parametrize(("key", "value", "stays"), MARKS.values(), ids=MARKS)
async def test_pods_that_ask_not_to_be_evicted(key, value, stays):
    world = Scenario()
    world.workload(annotations={key: value})
    world.workload("resizable", annotations={key: value}, mode="InPlaceOrRecreate")
    assert len(await world.run()) == (0 if stays else 1)
    assert world.reason() == ("DoNotEvict" if stays else "InProgress")
    assert len(world.resized) == 2


async def test_a_jobs_pod_is_left_to_finish_unless_it_is_being_killed():
    world = Scenario()
    pods = world.workload(kind="Job", advised=[advice(cpu="500m", memory="400Mi")])
    assert await world.run() == []
    assert world.reason() == "JobRunning"
    world.kill(pods[2])
    assert await world.run() == [pods[2]]


@pytest.mark.parametrize(("scale", "most"), [({"replicas": 6}, 3), ({"replicas": 8}, 2), (None, 3)])
async def test_pods_of_a_custom_kind_go_half_at_a_time(scale, most):
    world = Scenario("--disable-guards=all")
    owner = {"apiVersion": "example.com/v1", "kind": "Fleet", "metadata": {"name": "web"}}
    world.client.answers |= {
        ("GET", "/apis/example.com"): {"versions": [{"groupVersion": "example.com/v1"}]},
        ("GET", "/apis/example.com/v1"): {"resources": [{"name": "fleets", "kind": "Fleet"}]},
        ("GET", "/scale"): {"metadata": {}, "spec": scale} if scale else ApiError(404, "none"),
    }
    world.workload(replicas=0, advised=None)
    world.owners["web"] |= owner | {"metadata": {"namespace": NS, "name": "web"}}
    for _ in range(6):
        world.add_pod(world.blank_pod("web"))
    world.autoscaler("web", reference(owner), [GROW])
    evicted = await world.run()
    assert len(evicted) == most
    for pod in evicted:
        world.delete(pod)
    assert await world.run() == []


async def test_a_disruption_budget_is_named_and_the_next_pod_is_tried():
    world = Scenario()
    world.workload(kind="StatefulSet")
    world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    assert len(await world.run()) == 4
    assert world.reason() == "DisruptionBudget"
    assert world.condition()["message"].startswith("0 of 4 pods are up to date; a PodDisruption")
    assert [reason for reason, _ in world.events()] == ["DisruptionBudget"]
    await world.run()
    assert world.events() == []
    assert world.client.sent("PATCH", "/status") == []


async def test_the_rate_limit_is_shared_and_ends_the_pass():
    world = Scenario("--eviction-rate-limit=0.025", "--disable-guards=all")
    world.workload()
    world.workload("other")
    assert len(await world.run()) == 2  # One at once, one after 40 s, and the next is too late.
    assert world.reason("other") == "RateLimit"


async def test_a_pod_that_fails_while_the_updater_waits_is_noticed():
    world = Scenario("--disable-guards=canary")
    pods = world.workload()
    world.client.answers["POST", "/eviction"] = lambda _: world.set_state(pods[3], "starting") or {}
    assert len(await world.run()) == 1


async def test_the_oldest_vpa_decides_as_in_the_webhook():
    world = Scenario()
    world.workload(mode="Initial", advised=[advice(cpu="100m", memory="200Mi")])
    world.autoscaler("newer", world.vpas["web"]["spec"]["targetRef"], [GROW])
    assert await world.run() == []
    assert world.reason("newer") == "Superseded"
    assert [reason for reason, _ in world.events()].count("SharedTarget") == 2


STALE = {
    "usage is failing": {"conditions": [{"type": "UsageAvailable", "status": "False"}]},
    "the spec is newer": {"observedGeneration": 0},
}


@pytest.mark.parametrize("status", STALE.values(), ids=STALE)
async def test_stale_advice_is_not_acted_on(status):
    world = Scenario()
    world.workload()
    world.vpas["web"]["status"] |= status
    world.put(world.vpas["web"])
    assert await world.run() == []
    assert world.reason() == "StaleAdvice"


async def test_nothing_is_done_on_a_stale_cache():
    world = Scenario()
    world.workload()
    world.updater.observer.pods.current = False
    await world.run()
    assert world.client.requests == []


async def test_a_pod_that_would_come_back_the_same_is_left():
    """Its limit was raised by hand. A new pod would be capped by the template's."""
    world = Scenario()
    policies = [{"containerName": "*", "controlledValues": "RequestsOnly"}]
    capped = container(cpu="100m", memory="200Mi", cpu_limit="100m")
    for pod in world.workload("web", capped, vpa={"container_policies": policies}):
        requests(pod, side="limits")["cpu"] = "1"
        world.put(pod)
    assert await world.run() == []
    assert world.reason() == "ContainerLimit"


async def test_a_lone_pod_is_not_taken_down_for_a_replacement_that_fits_nowhere():
    world = Scenario("--min-replicas=1")
    world.put(node("node-1", cpu="1"))
    world.workload(replicas=1)
    (neighbour,) = world.workload("neighbour", container(cpu="600m"), replicas=1, advised=None)
    assert await world.run() == []
    assert world.reason() == "NoRoom"
    world.delete(neighbour)
    assert len(await world.run()) == 1


async def test_an_unschedulable_size_is_taken_back():
    world = Scenario()
    world.workload()
    (stuck,) = await world.replace(await world.run(), "unschedulable")
    assert await world.run_times(PATIENCE_PASSES) == []
    assert world.reason() == "Unschedulable"
    assert "app.cpu=100m" in world.condition(type_="SizeHeld")["message"]
    assert await world.run() == [stuck]
    (restored,) = await world.replace([stuck])
    assert requests(restored) == requests({"spec": {"containers": [SMALL]}})
    assert await world.run_times(FIRST_BACK_OFF_PASSES - 5) == []
    assert len(await world.run_times(10)) == 1
    assert world.condition(type_="SizeHeld") is None


async def test_so_is_one_given_to_a_pod_that_died_by_itself():
    world = Scenario()
    pods = world.workload(annotations={"karpenter.sh/do-not-disrupt": "true"})
    stuck = await world.replace(pods[:1], "unschedulable")
    assert await world.run_times(PATIENCE_PASSES + 2) == stuck


async def test_a_pod_that_is_unschedulable_at_its_usual_size_is_not_ours_to_mend():
    world = Scenario()
    world.workload(advised=[advice(cpu="100m", memory="200Mi")])
    world.add_pod(await world.admitted(), "unschedulable")
    assert await world.run_times(3 * PATIENCE_PASSES) == []
    assert world.condition(type_="SizeHeld") is None


async def test_a_replacement_that_is_refused_holds_the_old_size():
    world = Scenario()
    world.workload()
    world.delete(*await world.run())
    failure = {"type": "ReplicaFailure", "status": "True", "message": "policy says no"}
    world.put(world.owners["web"] | {"status": {"conditions": [failure]}})
    assert await world.run_times(3) == []
    assert world.reason() == "Refused"
    assert "policy says no" in world.condition()["message"]
    assert requests(await world.admitted())["cpu"] == "100m"


async def test_scaling_down_is_not_taken_for_a_refusal():
    world = Scenario()
    world.workload()
    world.delete(*await world.run())
    world.owners["web"]["spec"]["replicas"] = 3
    world.put(world.owners["web"])
    assert len(await world.run()) == 1


def narrow_range(world):
    limits = [{"type": "Container", "min": {"cpu": "300m"}}]
    meta = {"namespace": NS, "name": "range"}
    world.put({"kind": "LimitRange", "metadata": meta, "spec": {"limits": limits}})


@pytest.mark.parametrize(
    "change",
    [lambda world: world.advise(GROW), narrow_range],
    ids=["advice", "limit range"],
)
async def test_what_a_quiet_pass_worked_out_does_not_outlast_a_change(change):
    world = Scenario()
    world.workload(advised=[advice(cpu="100m", memory="200Mi")])
    assert [await world.run() for _ in range(3)] == [[]] * 3
    change(world)
    assert len(await world.run()) == 1


async def test_a_workload_grows_once_a_larger_node_is_there():
    world = Scenario()
    world.put(node("small", cpu="400m"))
    world.workload()
    assert [await world.run() for _ in range(3)] == [[]] * 3
    assert world.reason() == "NodeSize"
    world.put(node("large", cpu="8"))
    assert len(await world.run()) == 1
