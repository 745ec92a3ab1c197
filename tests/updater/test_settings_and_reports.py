import pytest
from prometheus_client import generate_latest

from tests.support.objects import advice, hpa, node, quota, requests
from tests.support.offline import flags_from
from tests.support.scenario import NS, Scenario
from updater.flags import Flags
from vpa.kube.client import ApiError
from vpa.model.status import history_note
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import flags_of
from vpa.sandbox.manifests import container

SHRINK = advice(cpu="20m", memory="200Mi")

HELD = {
    "mode Off": ((), {"mode": "Off"}, "UpdateMode"),
    "mode Initial": ((), {"mode": "Initial"}, "UpdateMode"),
    "no advice": ((), {"advised": []}, "NoRecommendation"),
    "no pods": ((), {"replicas": 0}, "NoPods"),
    "one replica": ((), {"replicas": 1}, "TooFewReplicas"),
    "paused": ((), {"settings": {"paused": "true"}}, "Paused"),
    "dry run": (["--dry-run"], {}, "DryRun"),
    "down only": ((), {"settings": {"direction": "down"}}, "Direction"),
    "up only, by flag": (["--settings=direction=up"], {"advised": [SHRINK]}, "Direction"),
    "a mistyped value": ((), {"settings": {"direction": "sideways"}}, "InvalidSettings"),
    "a mistyped name": ((), {"settings": {"pause": "true"}}, "InvalidSettings"),
}


@pytest.mark.parametrize(("flags", "workload", "reason"), HELD.values(), ids=HELD)
async def test_a_vpa_that_is_not_acted_on_says_why(flags, workload, reason):
    world = Scenario(*flags)
    world.workload(**workload)
    assert await world.run() == []
    assert (world.condition()["status"], world.reason()) == ("False", reason)


async def test_an_annotation_beats_the_flag():
    world = Scenario("--settings=direction=down")
    world.workload(settings={"direction": "both"})
    assert len(await world.run()) == 1


@pytest.mark.parametrize(("days", "evicted"), [(6, 0), (8, 1)])
async def test_a_decrease_waits_for_history(days, evicted):
    world = Scenario()
    world.workload(advised=[SHRINK], settings={"min-history-before-decrease": "7d"})
    note = history_note(world.ago(days * 86400))
    world.vpas["web"]["status"]["conditions"] = [
        {"type": "LowConfidence", "status": "False", "message": note}
    ]
    world.put(world.vpas["web"])
    assert len(await world.run()) == evicted
    assert requests(await world.admitted())["cpu"] == ("20m" if evicted else "100m")
    assert world.condition(type_="LowConfidence")["message"] == note


async def test_the_hpa_keeps_its_resource_and_the_other_is_sized():
    world = Scenario()
    world.put(hpa(NS, "web"))
    world.workload(replicas=2, advised=[advice(cpu="20m", memory="1Gi")])
    for _ in range(3):
        await world.replace(await world.run())
    assert [requests(pod) for pod in world.pods.values()] == [{"cpu": "100m", "memory": "1Gi"}] * 2
    assert world.reason() == "HPA"
    assert "HorizontalPodAutoscaler web" in world.condition()["message"]


@pytest.mark.parametrize("key", ["requests.memory", "limits.memory"])
async def test_a_full_quota_is_named_and_costs_no_pod(key):
    world = Scenario()
    world.put(quota(NS, {key: "4Gi"}, used={key: "3Gi"}))
    app = container(memory="1Gi", memory_limit="1Gi")
    world.workload("web", app, replicas=3, advised=[advice(memory="2Gi")])
    assert await world.run() == []
    assert world.reason() == "Quota"
    assert f"ResourceQuota team has too little {key}" in world.condition()["message"]


async def test_a_pod_is_not_replaced_by_one_that_has_less_than_it():
    world = Scenario()
    world.put(node("node-1"))
    pods = world.workload(advised=[advice(cpu="100m", memory="6Gi")])
    await world.replace(pods)
    world.advise(advice(cpu="1", memory="10Gi"))
    assert await world.run() == []
    assert world.reason() == "NodeSize"


async def test_a_policy_for_no_real_container_is_warned_of_once():
    world = Scenario()
    world.workload(mode="Off", vpa={"container_policies": [{"containerName": "ap"}]})
    await world.run()
    assert world.events() == [
        ("UnknownContainer", "containerPolicies names ap, but the containers are app")
    ]
    await world.run()
    assert world.events() == []


async def test_without_the_right_to_write_status_events_still_tell(caplog):
    world = Scenario()
    world.client.answers["PATCH", "/status"] = ApiError(403, "forbidden")
    world.workload(replicas=1)
    world.workload("ordinary")
    assert len(await world.run()) == 1
    assert "TooFewReplicas" in dict(world.events())
    await world.run()
    assert world.events() == []
    tries = len(world.client.sent("PATCH", "/status"))
    for _ in range(29):
        await world.run()
        assert "TooFewReplicas" not in dict(world.events())
        tries += len(world.client.sent("PATCH", "/status"))
    assert 5 <= tries <= 10
    assert caplog.text.count("for lack of a permission") == 1


