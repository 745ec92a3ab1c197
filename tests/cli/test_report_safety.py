"""What the advised size may never do, and savings that would not come."""

import random

import pytest
from msgspec import structs

from kubectl_vpa.cluster.budgets import decode_spent_budget
from kubectl_vpa.report.files.patches import plan_patches
from kubectl_vpa.report.findings.rows import rows_of
from kubectl_vpa.report.sources.usage import add_readings
from kubectl_vpa.report.targets import Source, TargetWorkload, Usage
from recommender.history.oom import Floor
from recommender.history.samples import Reading
from tests.cli.test_report_sizing import (
    BIG,
    GUARANTEED,
    LESS,
    NOW,
    PEAKS,
    killed,
    policy,
    row_for,
    target_for,
)
from tests.support.objects import advice, hpa
from tests.support.offline import raw
from vpa.model.pod import RESIZED_ANNOTATION
from vpa.model.resources import MIB
from vpa.model.times import HOUR
from vpa.sandbox import manifests

GIB = 1024 * MIB
REQUESTS_ONLY = policy(controlledValues="RequestsOnly")


def rows(target):
    return {row.container: row for row in rows_of(target, None, now=NOW)}


def comments(target):
    (patch,) = plan_patches([target], [], now=NOW).patches
    return "\n".join(patch.comments)


def read(target, millis, mebibytes):
    add_readings([target], [Reading("n", "web-0", "app", NOW, millis, mebibytes * MIB)])


def test_a_container_that_was_just_killed_keeps_its_memory():
    target = target_for(BIG, LESS, status=killed(0.1), used={"memory": (330, 330)})
    memory = rows(target)["app"].measures["memory"]
    assert (memory.advised_request, memory.advised_limit) == (GIB, 2 * GIB)
    assert "would lower its limit to 700Mi, below its peak of 2Gi" in memory.why
    assert "memory of app is at risk: it was OOM-killed 6m ago" in comments(target)


@pytest.mark.parametrize(
    "changes, mebibytes",
    [({"phase": "Failed"}, 2048), ({"annotations": {RESIZED_ANNOTATION: "true"}}, 700)],
    ids=["a pod that has ended", "but not a limit that came after the kill"],
)
def test_a_kill_is_a_peak_at_its_limit(changes, mebibytes):
    counted = {"kills": [Floor(NOW - 3 * HOUR, 300 * MIB)]}
    target = target_for(BIG, LESS, status=killed(3), facts=counted)
    target.pods = [structs.replace(pod, **changes) for pod in target.pods]
    assert rows(target)["app"].measures["memory"].advised_limit == mebibytes * MIB


@pytest.mark.parametrize("history", [None, {"cpu": (150, 150), "memory": (330, 330)}])
def test_a_live_reading_is_a_peak_and_may_be_a_risk(history):
    target = target_for(GUARANTEED, LESS, used=history)
    read(target, 980, 1500)
    cpu, memory = rows(target)["app"].measures.values()
    assert (cpu.finding, cpu.advised_limit) == ("at-risk", 1000)
    assert (memory.usage.peak, memory.advised_limit) == (1500 * MIB, 1725 * MIB)
    assert ("no history could be read" in memory.why) == (not history)


OPTIONS = (
    {},
    REQUESTS_ONLY,
    policy(maxAllowed={"cpu": "100m", "memory": "200Mi"}),
    {"settings": {"cpu-limit": "remove"}},
    {"settings": {"cpu-limit": "keep", "memory-limit": "headroom"}},
    {"settings": {"max-decrease": "30%"}},
    {"settings": {"direction": "down"}},
)


