"""A workload is passed over only while a pass would come to the same."""

import random
import weakref
from copy import deepcopy
from unittest import mock

import pytest

from tests.support import objects
from tests.support.objects import advice
from tests.support.scenario import GROW, NS, Scenario
from updater import loop
from updater.plan.candidates import select as real_select
from updater.progress.probation import signs, watches
from updater.snapshot import changes
from updater.snapshot.sizer import Sizer
from updater.status import reporter
from updater.status.reporter import Reporter
from updater.status.summary import summarize
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.model.times import HOUR
from vpa.sandbox import manifests

# Within the bounds, and far enough from the target to be updated at an age of 12 hours.
NEAR = advice(cpu="150m", memory="200Mi", lower={"cpu": "50m"})


async def looks(world, passes=1):
    with mock.patch.object(loop, "select", wraps=loop.select) as select:
        await world.run_times(passes)
    return select.call_count


@pytest.fixture
async def world():
    world = Scenario()
    world.workload(advised=[NEAR])
    await world.run_times(2)
    assert await looks(world) == 0
    return world


async def test_a_quiet_workload_is_still_counted_and_looked_at_now_and_then(world):
    assert await looks(world, 30) == 1
    value = world.registry.get_sample_value
    assert value("snug_updater_vpas", {"reason": "UpToDate"}) == 1
    labels = {"vpa_size_log2": "2", "update_mode": "Recreate"}
    assert value("vpa_updater_controlled_pods_total", labels) == 4


def come_of_age(world):
    world.clock.at += 11 * HOUR


CHANGES = {
    "advice": (lambda world: world.advise(GROW), "InProgress"),
    "age": (come_of_age, "InProgress"),
    "an HPA": (lambda world: world.put(objects.hpa(NS, "web")), "HPA"),
    "a quota": (lambda world: world.put(objects.quota(NS, {"cpu": "500m"})), "Quota"),
    "a node": (lambda world: world.put(objects.node("small", cpu="120m")), "NodeSize"),
    "no pods": (lambda world: [world.delete(pod) for pod in list(world.pods.values())], "NoPods"),
}


@pytest.mark.parametrize("change, reason", CHANGES.values(), ids=CHANGES)
async def test_a_change_shows_in_the_next_pass(world, change, reason):
    change(world)
    await world.run()
    assert world.reason() == reason


async def test_another_namespace_is_no_reason_to_look(world):
    world.put(objects.quota("elsewhere", {"cpu": "1"}))
    assert await looks(world) == 0


async def test_an_autoscaler_is_a_reason_to_look_at_its_old_and_new_target_alone(world):
    world.workload("api", advised=[NEAR])
    world.workload("cache", advised=[NEAR])
    await world.run_times(2)
    world.put(hpa := objects.hpa(NS, "web"))
    assert (await looks(world), world.reason()) == (1, "HPA")
    hpa["spec"]["scaleTargetRef"]["name"] = "api"
    world.put(hpa)
    assert (await looks(world), world.reason(), world.reason("api")) == (2, "UpToDate", "HPA")
    rival = world.vpas["younger"] = deepcopy(world.vpas["web"])
    rival["metadata"] |= {"name": "younger", "uid": "younger", "creationTimestamp": world.ago(0)}
    world.put(rival)
    assert await looks(world) == 2


async def test_no_snapshot_of_an_idle_workload_is_held_until_the_reports_are_written():
    world, snapshots, held = Scenario(), [], []
    for name in "web", "api", "cache":
        world.workload(name, advised=[NEAR])

    def select(workload, state):
        snapshots.append(weakref.ref(workload))
        return real_select(workload, state)

    async def write(*_, **__):
        held.extend(filter(None, (each() for each in snapshots)))

    with mock.patch.object(loop, "select", select), mock.patch.object(Reporter, "write", write):
        await world.run()
    assert (len(snapshots), held) == (3, [])


async def test_a_policy_is_a_reason_to_look_and_its_status_is_none(world):
    world.put(policy := objects.policy("all"))
    assert await looks(world) == 1
    world.put(policy | {"status": {"workloads": 1}})
    assert await looks(world) == 0


async def test_a_condition_that_could_not_be_written_is_tried_again():
    world = Scenario()
    world.workload(advised=[NEAR])
    with mock.patch.dict(world.client.answers, {("PATCH", "/status"): ApiError(500, "down")}):
        await world.run_times(2)
    await world.run()
    assert world.reason() == "UpToDate"


