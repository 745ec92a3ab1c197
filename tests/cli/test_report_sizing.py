"""The report's sizes, savings and findings, and the webhook's on the same caches."""

import copy

import pytest

from admission.flags import Flags
from admission.review import Reviewer
from kubectl_vpa.report.files.patches import plan_patches
from kubectl_vpa.report.findings.rows import rows_of
from kubectl_vpa.report.nodes.collect import Estimator
from kubectl_vpa.report.targets import Source, Usage, find_targets
from recommender.history.oom import Floor
from tests.cli.reporting import sizer_for
from tests.support.neighbours import QUEUE, queued_job
from tests.support.objects import (
    advice,
    hpa,
    limit_range,
    namespaced,
    node,
    quota,
    recommendation,
    requests,
)
from tests.support.offline import Offline, raw
from tests.support.reviews import admit
from vpa.kube.wire.pod import decode_pod
from vpa.model.resources import MIB
from vpa.model.settings import DEFAULT_SETTINGS, settings_for
from vpa.model.times import HOUR, format_instant
from vpa.sandbox import manifests

SMALL = manifests.container(cpu="100m", memory="1Gi", memory_limit="2Gi")
ADVISED = {"cpu": "500m", "memory": "512Mi"}


class World:
    def __init__(self, workload, *more, settings=None, advised=None, **spec):
        self.offline = offline = Offline()
        self.reviewer = Reviewer(Flags(), offline.cluster)
        self.sizer, self.estimator = sizer_for(offline.cluster), Estimator(offline.cluster)
        self.owner = {key: workload[key] for key in ("apiVersion", "kind")} | {"name": "web"}
        vpa = manifests.vpa("n", "web", targetRef=self.owner, **spec)
        vpa["metadata"]["annotations"] = settings
        status = recommendation(advised or advice(**ADVISED))
        offline.put(workload, vpa | {"status": status}, *more)

    def pod(self, container, labels=None):
        pod = manifests.pod("n", "web-0", container, labels={"app": "web"} | (labels or {}))
        pod["metadata"]["ownerReferences"] = [self.owner | {"controller": True}]
        return copy.deepcopy(pod)

    def target(self, *pods):
        cluster = self.offline.cluster
        (target,) = find_targets(cluster, cluster.autoscalers, (), map(decode_pod, map(raw, pods)))
        target.settings = settings_for(DEFAULT_SETTINGS, target.vpa.annotations)
        target.advice_settings, target.sizer = target.settings, self.sizer
        self.sizer.switch_on(target.ref, target.vpa, target.settings)
        return target

    def patch(self, *pods):
        (patch,) = plan_patches([self.target(*pods)], [], now=0).patches
        return patch

    def packed(self, pod):
        (spec,) = self.estimator.sized(self.target(pod), now=0).values()
        return spec.container("app").resources


CASES = {
    "plain": ({}, ADVISED),
    "an HPA": ({"more": [hpa("n", "web")]}, ADVISED | {"cpu": "100m"}),
    "a setting": ({"settings": {"snug.vpa/direction": "up"}}, ADVISED | {"memory": "1Gi"}),
    "a LimitRange": (
        {"more": [limit_range("n", {"type": "Container", "min": {"memory": "600Mi"}})]},
        ADVISED | {"memory": "600Mi"},
    ),
    "Kueue, by the workload's label": ({"labels": QUEUE}, ADVISED | {"cpu": "100m"}),
    "Kueue, by the template's": ({"pod_labels": QUEUE}, ADVISED | {"cpu": "100m"}),
}


@pytest.mark.parametrize("given, expected", CASES.values(), ids=CASES)
async def test_patches_and_nodes_give_what_the_webhook_gives(given, expected):
    labels = given.get("pod_labels")
    workload = manifests.deployment("n", "web", SMALL, labels=labels)
    workload["metadata"]["labels"] = given.get("labels")
    world = World(workload, *given.get("more", ()), settings=given.get("settings"))
    _, admitted = await admit(world.reviewer, world.pod(SMALL, labels))
    assert requests(admitted) == expected

    # It was sized on earlier advice, which its replacement knows nothing of.
    running = world.pod(manifests.container(cpu="50m", memory="3Gi", memory_limit="6Gi"), labels)
    assert world.packed(running) == decode_pod(raw(admitted)).spec.container("app").resources
    template = world.patch(running).body["spec"]["template"]
    for side in ("requests", "limits"):
        assert requests(template, side=side) == requests(admitted, side=side)


