import pytest

from tests.support.objects import advice, limit_range, requests, restarts_for
from tests.support.scenario import BUDGET_SPENT, NS, Scenario
from vpa.kube.client import ApiError
from vpa.sandbox.manifests import container

GATE = "--feature-gates=InPlace=true"
BOTH_MODES = pytest.mark.parametrize("mode", ["InPlaceOrRecreate", "InPlace"])
PENDING, RUNNING = "PodResizePending", "PodResizeInProgress"


@BOTH_MODES
async def test_a_resize_is_reported_once_the_node_has_done_it(mode):
    world = Scenario(GATE)
    (pod,) = world.workload(replicas=1, mode=mode)
    await world.run()
    assert world.resized == [pod]
    (annotated,) = world.client.sent("PATCH", "/pods/web-0")
    assert annotated.body["metadata"]["annotations"] == {"vpaInPlaceUpdated": "true"}
    world.answer_resize(pod, RUNNING)
    await world.run()
    assert (world.resized, world.reason()) == ([], "ResizePending")
    assert "InPlaceResizedByVPA" not in dict(world.events())
    world.answer_resize(pod)
    await world.run()
    assert dict(world.events())["InPlaceResizedByVPA"] == "Pod was resized in place by VPA Updater."
    assert "app cpu 100m -> 500m" in dict(world.events())["Resized"]
    assert world.reason() == "UpToDate"


# The node's answer, and how many passes of a minute `InPlaceOrRecreate` waits for it to change.
STATES = {
    "deferred": (PENDING, "Deferred", 5),
    "infeasible": (PENDING, "Infeasible", 0),
    "pending otherwise": (PENDING, "Odd", 0),
    "in progress": (RUNNING, "", 60),
    "error": (RUNNING, "Error", 0),
    "in progress otherwise": (RUNNING, "Odd", 0),
}


@BOTH_MODES
@pytest.mark.parametrize(("condition", "reason", "patience"), STATES.values(), ids=STATES)
async def test_each_answer_of_the_node(mode, condition, reason, patience):
    world = Scenario(GATE, "--min-replicas=1")
    (pod,) = world.workload(replicas=1, mode=mode)
    await world.run()
    world.answer_resize(pod, condition, reason)
    for _ in range(patience):
        assert await world.run() == world.resized == []
    assert await world.run() == ([pod] if mode == "InPlaceOrRecreate" else [])
    assert world.resized == []


async def test_a_lone_pod_is_kept_when_its_resize_is_infeasible():
    world = Scenario()
    (pod,) = world.workload(replicas=1, mode="InPlaceOrRecreate")
    await world.run()
    world.answer_resize(pod, PENDING, "Infeasible")
    assert await world.run_times(3) == []
    assert world.reason() == "ResizeInfeasible"
    assert "fewer than 2 live pods" in world.condition()["message"]


async def test_in_place_tries_again_only_with_less():
    world = Scenario(GATE)
    (pod,) = world.workload(replicas=1, mode="InPlace")
    await world.run()
    world.answer_resize(pod, PENDING, "Infeasible")
    world.advise(advice(cpu="600m", memory="200Mi"))
    await world.run()
    assert world.resized == []
    world.advise(advice(cpu="400m", memory="200Mi"))
    await world.run()
    assert world.resized == [pod]


async def test_a_later_resize_has_its_own_time_out():
    world = Scenario("--min-replicas=1")
    (pod,) = world.workload(replicas=1, mode="InPlaceOrRecreate")
    for cpu in ("500m", "900m"):
        world.advise(advice(cpu=cpu, memory="200Mi"))
        await world.run()
        world.answer_resize(pod, PENDING, "Deferred")
        assert await world.run_times(4) == []
        world.answer_resize(pod)
        assert await world.run_times(10) == []
        assert requests(pod)["cpu"] == cpu


async def test_someone_elses_resize_delays_an_eviction():
    world = Scenario("--min-replicas=1")
    (pod,) = world.workload(replicas=1)
    world.answer_resize(pod, PENDING, "Deferred")
    assert await world.run_times(6) == []
    assert await world.run() == [pod]


@BOTH_MODES
async def test_resizes_from_earlier_passes_count_against_the_budget(mode):
    world = Scenario(GATE)
    pods = world.workload(mode=mode)
    await world.run()
    assert world.resized == pods[:2]
    world.answer_resize(pods[0], RUNNING)
    world.answer_resize(pods[1])
    await world.run()
    assert world.resized == [pods[2]]


