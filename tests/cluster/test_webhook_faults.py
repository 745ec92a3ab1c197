"""Cases that need a webhook or an updater of their own, mostly in order to break it."""

import base64
import os
import signal
import time

import pytest

from tests.cluster.stage import FAST, Stage, names, wait_for_lease
from tests.support.installed import REGISTRATION
from tests.support.objects import advice, requests
from vpa.kube.client import Patch
from vpa.runtime import pki
from vpa.sandbox import pod_script

KIND = "MutatingWebhookConfiguration"


@pytest.fixture
def webhook(chart, sandbox):
    with chart.start("admission", "--status-lease-update-interval=1s") as process:
        wait_for_lease(sandbox, chart)
        yield process


@pytest.fixture
def stage(chart, sandbox, namespace, webhook):
    with chart.start("updater", FAST) as updater:
        yield Stage(sandbox, namespace, updater)


def change_hook(sandbox, **fields):
    change = {"webhooks": [{"name": "vpa.k8s.io", **fields}]}
    sandbox.patch(KIND, REGISTRATION, "", change, how=Patch.STRATEGIC)


def test_nothing_is_evicted_behind_a_distrusted_webhook_until_it_is_repaired(stage):
    stage.deploy()
    stranger = pki.new_authority("unrelated", now=time.time(), lifetime_seconds=3600).certificate
    change_hook(stage.sandbox, clientConfig={"caBundle": base64.b64encode(stranger).decode()})
    stage.advise()
    assert "caBundle does not trust" in stage.wait_for_reason("WebhookUnreachable")
    stage.let_pass(7)
    assert stage.evictions() == 0
    right = base64.b64encode(stage.sandbox.ca_file.read_bytes()).decode()
    change_hook(stage.sandbox, clientConfig={"caBundle": right})
    stage.wait_for_size("web", 4, cpu="500m")


def test_a_size_that_does_not_stick_costs_one_eviction(stage):
    left_out = {"key": "app", "operator": "NotIn", "values": ["web"]}
    change_hook(stage.sandbox, objectSelector={"matchExpressions": [left_out]})
    stage.deploy()
    stage.advise()
    stage.wait_for_reason("NoEffect")
    stage.update_an_ordinary_workload()
    stage.let_pass(7)
    assert stage.evictions() == 1


def test_pods_appear_while_the_webhook_hangs(stage, webhook):
    assert stage.sandbox.get(KIND, REGISTRATION)["webhooks"][0]["timeoutSeconds"] == 5
    stage.advise(mode="Initial")
    os.kill(webhook.pid, signal.SIGSTOP)
    try:
        (pod,) = stage.deploy(replicas=1)
    finally:
        os.kill(webhook.pid, signal.SIGCONT)
    assert requests(pod)["cpu"] == "100m"
    stage.update_an_ordinary_workload()


def test_a_storm_keeps_within_the_cluster_budget_and_growth_goes_first(
    chart, sandbox, namespace, webhook
):
    stage = Stage(sandbox, namespace, None)
    workloads = {f"w{number}": "500m" if number % 2 else "20m" for number in range(6)}
    for name, cpu in workloads.items():
        for pod in names(
            stage.deploy(name, replicas=2, annotations={pod_script.READY_AFTER: "never"})
        ):
            sandbox.nodes.set_ready(namespace, pod)
        stage.advise(name, advice(cpu=cpu))
    with chart.start("updater", "--updater-interval=1s", "--max-pods-in-flight=3") as stage.updater:
        stage.wait_for_reason("ClusterBudget", "w0")
        stage.let_pass(1)
    assert [stage.evictions(name) for name in workloads] == [0, 1, 0, 1, 0, 1]