async def test_a_patch_says_that_kueue_held_it_back():
    workload = manifests.deployment("n", "web", SMALL)
    workload["metadata"]["labels"] = QUEUE
    comment, doubt = World(workload).patch().comments
    assert comment.startswith("Kueue has booked less cpu")
    assert doubt == "memory of app: no history could be read to check the limit for peaks"


async def test_a_queued_cron_job_is_patched_as_the_webhook_sizes_its_jobs():
    job = {"spec": manifests.job("n", "web", SMALL)["spec"]}
    cron_job = namespaced("batch/v1", "CronJob", "n", "web", jobTemplate=job)
    cron_job["metadata"]["labels"] = QUEUE
    world = World(cron_job)
    created = queued_job("n", "web-1", SMALL, owner=world.owner | {"controller": True})
    _, admitted = await admit(world.reviewer, created)
    patched = world.patch(world.pod(SMALL, QUEUE)).body["spec"]["jobTemplate"]
    assert (
        requests(patched["spec"]["template"]) == requests(admitted["spec"]["template"]) == ADVISED
    )


ROOM = {"quota": quota("n", {"requests.cpu": "200m"}), "node": node("small", cpu="200m")}


@pytest.mark.parametrize("tight", ROOM.values(), ids=ROOM)
async def test_todays_room_holds_back_the_webhook_and_not_the_report(tight):
    world = World(manifests.deployment("n", "web", SMALL), tight)
    pod = world.pod(SMALL)
    assert requests((await admit(world.reviewer, pod))[1])["cpu"] != ADVISED["cpu"]
    assert str(world.packed(pod).requests["cpu"]) == ADVISED["cpu"]
    assert requests(world.patch(pod).body["spec"]["template"]) == ADVISED


NOW = 1_800_000_000
BIG = manifests.container(cpu="1", memory="1Gi", cpu_limit="2", memory_limit="2Gi")
GUARANTEED = manifests.container(cpu="1", memory="2Gi", cpu_limit="1", memory_limit="2Gi")
TINY = manifests.container(cpu="10m", memory="20Mi", memory_limit="40Mi")
LESS = advice(cpu="250m", memory="350Mi")
MINIMUMS = advice(cpu="25m", memory="262144k")


def policy(**fields):
    return {"container_policies": [{"containerName": "*", **fields}]}


def target_for(container, advised, *more, pods=2, used=None, facts=None, status=None, **given):
    """`used` has the high and the peak of each resource, in millicores and MiB."""
    settings = {f"snug.vpa/{key}": each for key, each in given.pop("settings", {}).items()}
    spec = given.pop("spec", {})
    workload = manifests.deployment("n", "web", container, replicas=pods, **spec)
    world = World(workload, *more, settings=settings, advised=advised, **{"mode": "Off"} | given)
    pod = world.pod(container) | {"status": {"phase": "Running"} | (status or {})}
    pod["spec"] |= spec | {"nodeName": "node"}
    target = world.target(*[pod] * pods)
    for resource, (high, peak) in (used or {}).items():
        unit = MIB if resource == "memory" else 1
        target.usage["app", resource] = Usage(Source.PROMETHEUS, high * unit, peak=peak * unit)
    for name, value in (facts or {}).items():
        getattr(target, name)["app"] = value
    return target


def row_for(*given, **more):
    (row,) = rows_of(target_for(*given, **more), None, now=NOW)
    return row


