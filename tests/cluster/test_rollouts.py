"""`replace-by: rollout` under the real Deployment controller, with the chart's permissions."""

import json

import pytest

from tests.cli.running import as_json, run
from tests.cluster.stage import FAST, SMALL, Stage, is_ready, names, wait_for_lease
from tests.support.deployments import ROLLOUT
from tests.support.installed import allow_rollouts
from vpa.kube.kinds import POD, STATE
from vpa.model.deployment import RESTARTED_ANNOTATION
from vpa.sandbox import manifests, wait_for

READY_AFTER = "sandbox.snug.vpa/ready-after"
LONE = {"replicas": 1, "annotations": {READY_AFTER: "never"}}


@pytest.fixture(scope="module")
def updaters(chart, sandbox):
    """The last is the one that runs."""
    with chart.start("admission"):
        wait_for_lease(sandbox, chart)
        started = [chart.start("updater", FAST)]
        yield started
        started[-1].stop()


@pytest.fixture
def stage(sandbox, namespace, updaters):
    yield Stage(sandbox, namespace, updaters[-1])
    assert "Traceback" not in updaters[-1].log()


def deployment(stage):
    return stage.sandbox.get("Deployment", "web", stage.namespace)


def record(stage):
    return stage.sandbox.get(STATE.name, "web", stage.namespace)["status"]["updater"]


def start_new_pods_unready(stage):
    """The template is for pods that are never Ready. Gives the one that the test makes Ready."""
    allow_rollouts(stage.sandbox, stage.namespace)
    (pod,) = stage.deploy(**LONE)
    make_ready(stage, pod)
    wait_for("its status", lambda: deployment(stage)["status"].get("availableReplicas"))
    return stage.pods()[0]


def make_ready(stage, pod):
    change = {"metadata": {"annotations": {READY_AFTER: "0"}}}
    stage.sandbox.patch("Pod", pod["metadata"]["name"], stage.namespace, change)


def ready_counts(stage, first):
    """After each change to any pod since `first` was read. A watch misses none, as polling may."""
    query = f"watch=1&timeoutSeconds=1&resourceVersion={first['metadata']['resourceVersion']}"
    lines = stage.sandbox.kubectl("get", "--raw", f"{POD.path(stage.namespace)}?{query}")
    ready, counts = {first["metadata"]["name"]: True}, []
    for event in map(json.loads, lines.splitlines()):
        meta = event["object"]["metadata"]
        leaving = event["type"] == "DELETED" or "deletionTimestamp" in meta
        ready[meta["name"]] = is_ready(event["object"]) and not leaving
        counts.append(sum(ready.values()))
    return counts, len(ready)


def test_a_lone_replica_is_replaced_once_and_is_never_missing_even_if_the_updater_dies(
    stage, chart, updaters, tmp_path
):
    old, before = start_new_pods_unready(stage), deployment(stage)["metadata"]["generation"]
    stage.advise(settings=ROLLOUT)
    (new,) = (pod for pod in stage.wait_for_pods("web", 2, bool) if not is_ready(pod))
    revision = record(stage)["templateRevision"]

    stage.updater.kill()
    updaters.append(chart.start("updater", FAST))
    stage.updater = updaters[-1]
    stage.let_pass(2)
    assert stage.wait_for_reason("InProgress").endswith("rollout is under way")
    make_ready(stage, new)
    assert names(stage.wait_for_size("web", 1, cpu="500m")) == names([new])
    stage.wait_for_reason("UpToDate")
    stage.let_pass(3)

    generation = deployment(stage)["metadata"]["generation"]
    manifest = tmp_path / "web.json"
    manifest.write_text(json.dumps(manifests.deployment(stage.namespace, "web", SMALL, **LONE)))
    for how in "--server-side=true", "--server-side=false":
        stage.sandbox.kubectl("apply", how, "--filename", manifest)
        assert (
            RESTARTED_ANNOTATION in deployment(stage)["spec"]["template"]["metadata"]["annotations"]
        )

    counts, pods = ready_counts(stage, old)
    assert (min(counts), max(counts), counts[-1], pods) == (1, 2, 1, 2)
    assert (generation, len(stage.sandbox.list("ReplicaSet", stage.namespace))) == (before + 1, 2)
    assert (stage.evictions(), record(stage)["templateRevision"]) == (0, revision)
    history = run(stage.sandbox.kubeconfig, "history", "web", "-n", stage.namespace).stdout
    assert "Rollout" in history and "Done" in history


def test_a_new_pod_that_is_never_ready_leaves_the_old_one_and_the_template(stage):
    old = start_new_pods_unready(stage)
    stage.sandbox.patch(
        "Deployment", "web", stage.namespace, {"spec": {"progressDeadlineSeconds": 2}}
    )
    before = deployment(stage)
    stage.advise(settings=ROLLOUT)
    wait_for("the undo", lambda: stage.events("RolloutUndone"))
    assert names(stage.wait_for_pods("web", 1)) == names([old])
    stage.let_pass(3)

    counts, pods = ready_counts(stage, old)
    assert (set(counts), pods) == ({1}, 2)
    assert deployment(stage)["spec"] == before["spec"]
    assert "backing off" in stage.wait_for_reason("NotReady")
    assert "deploymentRollout" not in record(stage)


def test_the_chart_does_not_allow_it_unasked_and_explain_says_what_it_assumes(stage):
    stage.deploy(replicas=1)
    stage.advise(settings=ROLLOUT)
    wait_for("the cause", lambda: "patchDeployments" in stage.condition().get("message", ""))
    assert stage.condition()["reason"] == "TooFewReplicas"
    explained = as_json(stage.sandbox.kubeconfig, "explain", "web", "-n", stage.namespace)
    assert [pod["action"] for pod in explained["pods"]] == ["rollout"]
    assert any("allowed to patch Deployments" in note for note in explained["notes"])
    assert (
        "rollout" in run(stage.sandbox.kubeconfig, "explain", "web", "-n", stage.namespace).stdout
    )
