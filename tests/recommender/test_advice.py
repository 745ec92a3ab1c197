"""Whole passes without a network: who gets advice, what it is, and what the status says."""

import pytest

from tests.support.recommending import CHECKPOINTS, World
from vpa.kube.client import ApiError
from vpa.kube.cluster import Scope
from vpa.model.times import DAY
from vpa.sandbox.manifests import container, deployment

STEADY = {"cpu": "587m", "memory": "628694953"}  # For 500m and 512Mi.
METRICS = "GET", "metrics.k8s.io/v1beta1/pods"
NO_PODS = "NoPodsMatched", "No pods match this VPA object"
INTEGER = {"annotations": {"vpa-post-processor.kubernetes.io/app_integerCPU": "true"}}


def policy(**fields):
    return {"container_policies": [{"containerName": "*", **fields}]}


FINISHES = {
    "whole cores": ("--cpu-integer-post-processor-enabled", INTEGER, {"cpu": "1"}),
    "whole cores need the flag": ("", INTEGER, {}),
    "whole cores need the annotation": ("--cpu-integer-post-processor-enabled", {}, {}),
    "the cap comes after whole cores": (
        "--cpu-integer-post-processor-enabled",
        INTEGER | policy(maxAllowed={"cpu": "800m"}),
        {"cpu": "800m"},
    ),
    "rounding": (
        "--round-cpu-millicores=50 --round-memory-bytes=134217728",
        {},
        {"cpu": "600m", "memory": "640Mi"},
    ),
    "humanizing rounds up to whole bytes": ("--humanize-memory", {}, {"memory": "628705199"}),
    "global cap": ("--container-recommendation-max-allowed-cpu=100m", {}, {"cpu": "100m"}),
    "the policy's cap beats the global one": (
        "--container-recommendation-max-allowed-cpu=100m",
        policy(maxAllowed={"cpu": "200m"}),
        {"cpu": "200m"},
    ),
    "the maximum wins": ("", policy(minAllowed={"cpu": 3}, maxAllowed={"cpu": 2}), {"cpu": "2"}),
    "a negative maximum": ("", policy(maxAllowed={"cpu": "-1"}), {}),
}


@pytest.mark.parametrize("flags, vpa, changes", FINISHES.values(), ids=FINISHES)
async def test_post_processing(world, flags, vpa, changes):
    world.restart(*flags.split())
    world.deploy(**vpa)
    await world.run()
    assert world.target() == STEADY | changes


async def test_an_outage_gives_no_advice_and_takes_none_away(world, caplog):
    world.deploy("old")
    await world.run()
    world.client.answers[METRICS] = ApiError(500, "down")
    world.deploy("new")
    await world.run(3)
    assert (world.target("old"), world.advice("new")) == (STEADY, {})
    assert world.conditions("new")["RecommendationProvided"][:2] == ("False", "NoUsage")
    status, _, message = world.conditions("old")["UsageAvailable"]
    assert (status, "HTTP 500: down" in message, len(caplog.messages)) == ("False", True, 1)
    world.client.answers.clear()
    await world.run()
    assert (world.target("new"), world.conditions("old")["UsageAvailable"][0]) == (STEADY, "True")


async def test_a_resource_that_is_not_reported_is_not_zero(world):
    world.deploy()
    world.use("web-0", memory="512Mi")
    await world.run(6)
    assert world.target() == {"memory": STEADY["memory"]}


async def test_a_peak_of_zero_is_replaced(world):
    world.deploy()
    for memory in ("0", "512Mi"):
        world.use("web-0", cpu="500m", memory=memory)
        await world.run()
    assert world.target() == STEADY


async def test_relabelling_does_not_leave_a_peak_behind(world):
    world.deploy()
    await world.run()
    pod = world.objects["Pod", "n", "web-0"]
    pod["metadata"]["labels"]["role"] = "primary"
    world.apply(pod)
    world.use("web-0", cpu="500m", memory="1Gi")
    await world.run()
    # The checkpoint's histogram is all but the open peaks, and the only peak is still open.
    assert "bucketWeights" not in world.checkpoints["n", "web-app"]["status"]["memoryHistogram"]
    assert world.memory_mib() > 1024


@pytest.mark.parametrize("name, served", [("default", {"a", "b"}), ("other", {"c"})])
async def test_named_recommenders(world, name, served):
    world.restart(f"--recommender-name={name}")
    for vpa, named in {"a": [], "b": ["default"], "c": ["other"]}.items():
        world.deploy(vpa, recommenders=[{"name": each} for each in named])
    await world.run(2, every=3600)
    assert {vpa for vpa in "abc" if world.status(vpa)} == served
    assert {name for _, name in world.checkpoints} == {f"{vpa}-app" for vpa in served}


@pytest.mark.parametrize("saver, advised", [("false", ["app"]), ("true", [])])
async def test_a_late_vpa_finds_history_unless_memory_is_saved(world, saver, advised):
    world.restart(f"--memory-saver={saver}")
    world.deploy()
    world.delete("VerticalPodAutoscaler", "web")
    await world.run()
    world.usage.clear()
    world.set_vpa()
    await world.run()
    assert list(world.advice()) == advised


async def test_one_namespace_is_all_that_is_asked_for():
    world = World(scope=Scope("n"))
    world.deploy()
    await world.run(2, every=3600)
    assert len(world.client.sent("GET", CHECKPOINTS)) > 1
    assert all("/namespaces/n/" in request.path for request in world.client.requests)