# Two pods of one core are advised 250m: what is given, the waste of each, and words of the reason.
SAVINGS = {
    "plain": ({}, 750, ""),
    "paused": ({"settings": {"paused": "true", "dry-run": "true"}}, 750, ""),
    "minAllowed": (policy(minAllowed={"cpu": "600m"}), 400, "minAllowed keeps it at 600m"),
    "direction": ({"settings": {"direction": "up"}}, 0, "direction is up"),
    "a history to wait for": ({"settings": {"min-history-before-decrease": "7d"}}, 750, "wait"),
    "steps": ({"settings": {"max-decrease": "30%"}}, 750, "take 4 steps"),
    "a last step that is too small": (
        {"settings": {"max-decrease": "74%"}, "memory": "1Gi"},
        740,
        "max-decrease",
    ),
    "Initial": ({"mode": "Initial"}, 750, "next rollout or run, since the mode is Initial"),
    "too few": (
        {"mode": "Recreate", "updatePolicy": {"minReplicas": 3}},
        750,
        "fewer than 3 replicas",
    ),
    "a young pod": ({"upper": {"cpu": "2", "memory": "2Gi"}}, 750, "once it is 12h old"),
    "opted out": ({"settings": {"opt-out": "true"}}, None, ""),
}


@pytest.mark.parametrize("given, each, words", SAVINGS.values(), ids=SAVINGS)
def test_waste_is_where_pods_end(given, each, words):
    given = dict(given)
    advised = advice(
        cpu="250m", memory=given.pop("memory", "350Mi"), upper=given.pop("upper", None)
    )
    cpu = row_for(BIG, advised, **given).measures["cpu"]
    assert (cpu.waste, cpu.advice) == (each and 2 * each, 250)
    assert words in cpu.why and bool(words) == bool(cpu.why)


def test_an_hpas_headroom_is_not_waste():
    advised = advice(cpu="690m", memory="1Gi")
    row = row_for(BIG, advised, hpa("n", "web"), used={"cpu": (600, 600)})
    cpu = row.measures["cpu"]
    assert (row.finding, row.hpa, cpu.waste, cpu.advised_request) == ("fits", "web", 0, 1000)
    assert cpu.why.startswith("HorizontalPodAutoscaler web scales by the cpu utilisation, so")


@pytest.mark.parametrize("tight", ROOM.values(), ids=ROOM)
def test_a_shortfall_is_only_what_there_is_room_for(tight):
    cpu = row_for(SMALL, advice(**ADVISED), tight, pods=1).measures["cpu"]
    assert cpu.shortfall <= 100 and cpu.advised_request == 500
    assert "ResourceQuota team" in cpu.why or "fits no node" in cpu.why


PEAKS = {"cpu": (200, 900), "memory": (300, 1229)}
RATIO = {"type": "Container", "maxLimitRequestRatio": {"memory": "2"}}
# The template, what else is given, and the advised requests and limits of CPU and memory.
BLOCKS = {
    "no limit falls below a peak": (BIG, {"used": PEAKS}, "250m 350Mi 900m 1414Mi"),
    "Guaranteed stays so": (GUARANTEED, {"used": PEAKS}, "900m 1414Mi 900m 1414Mi"),
    "also above maxAllowed": (
        GUARANTEED,
        {"used": PEAKS} | policy(maxAllowed={"memory": "500Mi"}),
        "900m 1414Mi 900m 1414Mi",
    ),
    "and within a ratio": (BIG, {"used": PEAKS, "range": RATIO}, "250m 707Mi 900m 1414Mi"),
    "limits are whole": (
        manifests.container(cpu="300m", memory="3Gi", cpu_limit="1", memory_limit="4Gi"),
        {},
        "250m 350Mi 833m 467Mi",
    ),
    "but within a LimitRange": (
        manifests.container(cpu="1", memory="100Mi", cpu_limit="1", memory_limit="300Mi"),
        {"range": {"type": "Container", "max": {"memory": "1G"}}},
        "250m 318Mi 250m 953Mi",
    ),
}


@pytest.mark.parametrize("container, given, expected", BLOCKS.values(), ids=BLOCKS)
def test_the_advised_size(container, given, expected):
    given = dict(given)
    more = [limit_range("n", given.pop("range"))] if "range" in given else []
    block = row_for(container, LESS, *more, **given).resources
    assert " ".join(text for side in block.values() for text in side.values()) == expected


def test_the_block_keeps_what_is_not_advised():
    container = copy.deepcopy(BIG)
    container["resources"]["limits"] |= {"nvidia.com/gpu": "1", "ephemeral-storage": "5G"}
    row = row_for(container, LESS, **policy(controlledResources=["cpu"]))
    assert row.resources == {
        "requests": {"cpu": "250m", "memory": "1Gi"},
        "limits": container["resources"]["limits"] | {"cpu": "500m"},
    }
    assert row.measures["memory"].advised_request is None


