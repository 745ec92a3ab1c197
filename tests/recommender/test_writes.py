"""What is worth a write, and what goes first when there is no time for all."""

import asyncio
from collections import Counter

import pytest

from recommender.checkpoints import sync
from recommender.recommend.status import matters
from tests.support.recommending import CHECKPOINTS
from vpa.kube.client import ApiError
from vpa.model.pod import Container, Pod, PodSpec
from vpa.model.quantity import parse_quantity
from vpa.model.resources import Resources
from vpa.model.status import Recommendation, Status, condition
from vpa.model.times import DAY
from vpa.sandbox.manifests import container


def cpu(millis):
    return {"cpu": parse_quantity(f"{millis}m")}


def status(lower=400, target=500, upper=1000, **more):
    return Status({"app": Recommendation(cpu(target), cpu(lower), cpu(upper), cpu(target))}, **more)


def pod(millis):
    spec = PodSpec((Container("app", resources=Resources(cpu(millis))),))
    return Pod("n", "web", "", spec, spec)


CASES = {
    "nothing has changed": (status(), [500], False),
    "the target moves by a millicore": (status(target=501), [500], True),
    "a condition appears": (status(conditions=(condition("Any", True),)), [500], True),
    "the spec was edited": (status(observed_generation=2), [500], True),
    "bounds drift far from any pod": (status(lower=450, upper=900), [500], False),
    "the lower bound reaches a pod": (status(lower=401), [500, 401], False),
    "the lower bound passes a pod": (status(lower=402), [500, 401], True),
    "the upper bound passes a pod": (status(upper=998), [999], True),
    "a pod is back within the bounds": (status(upper=1001), [1001], True),
    "a pod stays outside": (status(lower=399), [100], False),
    "bounds close in, however far": (status(lower=499, upper=501), [500], False),
    "bounds widen by a quarter": (status(lower=320, upper=1250), [], False),
    "the lower one by more": (status(lower=319), [], True),
    "the upper one by more": (status(upper=1251), [], True),
}


@pytest.mark.parametrize("new, requests, expected", CASES.values(), ids=CASES)
def test_what_matters(new, requests, expected):
    assert matters(status(), new, map(pod, requests)) is expected


def written(world, what):
    """By the name of the VPA or the checkpoint, since the last call."""
    requests = [each for each in world.client.requests if each.method != "GET"]
    world.client.requests.clear()
    if what == "status":
        return [each.path.split("/")[-2] for each in requests if each.path.endswith("/status")]
    return [
        each.body["metadata"]["name"] if each.method == "POST" else each.path.split("/")[-1]
        for each in requests
        if CHECKPOINTS in each.path
    ]


def deploy_many(world, count, *flags):
    world.restart(*flags)
    for number in range(count):
        world.deploy(f"web{number}", container(memory_limit="1Gi"))


@pytest.mark.parametrize("what, passes", [("status", 30), ("checkpoint", 20)])
async def test_steady_workloads_are_written_each_in_its_turn(world, what, passes):
    # Twenty samples then count as ten days, so that the bounds only drift.
    deploy_many(world, 20, "--confidence-interval-cpu=2m", "--confidence-interval-memory=2m")
    await world.run(20)
    world.client.requests.clear()
    by_pass = []
    for _ in range(passes):
        await world.run()
        by_pass.append(written(world, what))
    assert list(Counter(name for names in by_pass for name in names).values()) == [1] * 20
    assert max(map(len, by_pass)) <= 5


async def test_routine_checkpoints_and_peaks_leave_most_requests_to_statuses(world):
    deploy_many(world, 12, "--kube-api-qps=0.25", "--update-worker-count=1")
    counts = []
    for _ in range(5):
        await world.run()
        counts.append(len(world.checkpoints) + sum(bool(world.peaks(f"web{n}")) for n in range(12)))
    assert counts == [5, 10, 15, 20, 24]


async def test_the_checkpoints_of_a_new_fleet_are_spread_over_passes(world, monkeypatch):
    monkeypatch.setattr(sync, "_LEAST_A_PASS", 1)
    deploy_many(world, 20)
    await world.run(3)
    assert len(world.checkpoints) == 6


async def test_statuses_that_find_no_time_go_first_in_the_next_passes(world):
    def slow(_):
        world.clock.at += 15
        return {}

    deploy_many(world, 9, "--update-worker-count=1")
    world.client.answers["PATCH", "/status"] = slow  # Never stored, so each stays due.
    rounds = []
    for _ in range(3):
        await world.run()
        rounds.append(written(world, "status"))
    assert rounds == [[f"web{n}" for n in range(first, first + 3)] for first in (0, 3, 6)]
    world.kill("web8-0")
    await world.run()
    assert written(world, "status")[0] == "web8"


async def test_at_a_shutdown_what_would_change_advice_is_saved_first(world):
    deploy_many(world, 3, "--update-worker-count=1")
    await world.run()
    world.use("web1-0", cpu="3", memory="512Mi")
    for method in ("PATCH", "POST"):
        for ending in (CHECKPOINTS, "-app"):
            world.client.answers[method, ending] = ApiError(500, "down")
    await world.run(2)
    world.client.answers.clear()
    world.client.requests.clear()
    await world.recommender.save_all()
    assert written(world, "checkpoint") == ["web1-app", "web0-app", "web2-app"]


async def test_checkpoints_of_many_namespaces_load_even_if_a_page_fails(world, monkeypatch):
    world.deploy()
    world.use("web-0", cpu="500m", memory="2Gi")
    await world.run(2, every=DAY)
    advised, saved = world.target(), world.checkpoints["n", "web-app"]
    world.use("web-0", cpu="500m", memory="300Mi")
    world.restart()
    read, failures = world.recommender._store.read, [ApiError(500, "down")]

    async def fails_once_in_the_next_namespace(namespaces=None):
        async for checkpoint in read(namespaces):
            yield checkpoint
        if failures:
            checkpoint.metadata.namespace = "other"
            yield checkpoint
            await asyncio.sleep(0)
            raise failures.pop()

    monkeypatch.setattr(world.recommender._store, "read", fails_once_in_the_next_namespace)
    await world.run(2)
    await world.recommender.save_all()
    count = world.checkpoints["n", "web-app"]["status"]["totalSamplesCount"]
    assert (world.target(), count) == (advised, saved["status"]["totalSamplesCount"] + 2)