async def test_the_skip_flag_frees_only_resizes_that_restart_nothing():
    world = Scenario("--in-place-skip-disruption-budget", "--disable-guards=all")
    world.workload(mode="InPlaceOrRecreate")
    restarting = container(cpu="100m", memory="200Mi", resizePolicy=restarts_for("cpu"))
    world.workload("restarting", restarting, mode="InPlaceOrRecreate")
    await world.run()
    assert len(world.resized) == 4 + 2


@pytest.mark.parametrize(
    ("status", "evicts"), [(0, False), (429, False), (503, False), (422, True)]
)
async def test_only_a_definite_refusal_leads_to_eviction(status, evicts):
    world = Scenario("--min-replicas=1")
    pods = world.workload(replicas=1, mode="InPlaceOrRecreate")
    world.client.answers["PATCH", "/resize"] = ApiError(status, "no")
    assert await world.run() == (pods if evicts else [])
    await world.run()
    assert world.resized == ([] if evicts else pods)


async def test_in_place_does_not_repeat_a_refused_resize():
    world = Scenario(GATE)
    world.workload(replicas=1, mode="InPlace")
    world.client.answers["PATCH", "/resize"] = ApiError(403, "node capacity")
    await world.run()
    assert await world.run() == world.resized == []
    assert "node capacity" in world.condition()["message"]


async def test_eviction_requirements_do_not_hold_up_a_resize():
    world = Scenario()
    only_down = [{"resources": ["memory"], "changeRequirement": "TargetLowerThanRequests"}]
    for name, mode in (("web", "InPlaceOrRecreate"), ("evicting", "Recreate")):
        vpa = {"updatePolicy": {"evictionRequirements": only_down}}
        world.workload(name, replicas=2, mode=mode, vpa=vpa, advised=[advice(memory="400Mi")])
    assert await world.run() == []
    assert len(world.resized) == 1
    assert world.reason("evicting") == "EvictionRequirements"


@BOTH_MODES
@pytest.mark.parametrize("obstacle", ["QoSChange", "ResizeUnsupported"])
async def test_a_doomed_resize_is_never_sent(mode, obstacle):
    world = Scenario(GATE)
    if obstacle == "QoSChange":
        world.workload("web", container(), replicas=2, mode=mode)
    else:
        world.client.answers["GET", "/api/v1"] = {"resources": [{"name": "pods"}]}
        world.workload(replicas=2, mode=mode)
    assert len(await world.run()) == (mode == "InPlaceOrRecreate")
    assert world.resized == []
    assert mode != "InPlace" or world.reason() == obstacle


async def test_in_place_without_its_gate_says_so():
    world = Scenario()
    world.workload(mode="InPlace")
    assert await world.run() == world.resized == []
    assert "feature gate InPlace" in world.condition()["message"]


async def test_resizes_that_restart_go_one_at_a_time_and_ask_the_budget():
    world = Scenario()
    app = container(cpu="100m", memory="200Mi", resizePolicy=restarts_for("memory"))
    pods = world.workload(
        "web", app, replicas=10, mode="InPlaceOrRecreate", advised=[advice(memory="1Gi")]
    )
    assert await world.run() == []
    assert world.resized == pods[:1]
    (asked,) = world.client.sent("POST", "/eviction")
    assert asked.body["deleteOptions"]["dryRun"] == ["All"]
    world.answer_resize(pods[0], state="starting")
    assert await world.run() == world.resized == []
    world.set_state(pods[0], "ready")
    world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    assert await world.run() == world.resized == []
    assert world.reason() == "DisruptionBudget"
    del world.client.answers["POST", "/eviction"]
    await world.run()
    assert world.resized == pods[1:2]


async def test_a_restart_policy_for_a_resource_that_stays_restarts_nothing():
    world = Scenario()
    app = container(cpu="100m", memory="200Mi", resizePolicy=restarts_for("memory"))
    world.workload("web", app, replicas=1, mode="InPlaceOrRecreate")
    await world.run()
    assert len(world.resized) == 1


@pytest.mark.parametrize(("request_", "after"), [("500Mi", "150Mi"), ("1Gi", "600Mi")])
async def test_a_live_memory_limit_stays_above_the_target(request_, after):
    world = Scenario()
    world.put(limit_range(NS, {"type": "Container", "max": {"memory": "300Mi"}}))
    app = container(
        cpu="100m", memory=request_, memory_limit="1000Mi" if after == "150Mi" else "1Gi"
    )
    (pod,) = world.workload(
        "web", app, replicas=1, mode="InPlaceOrRecreate", advised=[advice(memory="600Mi")]
    )
    await world.run()
    world.answer_resize(pod)
    assert (requests(pod)["memory"], requests(pod, side="limits")["memory"]) == (after, "600Mi")
