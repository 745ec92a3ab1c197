"""The rules on a moved clock, then whole recommenders on the real API server."""

import os
import signal
from datetime import datetime

import pytest

from tests.support.scripted import refusal, stream
from vpa.kube.client import connect
from vpa.kube.election import Election
from vpa.kube.lease import Lease
from vpa.sandbox import manifests, wait_for


def election(client, clock, namespace="n"):
    lease = Lease(client, namespace, "leader")
    return Election(lease, clock, duration=15, renew_deadline=10, retry_period=2)


def hold(sandbox, namespace, renewed="2001-01-01T00:00:00.000000Z"):
    """As client-go would, on a host whose clock is far behind."""
    spec = {"holderIdentity": "go", "leaseDurationSeconds": 137, "renewTime": renewed}
    head = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    metadata = {"namespace": namespace, "name": "leader"}
    sandbox.apply(head | {"metadata": metadata, "spec": spec | {"leaseTransitions": 4}})


def lease(sandbox, namespace):
    return sandbox.get("Lease", "leader", namespace)["spec"]


@pytest.fixture
async def pair(sandbox, namespace, clock):
    async with connect(str(sandbox.kubeconfig), agent="test", qps=0, burst=0) as client:
        yield election(client, clock, namespace), election(client, clock, namespace)


async def wins_at(candidate, clock, at):
    clock.at = at
    return await candidate.attempt(30)


async def test_a_holders_own_duration_counts_from_its_last_change(sandbox, namespace, pair, clock):
    hold(sandbox, namespace)
    assert not await wins_at(pair[0], clock, 0)
    hold(sandbox, namespace, "2001-01-01T00:00:02.000000Z")
    assert [await wins_at(pair[0], clock, at) for at in (100, 236.9, 237)] == [False, False, True]
    taken = lease(sandbox, namespace)
    assert (taken["leaseTransitions"], taken["leaseDurationSeconds"]) == (5, 15)


async def test_a_silent_leader_stops_before_a_standby_starts(pair, clock):
    leader, standby = pair
    assert await wins_at(leader, clock, 0)
    timeline = [(await wins_at(standby, clock, at), leader.leading) for at in (0, 9, 10, 14, 15)]
    assert timeline == [(False, True), (False, True), (False, False), (False, False), (True, False)]
    assert not await wins_at(leader, clock, 16)


async def test_a_deleted_lease_does_not_make_two_leaders(sandbox, namespace, pair, clock):
    leader, standby = pair
    assert [await wins_at(each, clock, 0) for each in pair] == [True, False]
    sandbox.delete("Lease", "leader", namespace)
    assert not await wins_at(standby, clock, 1)
    assert await wins_at(leader, clock, 2)


async def test_a_lease_that_ran_out_is_kept_unless_another_has_had_it(pair, clock):
    leader, standby = pair
    assert await wins_at(leader, clock, 0)
    clock.at = 100
    assert not leader.leading
    assert await wins_at(leader, clock, 100)
    assert [await wins_at(standby, clock, at) for at in (100, 115)] == [False, True]
    assert not any([await wins_at(leader, clock, at) for at in (116, 1000)])


async def test_a_lease_that_ran_out_and_is_deleted_may_have_been_anothers(
    sandbox, namespace, pair, clock
):
    assert [await wins_at(pair[0], clock, at) for at in (0, 2)] == [True, True]
    sandbox.delete("Lease", "leader", namespace)
    assert [await wins_at(pair[0], clock, at) for at in (100, 114, 115)] == [False, False, True]


async def test_after_an_outage_the_holder_has_a_head_start(server, client, clock):
    held = {"metadata": {}, "spec": {"holderIdentity": "go", "leaseDurationSeconds": 15}}
    server.play(held, refusal(503), held, held, {})
    standby = election(client, clock)
    wins = [await wins_at(standby, clock, at) for at in (0, 100, 105, 106)]
    assert wins == [False, False, False, True]