@pytest.mark.parametrize("used, advised", [(13, 20), (18, 21), (None, 20)])
def test_the_pod_minimums_raise_no_template_and_are_no_risk(used, advised):
    row = row_for(TINY, MINIMUMS, used=used and {"memory": (used, used)})
    memory = row.measures["memory"]
    assert (row.finding, memory.advised_request) == ("fits", advised * MIB)
    assert memory.shortfall == 2 * 230 * MIB and "pod-minimums: if-needed" in memory.why


@pytest.mark.parametrize("template, advised", [(TINY, 20), (BIG, 250)])
def test_pods_that_a_minimum_keeps_above_the_advised_size_say_so(template, advised):
    world = World(manifests.deployment("n", "web", template), advised=MINIMUMS)
    pod = world.pod(manifests.container(cpu="25m", memory="250Mi"))
    pod["spec"]["nodeName"] = "node"
    target = world.target(pod)
    target.usage["app", "memory"] = Usage(Source.PROMETHEUS, 13 * MIB, peak=13 * MIB)
    (row,) = rows_of(target, None, now=NOW)
    memory = row.measures["memory"]
    assert (memory.request, memory.advised_request) == (250 * MIB, advised * MIB)
    assert ("pod-minimums: if-needed" in memory.why) == (advised < 250)


def test_the_pod_minimums_lower_a_template_only_if_usage_is_known():
    assert row_for(BIG, MINIMUMS).resources == BIG["resources"]
    known = row_for(BIG, MINIMUMS, used={"cpu": (1, 1), "memory": (13, 13)})
    assert known.resources["requests"] == {"cpu": "25m", "memory": "250Mi"}


def killed(hours_ago):
    ended = {"reason": "OOMKilled", "finishedAt": format_instant(NOW - hours_ago * HOUR)}
    return {"containerStatuses": [{"name": "app", "lastState": {"terminated": ended}}]}


FITTING, MORE = advice(cpu="1", memory="1Gi"), advice(cpu="1500m", memory="1Gi")
CAPPED = FITTING | {"uncappedTarget": {"cpu": "1700m", "memory": "1Gi"}}
RISKS = {
    "usage that fits": (FITTING, {"used": {"cpu": (870, 1500), "memory": (890, 900)}}, ""),
    "bursts that the advice allows for": (FITTING, {"used": {"cpu": (1080, 1500)}}, ""),
    "but not any": (FITTING, {"used": {"cpu": (1850, 1900)}}, "uses 1.85 and requests 1"),
    "advice alone": (MORE, {"used": {"cpu": (500, 600)}}, ""),
    "no pods": (MORE, {"used": {"cpu": (1300, 1300)}, "pods": 0}, ""),
    "above the request": (MORE, {"used": {"cpu": (1300, 1300)}}, "uses 1.3 and requests 1"),
    "capped": (
        CAPPED,
        {"used": {"cpu": (1480, 1500)}} | policy(maxAllowed={"cpu": "1"}),
        "requests 1; maxAllowed caps it at 1, where the recommender asks for 1.7",
    ),
    "a peak at the limit": (FITTING, {"used": {"memory": (890, 2000)}}, "of a limit of 2Gi"),
    "a kill": (FITTING, {"status": killed(3)}, "OOM-killed 3h ago"),
    "an old kill": (FITTING, {"status": killed(300)}, ""),
    "a kill at a smaller size": (
        FITTING,
        {"status": killed(3), "facts": {"kills": [Floor(NOW - 3 * HOUR, 1024 * MIB)]}},
        "",
    ),
    "throttling": (FITTING, {"facts": {"throttled": 0.4}}, "throttled in 40%"),
    "no usage at all": (MORE, {}, "asks for 1.5 where it requests 1"),
}


@pytest.mark.parametrize("advised, given, words", RISKS.values(), ids=RISKS)
def test_risk_takes_evidence(advised, given, words):
    row = row_for(BIG, advised, **given)
    assert (row.finding == "at-risk") == bool(words)
    assert any(words in each.why for each in row.measures.values())
