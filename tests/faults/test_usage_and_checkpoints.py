"""What the recommender learns from is missing or damaged."""

import time

import pytest

from tests.cluster.stage import names
from tests.faults.scene import CHECKPOINT, LEARNED
from vpa.model.times import HOUR, format_instant
from vpa.sandbox import manifests, wait_for


def outage(scene, name):
    def said():
        condition = scene.condition(name, "UsageAvailable")
        return condition["message"] if condition.get("status") == "False" else None

    return wait_for("the outage to be named", said)


@pytest.mark.parametrize("fault, words", [("fail", "HTTP 500"), ("hang", "no answer")])
def test_the_metrics_api_fails(scene, rig, sandbox, fault, words):
    scene.learn()
    scene.block(lambda: scene.switch("Recreate"))
    large = manifests.container(cpu="2", memory="4Gi")
    sandbox.apply(
        manifests.vpa(scene.namespace, "new"), manifests.deployment(scene.namespace, "new", large)
    )
    new_pods = names(scene.wait_for_pods("new", 2))
    getattr(sandbox.usage, fault)()
    assert words in outage(scene, "web")
    assert "metrics-server" in outage(scene, "new")
    sandbox.usage.set(scene.namespace, "new", cpu="500m", memory="1Gi")
    scene.wait_for_reason("StaleAdvice")
    scene.unblock()
    scene.assert_left_alone()
    assert scene.condition("new", "RecommendationProvided")["reason"] == "NoUsage"
    assert scene.condition("new")["reason"] == "NoRecommendation"
    assert (scene.target(), scene.target("new")) == (LEARNED, None)
    assert names(scene.pods("new")) == new_pods

    sandbox.apply(manifests.vpa(scene.namespace, "new", mode="Off"))
    sandbox.usage.recover()
    rig.recommender.let_pass(2)
    assert (scene.target(), scene.target("new")) == (LEARNED, LEARNED)
    scene.assert_updater_resumes()
    scene.wait_for_size("web", 2, **LEARNED)
    scene.assert_advice_never_fell()


DAMAGE = {
    "sound": {},
    "negative": {"bucketWeights": {"3": -1}},
    "word": {"bucketWeights": {"abc": 1}},
    "heavy": {"totalWeight": 1e308},
    "ahead": {"referenceTimestamp": "2125-01-01T00:00:00Z"},
}


def checkpoint(namespace, name, damage):
    """One sample of next to nothing, an hour ago."""
    then = format_instant(time.time() - HOUR)

    def histogram(bucket):
        sound = {"referenceTimestamp": then, "bucketWeights": {bucket: 10000}, "totalWeight": 0.1}
        return sound | damage

    times = dict.fromkeys(("lastUpdateTime", "firstSampleStart", "lastSampleStart"), then)
    histograms = {"cpuHistogram": histogram("3"), "memoryHistogram": histogram("3")}
    return {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": CHECKPOINT,
        "metadata": {"namespace": namespace, "name": f"{name}-app"},
        "spec": {"vpaObjectName": name, "containerName": "app"},
        "status": {"version": "v3", "totalSamplesCount": 1, **times, **histograms},
    }


def test_damaged_checkpoints_stop_neither_advice_nor_learning(scene, rig, sandbox):
    namespace = scene.namespace
    for name, damage in DAMAGE.items():
        sandbox.apply(
            checkpoint(namespace, name, damage),
            manifests.deployment(namespace, name, replicas=1),
            manifests.vpa(namespace, name, mode="Off"),
        )
    # What can be mended is used, as the sound one is.
    usable = ("sound", "heavy", "ahead")
    wait_for("advice", lambda: all(map(scene.target, usable)))
    assert [scene.target(name) for name in usable] == [{"cpu": "49m", "memory": "250Mi"}] * 3
    assert rig.recommender.process.log().count("Discarding an unusable checkpoint") == 2
    assert (scene.target("negative"), scene.target("word")) == (None, None)

    for name in DAMAGE:
        scene.wait_for_pods(name, 1)
    sandbox.usage.set(namespace, "", cpu="500m", memory="1Gi")
    wait_for("new advice", lambda: all(scene.target(name) == LEARNED for name in DAMAGE))
    rig.recommender.let_pass(0)
    for stored in sandbox.list(CHECKPOINT, namespace):
        histogram = stored["status"]["cpuHistogram"]
        assert len(histogram["bucketWeights"]) == 1 + (stored["spec"]["vpaObjectName"] in usable)
        assert histogram["totalWeight"] < 1e100
        assert histogram["referenceTimestamp"] < "2125"