async def test_its_own_condition_is_no_reason_to_look():
    world = Scenario()
    world.workload(advised=[NEAR])
    assert (await looks(world), await looks(world)) == (1, 0)
    world.vpas["web"]["status"]["conditions"] = []
    world.put(world.vpas["web"])
    assert (await looks(world), world.reason()) == (1, "UpToDate")


async def test_a_hold_that_only_a_change_can_end_is_no_reason_to_look(world):
    world.put(objects.hpa(NS, "web"))
    assert (await looks(world, 3), world.reason()) == (1, "HPA")


async def test_a_share_of_a_quota_is_a_reason_to_look_only_if_it_is_short(world):
    world.put(objects.quota(NS, {"cpu": "10"}, used={"cpu": "400m"}))
    assert await looks(world) == 1
    world.put(objects.quota(NS, {"cpu": "10"}, used={"cpu": "5"}))
    assert await looks(world) == 0
    world.put(objects.quota(NS, {"cpu": "10"}, used={"cpu": "10"}))
    assert (await looks(world), world.reason()) == (1, "Quota")


async def test_a_peak_that_is_recorded_during_a_look_is_a_reason_for_another(world):
    def record_peak(size):
        record = world.stored[STATE.name, NS, "web"]
        peaks = {"recommender": {"memoryPeaks": {"app": size}}}
        world.put(record | {"status": record["status"] | peaks})

    def summarize_late(*arguments):
        record_peak("20Mi")
        return summarize(*arguments)

    record_peak("10Mi")
    with mock.patch.object(reporter, "summarize", summarize_late):
        assert await looks(world) == 1
    assert (await looks(world), await looks(world)) == (1, 0)


NAMES = "web", "api", "agent"
NODES = "node-1", "node-2"


def fleet():
    world = Scenario()
    limited = manifests.container(cpu="100m", memory="200Mi", memory_limit="400Mi")
    world.put(*map(objects.node, NODES))
    world.workload("web", advised=[NEAR], settings={"min-history-before-decrease": "2h"})
    world.workload("api", limited, advised=[NEAR], mode="InPlaceOrRecreate", replicas=3)
    for number, pod in enumerate(world.workload("agent", kind="DaemonSet", advised=[NEAR])):
        pod["spec"] |= objects.tied_to(NODES[number % 2])
        world.put(pod)
    provided = {"type": "RecommendationProvided", "status": "True"}
    world.vpas["web"]["status"]["conditions"] = [provided | {"lastTransitionTime": world.ago(0)}]
    world.put(world.vpas["web"])
    return world


def stir(world, chance):
    name, pick = chance.choice(NAMES), chance.choice
    pod, owner = pick(list(world.pods.values())), world.owners[name]
    cpu, memory = pick(["60m", "100m", "104m", "150m"]), pick(["120Mi", "200Mi", "200Mi", "260Mi"])
    wide = {"lower": {"cpu": "50m", "memory": "100Mi"}} if chance.random() < 0.7 else {}
    hard = {"cpu": pick(["2", "4", "9"]), "limits.memory": pick(["2Gi", "9Gi", "9Gi"])}
    quota = objects.quota(NS, hard, used={"cpu": pick(["1", "1900m", "3900m"])})
    limits = objects.limit_range(NS, {"type": "Container", "max": {"cpu": pick(["120m", "1"])}})
    around = pick([quota, limits, objects.hpa(NS, name)])
    policy = objects.policy("all", settings={"direction": pick(["up", "down", "both"])})

    def wait():
        world.clock.at += pick([0.1, 0.5, 3, 11]) * HOUR

    def age():
        pod["status"]["startTime"] = world.ago(pick([0, 11, 13]) * HOUR)
        world.put(pod)

    every = [
        *[lambda: world.advise(advice(cpu=cpu, memory=memory, **wide), name=name)] * 4,
        *[lambda: world.put(quota), wait, age] * 2,
        *[lambda: world.remove(around), lambda: None] * 3,
        lambda: world.put(around),
        lambda: world.put(policy),
        lambda: world.put(objects.node(pick(NODES), cpu=pick(["120m", "4", "4"]))),
        lambda: world.put(owner | {"spec": owner["spec"] | {"replicas": pick([4, 4, 30])}}),
        lambda: world.set_state(pod, pick(["ready", "ready", "starting"])),
        lambda: world.kill(pod) if chance.random() < 0.2 else None,
    ]
    pick(every)()