async def test_one_bad_vpa_or_pod_does_not_stop_the_pass():
    world = Scenario()
    unreadable = [{"containerName": "*", "maxAllowed": {"cpu": "1e2.5"}}]
    world.workload("bad-spec", vpa={"container_policies": unreadable})
    world.workload("bad-pod", container(cpu="lots"))
    world.workload()
    assert [pod["metadata"]["labels"]["app"] for pod in await world.run()] == ["web"]
    assert world.reason("bad-spec") == "InvalidSettings"


async def test_metrics_follow_the_passes_and_the_vpas():
    world = Scenario()
    world.workload()
    (lone,) = world.workload("lone", replicas=1, mode="InPlaceOrRecreate")
    world.workload("held", replicas=1)
    await world.run()
    world.answer_resize(lone)
    value = world.registry.get_sample_value
    of_web = {"vpa_size_log2": "2", "update_mode": "Recreate"}
    named = {"vpa_name": "web", "vpa_namespace": NS}
    assert value("vpa_updater_controlled_pods_total", of_web) == 4
    assert value("vpa_updater_evictable_pods_total", of_web) == 4
    assert value("vpa_updater_vpas_with_evictable_pods_total", of_web) == 1
    assert value("vpa_updater_vpas_with_evicted_pods_total", of_web) == 1
    assert value("vpa_updater_evicted_pods_total", of_web | named) == 1
    for name in (
        "in_place_updatable_pods",
        "vpas_with_in_place_updatable_pods",
        "vpas_with_in_place_updated_pods",
    ):
        assert [value(f"vpa_updater_{name}_total", {"vpa_size_log2": n}) for n in ("0", "19")] == [
            1,
            0,
        ]
    assert value("snug_updater_held_total", {"reason": "TooFewReplicas"}) == 1
    assert value("snug_updater_vpas", {"reason": "InProgress"}) == 2
    for step in ("ListVPAs", "ListPods", "FilterPods", "AdmissionInit", "EvictPods", "total"):
        assert value("vpa_updater_execution_latency_seconds_count", {"step": step}) == 1

    world.remove(world.vpas["web"])
    await world.run()
    of_lone = {"vpa_size_log2": "0", "vpa_name": "lone", "vpa_namespace": NS}
    assert value("vpa_updater_in_place_updated_pods_total", of_lone) == 1
    assert 'vpa_name="web"' not in generate_latest(world.registry).decode()


@pytest.mark.parametrize(
    ("mode", "request_", "metric", "labels"),
    [
        (
            "Recreate",
            ("POST", "/eviction"),
            "eviction",
            {"update_mode": "Recreate", "reason": "EvictionError"},
        ),
        (
            "InPlaceOrRecreate",
            ("PATCH", "/resize"),
            "in_place_update",
            {"reason": "InPlaceUpdateError"},
        ),
    ],
)
async def test_failures_are_counted(mode, request_, metric, labels):
    world = Scenario()
    world.workload(mode=mode, replicas=2)
    world.client.answers[request_] = ApiError(500, "broken")
    await world.run()
    labels |= {"vpa_size_log2": "1", "vpa_name": "web", "vpa_namespace": NS}
    assert (
        world.registry.get_sample_value(f"vpa_updater_failed_{metric}_attempts_total", labels) == 2
    )
    assert world.reason() == "RequestFailed"


def test_upstreams_flags_have_upstreams_defaults():
    defaults = {each.name: each.default for each in flags_of(Flags)}
    assert (
        defaults.items()
        >= {
            "address": ":8943",
            "updater-interval": "1m",
            "min-replicas": "2",
            "eviction-tolerance": "0.5",
            "eviction-rate-limit": "-1",
            "eviction-rate-burst": "1",
            "pod-update-threshold": "0.1",
            "in-recommendation-bounds-eviction-lifetime-threshold": "12h",
            "evict-after-oom-threshold": "10m",
            "use-admission-controller-status": "true",
            "in-place-skip-disruption-budget": "false",
            "leader-elect-resource-name": "vpa-updater",
        }.items()
    )


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--disable-guards=qouta"], "no guard 'qouta'"),
        (["--settings=cpu-limit=none"], "cpu-limit"),
        (["--largest-node=64Gi"], "cpu=16,memory=64Gi"),
        (["--max-pods-in-flight=0"], "above 0"),
    ],
)
def test_impossible_flags_are_refused(flags, named):
    with pytest.raises(UsageError, match=named):
        flags_from(Flags, None, *flags)


async def test_a_policy_s_pause_does_not_lapse_while_the_workload_is_briefly_gone():
    world = Scenario()
    world.workload()
    deployment = world.stored["Deployment", NS, "web"]
    deployment["metadata"]["labels"] = {"tier": "gold"}
    spec = {"workloadSelector": {"matchLabels": {"tier": "gold"}}, "settings": {"paused": True}}
    world.put(deployment, {"kind": "AutoscalingPolicy", "metadata": {"name": "p"}, "spec": spec})
    assert (await world.run(), world.reason()) == ([], "Paused")
    world.remove(deployment)
    assert await world.run_times(2) == []
