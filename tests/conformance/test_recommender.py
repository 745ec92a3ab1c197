"""The recommender's own pass, from samples or checkpoints to the requests that it sends."""

import copy

import pytest

from recommender.flags import Flags
from recommender.history.oom import Oom
from recommender.history.samples import Reading, as_samples
from recommender.loop import Recommender
from tests.conformance.cases import every
from tests.support.offline import Offline, flags_from, instant

CHECKPOINTS = "verticalpodautoscalercheckpoints"
BOUNDS = ("target", "lowerBound", "upperBound", "uncappedTarget")


def without(resource):
    def change(advice):
        for entry in advice.values():
            for bound in BOUNDS:
                del entry[bound][resource]

    return change


def with_values(**by_container):
    """Each container's changes are a resource, then its value for each bound that differs."""

    def change(advice):
        for container, (resource, values) in by_container.items():
            for bound, value in values.items():
                advice[container][bound][resource] = value

    return change


def floor(size):
    return "memory", {"target": size, "uncappedTarget": size}


def memory(target, lower, upper):
    return "memory", dict(zip(BOUNDS, (target, lower, upper, target), strict=True))


def without_confidence(advice):
    advice["app"]["lowerBound"] = {"cpu": "25m", "memory": "250Mi"}
    advice["app"]["upperBound"] = {"cpu": "100G", "memory": "97656250000Ki"}


# Where we differ on purpose, and how upstream's advice becomes the right one.
DEPARTURES = {
    # No data gives no advice, rather than the bare minimum.
    "pod-without-any-sample": dict.clear,
    "empty-histograms": dict.clear,
    "no-samples-and-empty-histograms": dict.clear,
    "empty-memory-histogram": without("memory"),
    "saved-by-upstream-random-07": without("memory"),
    "total-weight-below-epsilon": without("cpu"),
    # A peak of 0 is replaced like any other. The real peak lies in bucket 40.
    "first-memory-sample-zero-then-real-usage": with_values(
        app=memory("1470157273", "1369759388", "54395819101")
    ),
    # Humanizing rounds up, and to whole bytes: 1.03Gi, 1017.86Mi, 17.64Gi for the first.
    "humanize-memory": with_values(
        app=memory("1105954079", "1067303568", "18940805776"),
        proxy=memory("144651060", "140079268", "2491081032"),
    ),
    # An OOM kill among many replicas is a floor under the target: the bump over the peak.
    "random-19": with_values(
        app=floor("149264Ki"), proxy=floor("180476Ki"), log=floor("3147045273")
    ),
    "random-23": with_values(app=floor("221292Ki")),
    # A negative span of history is no confidence, rather than less than none.
    "last-sample-before-first": without_confidence,
}


def written_advice(world):
    (patch,) = world.client.sent("PATCH", "/status")
    entries = patch.body["status"]["recommendation"]["containerRecommendations"] or []
    return {entry.pop("containerName"): entry for entry in entries}


def expected_advice(case):
    entries = copy.deepcopy(case["expected"]["recommendation"].get("containerRecommendations", []))
    advice = {entry.pop("containerName"): entry for entry in entries}
    if case["name"] in DEPARTURES:
        DEPARTURES[case["name"]](advice)
    return advice


def pod_object(pod):
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": pod["labels"]["app"]}
    return {
        "kind": "Pod",
        "metadata": {
            "namespace": "default",
            "name": pod["name"],
            "labels": pod["labels"],
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": {
            key: [{"name": name} for name in pod.get(key, [])]
            for key in ("containers", "initContainers")
        },
        "status": {"phase": "Running"},
    }


async def replay(given):
    world = Offline(instant(given["now"]))
    recommender = Recommender(flags_from(Flags, given["flags"]), world.context)
    model = recommender.model
    pods = {pod["name"]: pod_object(pod) for pod in given["pods"]}
    meta = {"namespace": "default", "name": "web"}
    world.put(given["vpa"], {"kind": "Deployment", "metadata": meta}, *pods.values())
    model.follow(model.attach(recommender.pods), model.served())
    for stream, seconds, *event in given["events"]:
        pod, container = given["streams"][stream]
        at = instant(given["start"]) + seconds
        if event[0] == "delete":
            world.remove(pods[pod])
            model.follow(model.attach(recommender.pods), model.served())
            model.tracker.drop_vanished()
        elif event[0] == "oom":
            model.tracker.add_oom("default", pod, container, Oom(at, event[1]))
        else:
            samples = as_samples([Reading("default", pod, container, at, *event)])
            model.tracker.add_usage(samples)
    await recommender.run_pass()
    return world


def half_life(given, resource):
    flags = flags_from(Flags, given["flags"])
    return getattr(flags, f"{resource}_histogram_decay_half_life")


def assert_same_histogram(ours, theirs, half_life_seconds):
    assert ours.get("bucketWeights") == theirs.get("bucketWeights")
    # Upstream keeps a reference time for each set of pod labels, and we keep one for the workload.
    # Weights counted from different references differ by a power of two.
    references = [each["referenceTimestamp"] for each in (ours, theirs)]
    shift = instant(references[0]) - instant(references[1]) if all(references) else 0
    total = ours.get("totalWeight", 0) * 2 ** (shift / half_life_seconds)
    assert total == pytest.approx(theirs.get("totalWeight", 0), rel=1e-9)


@every("recommendations")
async def test_samples_to_advice(case):
    world = await replay(case["input"])
    assert written_advice(world) == expected_advice(case)


@every("recommendations")
async def test_samples_to_checkpoints(case):
    world = await replay(case["input"])
    ours = {r.body["metadata"]["name"]: r.body for r in world.client.sent("POST", CHECKPOINTS)}
    theirs = {each["name"]: copy.deepcopy(each) for each in case["expected"]["checkpoints"]}
    assert ours.keys() == theirs.keys()
    if case["name"] == "first-memory-sample-zero-then-real-usage":
        theirs["web-vpa-app"]["status"]["memoryHistogram"]["bucketWeights"] = {"40": 10000}
    for name, expected in theirs.items():
        assert ours[name]["spec"] == expected["spec"]
        for resource in ("cpu", "memory"):
            histograms = (
                each["status"].pop(f"{resource}Histogram") for each in (ours[name], expected)
            )
            assert_same_histogram(*histograms, half_life(case["input"], resource))
        assert ours[name]["status"] == expected["status"]


@every("checkpoints")
async def test_checkpoints_to_advice(case):
    given = case["input"]
    world = Offline()
    recommender = Recommender(flags_from(Flags, given["flags"]), world.context)
    world.put(given["vpa"], *given["owners"])
    world.client.answers["GET", CHECKPOINTS] = {"items": given["checkpoints"]}
    await recommender.run_pass()
    assert written_advice(world) == expected_advice(case)