def without_what_may_lag(record):
    """Savings are written hourly, and a floor that ends by itself is renewed a day early."""
    floors = [floor | {"until": None} for floor in record.get("floors", ())]
    return record | {"savings": None, "floors": floors}


async def history(seed):
    """What was done and said in each pass."""
    world, chance, passes = fleet(), random.Random(seed), []
    for _ in range(60):
        stir(world, chance)
        evicted = await world.run()
        touched = [[pod["metadata"]["name"] for pod in pods] for pods in (evicted, world.resized)]
        records = [without_what_may_lag(world.record(name)) for name in NAMES]
        passes.append((touched, [world.condition(name) for name in NAMES], records))
        for pod in world.resized:
            world.answer_resize(pod)
        await world.replace(evicted)
    return passes


@pytest.mark.parametrize("seed", range(3, 8))
async def test_passing_over_workloads_and_like_pods_changes_nothing(seed):
    with mock.patch.object(changes, "has_turn", return_value=False):
        sparing = await history(seed)
    with (
        mock.patch.object(changes, "has_turn", return_value=True),
        mock.patch.object(Sizer, "likeness", lambda _, pod: (id(pod), None)),
    ):
        assert await history(seed) == sparing


async def walks_in_an_outage(replicas):
    """How often all pods are gone through when they have just been lowered, and then all fail."""
    world = Scenario()
    smaller = advice(cpu="50m", memory="100Mi")
    world.workload(advised=[smaller], mode="InPlaceOrRecreate", replicas=replicas)
    for _ in range(20):
        await world.run()
        for pod in world.resized:
            world.answer_resize(pod)
        if len(world.resized) > 1:
            break
    assert len(world.resized) == replicas // 2
    for pod in world.pods.values():
        world.set_state(pod, "starting")
    with (
        mock.patch.object(signs, "failing_until", wraps=signs.failing_until) as failing,
        mock.patch.object(watches, "quickest_start", wraps=watches.quickest_start) as quickest,
    ):
        await world.run()
    return failing.call_count, quickest.call_count


async def test_more_replicas_are_not_gone_through_more_often():
    few = await walks_in_an_outage(8)
    assert all(few)
    assert await walks_in_an_outage(24) == few


async def test_a_record_that_is_deleted_is_written_again_at_once(world):
    world.put(objects.hpa(NS, "web"))
    await world.run_times(2)
    world.remove(world.stored[STATE.name, NS, "web"])
    await world.run()
    assert world.record()


async def test_the_end_of_a_short_history_is_a_reason_to_look_whatever_else_holds():
    world = Scenario()
    settings = {"min-history-before-decrease": "2h", "memory-limit-floor": "300Mi"}
    stated = manifests.container(cpu="100m", memory="200Mi", memory_limit="400Mi")
    pods = world.workload("web", stated, advised=[NEAR], settings=settings)
    for pod in pods:
        pod["spec"]["containers"][0]["resources"]["limits"]["memory"] = "250Mi"
    provided = {"type": "RecommendationProvided", "status": "True"}
    world.vpas["web"]["status"]["conditions"] = [provided | {"lastTransitionTime": world.ago(0)}]
    world.put(*pods, world.vpas["web"], objects.hpa(NS, "web"))
    assert (await world.run_times(2), world.reason()) == ([], "HPA")
    world.clock.at += 2 * HOUR
    assert await world.run()


async def walks_while_new_pods_fail(number):
    """They have less CPU than their template, and each was created at another time."""
    world = Scenario("--disable-guards=probation")
    (old,) = world.workload(advised=[advice(cpu="50m", memory="200Mi")], mode="Initial", replicas=1)
    restarted = {
        "name": "app",
        "restartCount": 1,
        "state": {"running": {"startedAt": world.ago(0)}},
    }
    new = [world.add_pod(await world.admitted(), "starting") for _ in range(number)]
    for age, pod in enumerate([old, *new], 1):
        pod["metadata"]["creationTimestamp"] = world.ago(age)
        pod["status"]["containerStatuses"] = [restarted]
        world.put(pod)
    with mock.patch.object(signs, "failing_until", wraps=signs.failing_until) as failing:
        await world.run()
    return failing.call_count


async def test_more_new_pods_that_fail_are_not_gone_through_more_often():
    assert await walks_while_new_pods_fail(12) == await walks_while_new_pods_fail(3) > 0
