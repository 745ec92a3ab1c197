"""The recommender's /metrics, as a scrape sees it."""

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.prometheus.rig import MIB, Rig
from vpa.kube.client import ApiError
from vpa.model.times import format_instant

USAGE = {"cpu": "500m", "memory": "512Mi"}
TARGET_BYTES = 628694953


def scrape(rig, name, **labels):
    text = generate_latest(rig.world.registry).decode()
    return [
        sample
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def value(rig, name, **labels):
    (sample,) = scrape(rig, name, **labels)
    return sample.value


async def after_passes(*usages, values=None, **deployment):
    rig = Rig("shop", values or {})
    rig.deploy(usage=USAGE, **deployment)
    for usage in usages:
        rig.usage["web-live"] = usage
        await rig.run_pass()
        rig.world.clock.at += 60
    return rig


async def test_objects_and_sources():
    rig = await after_passes(USAGE, USAGE, mode="Initial")
    rig.world.client.answers["GET", "/pods"] = ApiError(500, "down")
    await rig.run_pass()
    objects = scrape(rig, "vpa_recommender_vpa_objects_count")
    assert len(objects) == 6 * 2 * 3 * 2 * 2
    labels = {
        "update_mode": "Initial",
        "has_recommendation": "true",
        "api": "v1",
        "matches_pods": "true",
        "unsupported_config": "false",
    }
    assert [(each.labels, each.value) for each in objects if each.value] == [(labels, 1)]
    assert value(rig, "vpa_recommender_aggregate_container_states_count") == 1
    assert value(rig, "vpa_recommender_recommendation_latency_seconds_sum") == 3
    assert value(rig, "vpa_recommender_recommendation_latency_seconds_bucket", le="7.5") == 1
    responses = "vpa_recommender_metric_server_responses"
    assert value(rig, responses, is_error="false", client_name="default-metrics-client") == 2
    assert value(rig, responses, is_error="true") == 1
    assert value(rig, "vpa_resources_get_resources_count", source="Pod.Spec.Containers") == 1


async def test_quality():
    rig = await after_passes(USAGE, USAGE, {"cpu": "1174m", "memory": "512Mi"})
    rig.world.clock.at -= 60
    await rig.run_pass()  # The same sample again, which is not accepted.

    def quality(name, **labels):
        return value(rig, f"vpa_quality_{name}", update_mode="Recreate", **labels)

    has, lacks = {"recommendation_missing": "false"}, {"recommendation_missing": "true"}
    assert quality("usage_sample_missing_recommendation_count", resource="cpu", is_oom="false") == 1
    assert quality("cpu_recommendation_lower_equal_usage_diffs_cores_sum", **lacks) == 0.5
    assert quality("cpu_recommendation_lower_equal_usage_diffs_cores_sum", **has) == 0.587
    assert quality("cpu_recommendation_over_usage_diffs_cores_sum", **has) == pytest.approx(0.087)
    assert quality("cpu_recommendations_cores_bucket", le="0.32") == 0
    assert quality("cpu_recommendations_cores_bucket", le="0.64") == 2
    over = quality("mem_recommendation_over_usage_diffs_bytes_sum", is_oom="false", **has)
    assert over == 3 * (TARGET_BYTES - 512 * MIB)
    relative = "usage_recommendation_relative_diffs"
    counts = [
        quality(f"{relative}_bucket", resource="cpu", le=le) for le in ("-0.1", "0.75", "1.0")
    ]
    assert counts == [1, 1, 2]
    assert quality(f"{relative}_count", resource="cpu") == 2
    assert len(scrape(rig, f"vpa_quality_{relative}_bucket", resource="cpu")) == 30
    changes = "relative_recommendation_changes"
    assert quality(f"{changes}_sum", resource="cpu", vpa_size_log2="0") == pytest.approx(1.3, 0.1)


async def test_a_kill_is_a_sample_of_its_own():
    rig = await after_passes(USAGE)
    killed = {"reason": "OOMKilled", "finishedAt": format_instant(rig.world.clock.now())}
    status = {"name": "app", "restartCount": 1, "state": {"terminated": killed}}
    pod = rig.objects["Pod", "web-live"]
    rig.put(pod | {"status": {"phase": "Running", "containerStatuses": [status]}})
    await rig.run_pass()
    under = "vpa_quality_mem_recommendation_lower_equal_usage_diffs_bytes_sum"
    assert value(rig, under, is_oom="true") == int(4096 * MIB * 1.2) - TARGET_BYTES
    assert value(rig, "vpa_quality_mem_recommendations_bytes_count", is_oom="true") == 1


async def test_a_container_that_is_off_is_not_judged():
    rig = await after_passes(USAGE, container_policies=[{"containerName": "*", "mode": "Off"}])
    assert not scrape(rig, "vpa_quality_usage_sample_missing_recommendation_count")


async def test_gauges_for_each_vpa_are_opt_in_and_go_with_it():
    assert not scrape(await after_passes(USAGE), "snug_vpa_target")
    rig = await after_passes(USAGE, values={"per-vpa-metrics": "true"})
    labels = {"vpa_namespace": "shop", "vpa_name": "web", "container": "app"}
    names = [f"snug_vpa_{name}" for name in ("lower_bound", "target", "upper_bound", "request")]
    assert [value(rig, name, resource="cpu", **labels) for name in names] == [0.025, 0.587, 1e11, 2]
    assert value(rig, "snug_vpa_target", resource="memory") == TARGET_BYTES
    rig.world.remove(rig.objects["VerticalPodAutoscaler", "web"])
    assert not any(scrape(rig, name) for name in names)
