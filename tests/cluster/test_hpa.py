"""`hpa: size` with all three programs and the real HPA controller."""

import json
import time
from dataclasses import replace

from recommender.checkpoints import codec
from recommender.flags import Flags
from recommender.history.totals import Hour
from tests.cli.running import as_json, run
from tests.cluster.test_trio import trio
from tests.horizontal.service import SIZE, autoscaler
from tests.support.objects import requests
from tests.support.recommending import advice_in
from vpa.kube import kinds
from vpa.model.reference import Ref
from vpa.model.times import HOUR
from vpa.sandbox import manifests, pod_script, wait_for

DEMAND_MILLIS = 1000
# Replicas, their request, and minReplicas.
SERVICES = {"idle": (4, "2", 4), "busy": (6, "250m", 2)}


def a_day_of_history(namespace, name, replicas):
    now, history = time.time(), Flags().empty_history()
    empty = history.snapshot(history.row(Ref(namespace, "Deployment", name), "app"), {}, now=now)
    amounts = DEMAND_MILLIS, replicas, DEMAND_MILLIS, DEMAND_MILLIS / replicas, 0
    hours = tuple(Hour(now // HOUR - ago, 60, *amounts) for ago in range(24, 0, -1))
    status, state = codec.encode(replace(empty, total_cpu=hours), now=now)
    meta = {"namespace": namespace, "name": f"{name}-app"}
    return {
        "apiVersion": kinds.CHECKPOINT.api_version,
        "kind": kinds.CHECKPOINT.name,
        "metadata": meta | {"annotations": {codec.STATE_ANNOTATION: state}},
        "spec": {"vpaObjectName": name, "containerName": "app"},
        "status": status,
    }


def deploy(sandbox, namespace, name, replicas, cpu, least):
    behavior = {"scaleDown": {"stabilizationWindowSeconds": 1}}
    scaler = json.dumps(autoscaler(namespace, least, behavior=behavior))
    app, old = manifests.container(cpu=cpu, memory="600Mi"), {pod_script.STARTED_AGO: "3600"}
    sandbox.apply(
        manifests.deployment(namespace, name, app, replicas=replicas, annotations=old),
        json.loads(scaler.replace('"web"', f'"{name}"')),
        a_day_of_history(namespace, name, replicas),
    )


def test_an_idle_service_shrinks_with_no_new_replica_and_a_busy_one_stays(
    chart, sandbox, namespace
):
    def share_usage():
        for name in SERVICES:
            replicas = sandbox.get("Deployment", name, namespace)["spec"]["replicas"]
            sandbox.usage.set(namespace, name, cpu=f"{DEMAND_MILLIS // replicas}m", memory="512Mi")

    def utilization(name):
        share_usage()
        status = sandbox.get(kinds.HPA.name, name, namespace)["status"]
        (metric,) = status.get("currentMetrics") or [{}]
        return metric.get("resource", {}).get("current", {}).get("averageUtilization")

    def step(name):
        return sandbox.get(kinds.STATE.name, name, namespace)["status"]["recommender"]

    def advised(name):
        status = sandbox.get("VerticalPodAutoscaler", name, namespace).get("status", {})
        return advice_in(status).get("app", {}).get("target", {}).get("cpu")

    def switch(name, mode):
        vpa = manifests.vpa(namespace, name, mode=mode)
        vpa["metadata"]["annotations"] = SIZE | {"snug.vpa/probation-passes": "1"}
        sandbox.apply(vpa)

    for name, service in SERVICES.items():
        deploy(sandbox, namespace, name, *service)
    share_usage()
    with trio(chart, sandbox, namespace, behind_seconds=0) as (stage, running):
        switch("busy", "InPlaceOrRecreate")
        switch("idle", "Off")
        wait_for("the first step", lambda: advised("idle") == "1")
        plan = run(sandbox.kubeconfig, "plan", "deploy/idle", "-n", namespace, "-o", "json")
        (group,) = json.loads(plan.stdout)["workloads"][0]["pods"]
        assert group["containers"][0]["after"]["requests"]["cpu"] == 1000
        switch("idle", "InPlaceOrRecreate")
        wait_for("the HPA to see the last step", lambda: utilization("idle") == 69)
        wait_for("the other HPA to be at its target", lambda: utilization("busy") == 66)
        assert [requests(pod)["cpu"] for pod in stage.pods("idle")] == ["358m"] * 4
        assert [requests(pod)["cpu"] for pod in stage.pods("busy")] == ["250m"] * 6
        assert stage.events("SuccessfulRescale") == []

        explained = as_json(sandbox.kubeconfig, "explain", "idle", "-n", namespace)
        last = explained["containers"][0]["resources"][0]["steps"][-1]
        assert (last["name"], last["amount"]) == ("total demand", 358)
        assert explained["newPod"]["containers"][0]["requests"]["cpu"] == 358

        where = "deploy/idle", "-n", namespace
        reverted = run(sandbox.kubeconfig, "revert", *where, "--yes")
        assert reverted.stdout.endswith("Reverted: 4 of 4 pods are up to date\n")
        wait_for("the steps to start over", lambda: advised("idle") == "1")
        stage.let_pass(3)
        assert [requests(pod)["cpu"] for pod in stage.pods("idle")] == ["2"] * 4
        assert run(sandbox.kubeconfig, "resume", *where, "--yes").exit_code == 0
        stage.wait_for_size("idle", 4, cpu="358m")
        assert stage.events("SuccessfulRescale") == []

        assert step("idle").keys() == {"memoryPeaks", "totalDemand"}
        sandbox.delete(kinds.HPA.name, "idle", namespace)
        wait_for("the step to leave the record", lambda: step("idle").keys() == {"memoryPeaks"})
    assert not any("WARNING" in process.log() for process in running.values())