async def test_each_kind_of_trouble_is_told_once(server, client, clock, caplog):
    server.play(*[refusal(403)] * 3, *[stream(b"<html>")] * 3)
    candidate = election(client, clock)
    assert not any([await candidate.attempt(30) for _ in range(6)])
    assert caplog.messages == [
        "Not allowed to get, create or update the Lease",
        "Cannot take or renew the Lease",
    ]


@pytest.fixture
def start(sandbox, namespace):
    started = []

    def start_one(duration="3s", wait=True):
        process = sandbox.start(
            "recommender",
            f"--vpa-object-namespace={namespace}",
            "--recommender-interval=200ms",
            "--leader-elect",
            f"--leader-elect-resource-namespace={namespace}",
            "--leader-elect-resource-name=leader",
            f"--leader-elect-lease-duration={duration}",
            "--leader-elect-renew-deadline=2500ms",
            "--leader-elect-retry-period=200ms",
            wait=wait,
        )
        started.append(process)
        return process

    yield start_one
    for process in started:
        process.kill()


def leads(process):
    return "Started" in process.log()


def test_take_over_after_a_kill_and_after_a_release(sandbox, namespace, start):
    def target():
        status = sandbox.get("VerticalPodAutoscaler", "web", namespace).get("status", {})
        entries = status.get("recommendation", {}).get("containerRecommendations")
        return entries and entries[0]["target"]

    def assert_advises_the_same():
        blank = {"status": None}
        sandbox.patch("VerticalPodAutoscaler", "web", namespace, blank, subresource="status")
        assert wait_for("advice", target) == advised

    sandbox.apply(
        manifests.deployment(namespace, "web"), manifests.vpa(namespace, "web", mode="Off")
    )
    sandbox.usage.set(namespace, "web", cpu="500m", memory="512Mi")
    first = start()
    # Its Lease outlasts the test, so only a release lets the third take over.
    second = start(duration="1h")
    advised = wait_for("advice", target)
    wait_for("a checkpoint", lambda: sandbox.list("VerticalPodAutoscalerCheckpoint", namespace))
    sandbox.usage.reset(namespace)
    assert not leads(second)

    first.kill()
    renewed = datetime.fromisoformat(lease(sandbox, namespace)["renewTime"])
    wait_for("the second to lead", lambda: leads(second))
    third = start(wait=False)
    acquired = datetime.fromisoformat(lease(sandbox, namespace)["acquireTime"])
    assert (acquired - renewed).total_seconds() >= 3
    assert_advises_the_same()

    third.wait_until_ready("/ready")
    assert not leads(third)
    assert second.stop() == 0
    wait_for("the third to lead", lambda: leads(third))
    assert_advises_the_same()

    hold(sandbox, namespace)
    assert wait_for("the third to exit", lambda: third.exit_code) == 1
    assert third.log().splitlines()[-1].endswith(f"lost the Lease {namespace}/leader; stopping")
    assert lease(sandbox, namespace)["holderIdentity"] == "go"


def test_a_leader_that_was_paused_past_its_lease_writes_nothing(sandbox, namespace, start):
    def stored():
        kinds = ("VerticalPodAutoscaler", "VerticalPodAutoscalerCheckpoint", "Lease")
        return [sandbox.list(kind, namespace) for kind in kinds]

    sandbox.apply(
        manifests.deployment(namespace, "web"), manifests.vpa(namespace, "web", mode="Off")
    )
    sandbox.usage.set(namespace, "web", cpu="500m", memory="512Mi")
    paused = start()
    wait_for("a checkpoint", lambda: sandbox.list("VerticalPodAutoscalerCheckpoint", namespace))
    os.kill(paused.pid, signal.SIGSTOP)
    successor = start()
    wait_for("the successor to lead", lambda: leads(successor))
    assert successor.stop() == 0

    sandbox.usage.set(namespace, "web", cpu="2", memory="4Gi")
    sandbox.apply(manifests.vpa(namespace, "new", mode="Off"))
    before = stored()
    os.kill(paused.pid, signal.SIGCONT)
    assert wait_for("it to exit", lambda: paused.exit_code) == 1
    assert stored() == before