async def test_conditions_of_a_vpa_without_a_target(world):
    world.set_vpa()
    await world.run()
    message = "Cannot read targetRef. Reason: Deployment n/web does not exist"
    assert world.conditions() == {
        "ConfigUnsupported": ("True", "TargetUnreadable", message),
        "NoPodsMatched": ("True", *NO_PODS),
        "RecommendationProvided": ("False", *NO_PODS),
        "UsageAvailable": ("True", "", ""),
    }
    world.deploy()
    await world.run()
    assert {name: each[0] for name, each in world.conditions().items()} == {
        "LowConfidence": "True",
        "RecommendationProvided": "True",
        "UsageAvailable": "True",
    }
    assert world.status()["observedGeneration"] == 2


async def test_confidence_comes_with_history_and_other_conditions_stay(world):
    world.restart("--confidence-interval-cpu=5m")
    world.deploy()
    foreign = {"type": "Foreign", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    status = {"conditions": [foreign, {"type": "ConfigDeprecated", "status": "True"}]}
    world.apply(world.objects["VerticalPodAutoscaler", "n", "web"] | {"status": status})
    await world.run()
    first, low, provided, _ = world.status()["conditions"]
    await world.run(6)
    assert (first, low["status"]) == (foreign, "True")
    assert world.conditions()["LowConfidence"][:2] == ("False", "EnoughHistory")
    assert provided in world.status()["conditions"]


async def test_another_groups_kind_is_not_the_built_in_one(world):
    world.deploy(targetRef={"apiVersion": "example.com/v1", "kind": "Deployment", "name": "web"})
    world.client.answers["GET", "/apis/example.com"] = {}
    await world.run()
    assert world.advice() == {}
    message = world.conditions()["ConfigUnsupported"][2]
    assert "unhandled targetRef example.com/v1 / Deployment / web, last error no matches" in message


async def test_nothing_is_written_when_nothing_changed(world):
    world.deploy()
    await world.run()
    world.usage.clear()
    world.client.requests.clear()
    await world.run(20)
    assert {request.method for request in world.client.requests} == {"GET"}


async def test_a_removed_container_leaves_the_status_then_the_checkpoints(world):
    world.deploy("web", container(), container("proxy"))
    world.use("web-0", cpu="1m", memory="1Mi")
    await world.run()
    assert world.target()["memory"] == "125Mi"
    world.apply(deployment("n", "web"))
    await world.run()
    assert list(world.advice()) == ["app", "proxy"]
    world.add_pod("web-new")
    world.use("web-new", cpu="1m", memory="1Mi")
    await world.run()
    assert (list(world.advice()), world.target()["memory"]) == (["app"], "250Mi")
    world.delete("Pod", "web-0")
    await world.run(every=7 * DAY)
    assert len(world.checkpoints) == 2
    await world.run(every=2 * DAY)
    assert list(world.checkpoints) == [("n", "web-app")]


async def test_an_idle_workload_keeps_its_history(world):
    world.deploy()
    await world.run()
    world.delete("Pod", "web-0")
    await world.run(3, every=20 * DAY)
    world.objects["VerticalPodAutoscaler", "n", "web"].pop("status")
    world.restart()
    await world.run()
    assert world.target()["cpu"] == STEADY["cpu"]
    assert world.conditions()["RecommendationProvided"][0] == "True"


HUGE = "1e999"
BAD_VPAS = {
    "no target": {"targetRef": None},
    "an empty target": {"targetRef": {"kind": "", "name": ""}},
    "an odd group": {"targetRef": {"apiVersion": "a.b c/?/v1", "kind": "X", "name": "y"}},
    "an unknown mode": {"mode": "Sometimes"},
    "a fractional exponent": policy(minAllowed={"cpu": "1e1.5"}),
    "a huge minimum": policy(minAllowed={"cpu": HUGE, "memory": HUGE}),
    "a huge bump": policy(oomMinBumpUp=HUGE, oomBumpUpRatio="1e300"),
    "a ratio beyond floats": policy(oomBumpUpRatio=HUGE),
    "a huge window": policy(
        memoryAggregationIntervalSeconds=2**31 - 1, memoryAggregationIntervalCount=2**63 - 1
    ),
    "an unknown resource": policy(controlledResources=["CPU"]),
}


@pytest.mark.parametrize("vpa", BAD_VPAS.values(), ids=BAD_VPAS)
async def test_one_bad_vpa_stops_no_pass(world, vpa):
    world.restart("--feature-gates=PerVPAConfig=true")
    world.deploy("bad", container(memory="1Gi"), **vpa)
    world.deploy()
    world.kill("bad-0")
    await world.run(2, every=3600)
    assert world.target() == STEADY


@pytest.mark.parametrize("amount", [HUGE, "-1", "lots"])
async def test_one_bad_pod_stops_no_pass(world, amount):
    world.deploy("bad", container(memory=amount, memory_limit=amount))
    world.use("bad-0", cpu=amount, memory=amount)
    world.deploy()
    for _ in range(2):
        world.kill("bad-0")
        await world.run()
    assert world.target() == STEADY


async def test_one_refused_write_stops_no_pass(world):
    world.restart("--update-worker-count=1")
    world.deploy("bad")
    world.deploy()
    world.client.answers["PATCH", "/bad/status"] = ApiError(422, "invalid")
    await world.run()
    assert (world.target(), world.status("bad")) == (STEADY, {})