def test_nothing_at_risk_is_lowered_and_no_limit_is_set_below_usage():
    at_risk = lowered = 0
    for seed in range(150):
        chance = random.Random(seed)

        def some(chance=chance):
            return chance.randint(20, 4000)

        cpu, memory, ratio = some(), some(), chance.choice([0, 1, 1, 2, 3])
        limits = {"cpu_limit": f"{cpu * ratio}m", "memory_limit": f"{memory * ratio}Mi"}
        used = {each: sorted((some(), some())) for each in ("cpu", "memory")}
        target = target_for(
            manifests.container(cpu=f"{cpu}m", memory=f"{memory}Mi", **limits if ratio else {}),
            advice(cpu=f"{some() // 2}m", memory=f"{some() // 2}Mi"),
            *chance.choice([(), (), (hpa("n", "web"),)]),
            used=chance.choice([used, None]),
            status=chance.choice([killed(1), None, None]),
            facts={"throttled": chance.choice([0, 0, 0.5])},
            **chance.choice(OPTIONS),
        )
        seen = {key[1]: usage.peak for key, usage in target.usage.items()}
        read(target, millis := some() // 2, mebibytes := some() // 2)
        measures = rows(target)["app"].measures
        for resource, live in (("cpu", millis), ("memory", mebibytes * MIB)):
            each = measures[resource]
            if each.advised_limit not in (None, each.limit):
                assert each.advised_limit >= max(live, seen.get(resource, 0)), seed
                lowered += each.advised_limit < each.limit
            if each.finding == "at-risk":
                at_risk += 1
                assert each.advised_request >= each.request, seed
                assert not each.advised_limit or each.advised_limit >= each.limit, seed
    assert at_risk > 50 and lowered > 20


def test_a_buckets_end_raises_no_limit():
    target = target_for(BIG, advice(cpu="1", memory="1Gi"))
    target.usage["app", "cpu"] = Usage(Source.CHECKPOINT, 500, peak=2050, peak_above=1950)
    assert rows(target)["app"].measures["cpu"].advised_limit == 2000


def init(cpu):
    return {"initContainers": [manifests.container("migrate", cpu=cpu)]}


# Two pods of one core are advised 250m: the rest of their spec, the waste of each, and the reason.
ROOM = {
    "a large init container": (init("2"), 0, "init container migrate requests 2"),
    "a middling one": (init("600m"), 400, "init container migrate requests 600m"),
    "a small one": (init("250m"), 750, ""),
    "the pod's own request": ({"resources": {"requests": {"cpu": "1"}}}, 0, "reserve 1"),
}


@pytest.mark.parametrize("spec, each, words", ROOM.values(), ids=ROOM)
def test_waste_is_only_what_the_pod_gives_up(spec, each, words):
    cpu = row_for(BIG, LESS, spec=spec).measures["cpu"]
    assert cpu.waste == 2 * each
    assert words in cpu.why and bool(words) == bool(cpu.why)


def test_a_native_sidecar_shares_what_the_pod_gives_up():
    proxy = manifests.container("proxy", cpu="500m", restartPolicy="Always")
    spec = {"initContainers": [*init("1")["initContainers"], proxy]}
    target = target_for(BIG, LESS, spec=spec, pods=1)
    status = target.vpa.status
    both = status.advice | {"proxy": status.advice["app"]}
    target.vpa = structs.replace(target.vpa, status=structs.replace(status, advice=both))
    wasted = {name: row.measures["cpu"].waste for name, row in rows(target).items()}
    assert wasted == {"app": 375, "proxy": 125}


def test_a_pods_own_request_is_a_request():
    spec = {"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "1"}}}
    cpu, memory = row_for(manifests.container(), LESS, spec=spec).measures.values()
    assert (cpu.finding, memory.finding) == ("fits", "no-request")
    full = row_for(manifests.container(), LESS, spec=spec, used={"cpu": (990, 990)})
    assert full.finding == "at-risk"


# The container, what else is given, and what the waste waits for under a budget that is spent.
WAITS = {
    "a resize": (BIG, {}, ""),
    "an eviction": (BIG, {"mode": "Recreate"}, "PodDisruptionBudget web"),
    "another class": (GUARANTEED, REQUESTS_ONLY, "Burstable, and PodDisruptionBudget web"),
    "of one pod": (GUARANTEED, REQUESTS_ONLY | {"pods": 1}, "of fewer than 2 replicas"),
    "in place": (GUARANTEED, REQUESTS_ONLY | {"mode": "InPlace"}, "and the mode is InPlace"),
}


@pytest.mark.parametrize("container, given, words", WAITS.values(), ids=WAITS)
def test_a_saving_names_what_it_waits_for(container, given, words):
    target = target_for(container, LESS, **given)
    budget = manifests.pod_disruption_budget("n", "web", maxUnavailable=0)
    target.spent_budgets = [decode_spent_budget(raw(budget))]
    cpu = rows(target)["app"].measures["cpu"]
    assert cpu.waste and words in cpu.why and bool(words) == bool(cpu.why)


@pytest.mark.parametrize(
    "given", [{}, REQUESTS_ONLY, *({"settings": {"cpu-limit": e}} for e in ("keep", "remove"))]
)
def test_a_change_of_class_is_told(given):
    target = target_for(GUARANTEED, LESS, **given)
    for text in (rows(target)["app"].remark, comments(target)):
        assert ("QoS class from Guaranteed to Burstable" in text) == bool(given)


def test_a_size_that_saves_much_less_than_switching_on_says_so():
    why = row_for(GUARANTEED, LESS, used=PEAKS).measures["cpu"].why
    assert "switching on would save 1.5, and the advised size only 200m" in why
    assert "would lower its limit to 250m, below its peak of 900m" in why


def test_a_saving_that_is_lost_to_rounding_is_not_worth_a_reason():
    memory = row_for(BIG, advice(cpu="250m", memory=str(GIB - 9000))).measures["memory"]
    assert (memory.waste, memory.advised_request, memory.why) == (18000, GIB, "")


@pytest.mark.parametrize("cause", ["is reverted", "has opted out"])
def test_a_workload_that_follows_no_advice_gets_no_size(cause, monkeypatch):
    monkeypatch.setattr(TargetWorkload, "reverted", cause == "is reverted")
    target = target_for(BIG, LESS, settings={"opt-out": str(cause == "has opted out").lower()})
    row, plan = rows(target)["app"], plan_patches([target], [], now=NOW)
    assert (row.resources, row.measures["cpu"].advised_request, plan.patches) == ({}, None, [])
    assert cause in row.remark and cause in plan.notes[0]
