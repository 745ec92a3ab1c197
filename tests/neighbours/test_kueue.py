"""Kueue books a Job from its template, and a plain pod as it is admitted."""

import pytest

from tests.support.neighbours import QUEUE, queued_job
from tests.support.objects import advice, requests
from tests.support.reviews import admit
from tests.support.scenario import NS, SMALL, Scenario, reference
from vpa.sandbox.manifests import container

GATE = "--feature-gates=CPUStartupBoost=true"
BOOST = {"startupBoost": {"cpu": {"type": "Factor", "factor": 2}}}
MANAGED = {"kueue.x-k8s.io/managed": "true"}
SIGNS = {
    "its queue": {"labels": QUEUE},
    "its pod set": {"labels": {"kueue.x-k8s.io/podset": "main"}},
    "its gate": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]},
    "its owner's queue": {},
}


@pytest.mark.parametrize("sign", SIGNS.values(), ids=SIGNS)
@pytest.mark.parametrize(
    ("kind", "cpu"), [("Job", "100m"), ("StatefulSet", "100m"), ("ReplicaSet", "500m")]
)
async def test_only_a_plain_pod_is_born_above_its_template_and_none_is_evicted(sign, kind, cpu):
    world = Scenario(shared=[GATE, "--disable-guards=jobs"])
    world.workload(kind=kind, advised=[advice(cpu="500m", memory="50Mi")], vpa=BOOST, **sign)
    if not sign:
        world.owners["web"]["metadata"]["labels"] = QUEUE
        world.put(world.owners["web"])
    assert requests(await world.admitted()) == {"cpu": cpu, "memory": "50Mi"}
    assert await world.run() == []
    assert world.reason() == "Kueue"


async def test_in_place_a_jobs_pod_may_go_back_up_to_what_was_booked():
    world = Scenario()
    pods = world.workload(
        kind="Job", replicas=1, mode="InPlaceOrRecreate", advised=[advice(cpu="20m")], labels=QUEUE
    )
    (pod,) = await world.replace(pods)
    assert requests(pod)["cpu"] == "20m"
    world.advise(advice(cpu="500m"))
    await world.run()
    world.answer_resize(pod)
    assert requests(pod)["cpu"] == "100m"


@pytest.mark.parametrize("cpu", ["20m", "500m"])
@pytest.mark.parametrize("group", [{}, {"kueue.x-k8s.io/pod-group-name": "web"}])
async def test_a_pod_that_kueue_would_delete_for_it_is_not_resized(cpu, group):
    world = Scenario()
    world.workload(mode="InPlaceOrRecreate", advised=[advice(cpu=cpu)], labels=MANAGED | group)
    assert (await world.run(), world.resized, world.reason()) == ([], [], "Kueue")


async def test_a_plain_pod_gets_no_boost_and_one_that_has_it_keeps_it():
    world = Scenario(shared=[GATE])
    world.workload(replicas=0, mode="InPlaceOrRecreate", vpa=BOOST)
    boosted = await world.admitted()
    boosted["metadata"]["labels"] |= MANAGED
    world.add_pod(boosted)
    assert requests(boosted)["cpu"] == "1"
    assert (await world.run(), world.resized, world.reason()) == ([], [], "Kueue")
    assert [reason for reason, _ in world.events()] == ["Kueue", "BoostWithheld"]
    plain = world.blank_pod("web")
    plain["metadata"]["labels"] |= MANAGED
    assert requests(await world.admitted(pod=plain))["cpu"] == "500m"


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
async def test_a_pod_that_is_killed_at_the_size_we_gave_it_is_replaced(mode, kind, running):
    world = Scenario()
    app, advised = container(memory="1Gi", memory_limit="1Gi"), [advice(memory="300Mi")]
    pods = world.workload("web", app, kind=kind, mode=mode, advised=advised, labels=MANAGED)
    (small,) = await world.replace(pods[:1])
    await world.run()
    world.kill(small, running=running)
    assert (await world.run_times(2), world.resized) == ([small], [])
    (new,) = await world.replace([small])
    assert requests(new, side="limits")["memory"] == "1Gi"


async def test_a_gated_pod_that_we_enlarged_is_named_and_replaced_once_it_can_shrink():
    world = Scenario()
    world.workload(advised=[advice(memory="60Gi")], replicas=0, **SIGNS["its gate"])
    pod = world.add_pod(await world.admitted(), "unschedulable")
    pod["status"]["conditions"][0]["reason"] = "SchedulingGated"
    world.put(pod)
    world.advise(advice(memory="58Gi"))
    assert (await world.run(), world.reason()) == ([], "Kueue")
    assert "waits for Kueue's quota at more than" in world.condition()["message"]
    world.advise(advice(memory="1Gi"))
    assert await world.run() == [pod]


async def test_a_gated_pod_is_not_stuck():
    world = Scenario()
    world.workload(advised=[advice(cpu="20m")], replicas=0, **SIGNS["its gate"])
    pod = world.add_pod(await world.admitted(), "unschedulable")
    pod["status"]["conditions"][0]["reason"] = "SchedulingGated"
    world.put(pod)
    world.advise(advice(cpu="10m"))
    assert await world.run_times(20) == []
    assert world.reason() == "UpToDate"


CRON = {
    "apiVersion": "batch/v1",
    "kind": "CronJob",
    "metadata": {"namespace": NS, "name": "nightly"},
}
JOBS = {
    "queued": ({}, False, True),
    "not suspended": ({"suspend": False}, True, False),
    "suspended by a person": ({"labels": {}}, False, False),
    "suspended where Kueue takes all Jobs": ({"labels": {}}, True, True),
    "with no VPA": ({"owner": None}, True, False),
}


@pytest.mark.parametrize(("fields", "installed", "sized"), JOBS.values(), ids=JOBS)
async def test_a_suspended_jobs_template_is_sized(fields, installed, sized):
    world = Scenario()
    world.cluster.groups = {"kueue.x-k8s.io"} if installed else set()
    world.autoscaler("nightly", reference(CRON), [advice(cpu="500m", memory="1Gi")], "Initial")
    app = SMALL | {"resources": {"limits": {"cpu": "1"}}}
    _, job = await admit(
        world.reviewer, queued_job(NS, "run", app, **{"owner": reference(CRON)} | fields)
    )
    wanted = {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "500m"}}
    assert job["spec"]["template"]["spec"]["containers"][0]["resources"] == (
        wanted if sized else app["resources"]
    )
