"""Back-offs on a real control plane: the record, `kill -9`, and controllers that are away."""

import os
import signal
from contextlib import contextmanager

import pytest

from tests.cluster.stage import FAST, VPA, Stage, wait_for_lease
from tests.support.objects import advice, requests
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.manifests import container

PATIENCE = 10


@pytest.fixture(scope="module")
def webhook(chart, sandbox):
    with chart.start("admission"):
        wait_for_lease(sandbox, chart)
        yield


@pytest.fixture
def stage(chart, sandbox, namespace, webhook):
    """With an updater that `stage.restart` kills and starts anew."""

    def start():
        stage.updater = chart.start("updater", FAST, f"--patience-passes={PATIENCE}")

    def restart():
        stage.updater.kill()
        start()
        stage.let_pass(2)

    stage = Stage(sandbox, namespace, None)
    stage.restart = restart
    start()
    yield stage
    stage.updater.stop()
    assert "WARNING" not in stage.updater.log()


def record(stage):
    return stage.sandbox.get(STATE.name, "web", stage.namespace)


def refuse_above_1gi(stage):
    """An admission policy, of which Snug knows nothing."""
    name, version = stage.namespace, "admissionregistration.k8s.io/v1"
    memory = "quantity(object.spec.containers[0].resources.requests.memory)"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [
            {
                "expression": f"!{memory}.isGreaterThan(quantity('1Gi'))",
                "message": "no " * 500 + "!",
            }
        ],
    }
    selector = {"matchLabels": {"kubernetes.io/metadata.name": name}}
    binding = {
        "policyName": name,
        "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": selector},
    }
    for kind, spec in ("Policy", policy), ("PolicyBinding", binding):
        head = {"apiVersion": version, "kind": f"ValidatingAdmission{kind}"}
        stage.sandbox.apply(head | {"metadata": {"name": name}, "spec": spec})

    def in_force():
        try:
            stage.sandbox.dry_run(manifests.pod(name, "probe", container(memory="2Gi")))
        except ApiError as error:
            return "no no" in error.message

    wait_for("the policy", in_force)


def test_a_back_off_outlives_kills_and_a_pause_and_ends_with_the_template(stage):
    stage.deploy("web", container(memory="256Mi"), replicas=3)
    refuse_above_1gi(stage)
    stage.advise("web", advice(memory="2Gi"))
    assert stage.wait_for_reason("Refused").endswith("editing the VPA's spec ends that")
    stage.wait_for_size("web", 3, memory="256Mi")
    stage.let_pass(2)
    before = record(stage)
    assert before["status"]["updater"]["sizeHold"]["atMost"] == {"app": {"memory": "256Mi"}}
    assert "Refused" in stage.sandbox.kubectl("get", "vpastate", "--namespace", stage.namespace)

    for paused, reason in ("true", "Paused"), (None, "Refused"):
        note = {"metadata": {"annotations": {"snug.vpa/paused": paused}}}
        stage.sandbox.patch(VPA, "web", stage.namespace, note)
        stage.wait_for_reason(reason)
        stage.restart()
        assert stage.condition(type_="SizeHeld")["status"] == "True"
    assert (record(stage), stage.evictions()) == (before, 1)

    stage.advise("web", advice(memory="1Gi"))
    stage.sandbox.apply(
        manifests.deployment(stage.namespace, "web", container(memory="1Gi"), replicas=3)
    )
    stage.wait_for_size("web", 3, memory="1Gi")
    stage.wait_for_reason("UpToDate")
    # With the back-off over, a pass in mid-rollout may evict an old pod, so those are not counted.
    assert stage.condition(type_="SizeHeld") == {}


@contextmanager
def stopped(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_controller_manager_that_is_away_is_waited_for(stage, kind):
    workload = manifests.deployment(stage.namespace, "web", container(memory="256Mi"), replicas=3)
    stage.sandbox.apply(workload | {"kind": kind})
    stage.wait_for_pods("web", 3)

    def counted():
        return stage.sandbox.get(kind, "web", stage.namespace)["status"].get("readyReplicas") == 3

    wait_for("the controller's status", counted)
    with stopped(stage.sandbox._plane.controllers[0]):
        target = {"apiVersion": "apps/v1", "kind": kind, "name": "web"}
        stage.advise("web", advice(memory="512Mi"), targetRef=target)
        wait_for("an eviction", stage.evictions)
        stage.restart()
        stage.let_pass(PATIENCE + 2)
        assert (stage.condition(type_="SizeHeld"), stage.evictions()) == ({}, 1)
    pods = stage.wait_for_size("web", 3, memory="512Mi")
    stage.wait_for_reason("UpToDate")
    assert (stage.evictions(), {requests(pod)["memory"] for pod in pods}) == (3, {"512Mi"})


_AT = "2026-01-01T00:00:00Z"
_SAVINGS = {"since": _AT, "totals": {"at": _AT}}


@pytest.mark.parametrize(
    ("owner", "part", "full", "emptied"),
    [
        ("updater", "savings", _SAVINGS | {"rate": {"cpuMillis": 5}}, _SAVINGS | {"rate": {}}),
        ("updater", "probation", {"blamed": 1}, {}),
        ("updater", "lastGood", {"size": {"app": {"limits": {"cpu": "1"}}}}, {"size": {"app": {}}}),
        ("recommender", "totalDemand", {"targets": {"app": "1"}}, {"targets": {}}),
        ("recommender", "memoryPeaks", {"app": "1Gi"}, {}),
    ],
)
def test_a_part_of_the_record_may_become_empty(sandbox, namespace, owner, part, full, emptied):
    head = {"apiVersion": STATE.api_version, "kind": STATE.name}
    head["metadata"] = {"namespace": namespace, "name": "web"}
    for value in full, emptied:
        stored = sandbox.apply(head | {"status": {owner: {part: value}}})
        assert stored["status"] == {owner: {part: value}}
    assert not sandbox.apply(head).get("status")
