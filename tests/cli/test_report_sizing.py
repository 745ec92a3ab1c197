"""`--patches` and `--nodes` against the webhook, on the same caches."""

import copy

import pytest

from admission.flags import Flags
from admission.review import Reviewer
from kubectl_vpa.report.nodes.collect import Estimator
from kubectl_vpa.report.patches import Patcher
from kubectl_vpa.report.targets import find_targets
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
from vpa.model.settings import DEFAULT_SETTINGS, settings_for
from vpa.sandbox import manifests

SMALL = manifests.container(cpu="100m", memory="1Gi", memory_limit="2Gi")
ADVISED = {"cpu": "500m", "memory": "512Mi"}


class World:
    def __init__(self, workload, *more, settings=None):
        self.offline = offline = Offline()
        self.reviewer = Reviewer(Flags(), offline.cluster)
        self.patcher, self.estimator = Patcher(offline.cluster), Estimator(offline.cluster)
        self.owner = {key: workload[key] for key in ("apiVersion", "kind")} | {"name": "web"}
        vpa = manifests.vpa("n", "web", targetRef=self.owner)
        vpa["metadata"]["annotations"] = settings
        offline.put(workload, vpa | {"status": recommendation(advice(**ADVISED))}, *more)

    def pod(self, container, labels=None):
        pod = manifests.pod("n", "web-0", container, labels={"app": "web"} | (labels or {}))
        pod["metadata"]["ownerReferences"] = [self.owner | {"controller": True}]
        return copy.deepcopy(pod)

    def target(self, *pods):
        cluster = self.offline.cluster
        (target,) = find_targets(cluster, cluster.autoscalers, (), map(decode_pod, map(raw, pods)))
        target.settings = settings_for(DEFAULT_SETTINGS, target.vpa.annotations)
        return target

    def patch(self, *pods):
        (patch,) = self.patcher.plan([self.target(*pods)], [], now=0).patches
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
    (comment,) = World(workload).patch().comments
    assert comment.startswith("Kueue has booked less cpu")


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
