"""What `vpa plan` prints is what the real updater and webhook then do."""

from collections import Counter

from tests.cli.running import as_json, run
from tests.cluster.stage import GROW, SMALL, VPA, is_ready, names
from tests.support.objects import advice, hpa, limit_range, requests, restarts_for
from vpa.model.quantity import parse_quantity
from vpa.model.resources import MIB, amount_of
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.pod_script import STARTED_AGO

LARGE = manifests.container(cpu="400m", memory="800Mi", cpu_limit="800m", memory_limit="1000Mi")
SHRINK = advice(cpu="100m", memory="400Mi")
NEAR = advice(cpu="130m", memory="200Mi", lower={"cpu": "50m"})
QUICK = {"probation-passes": "2"}


def size(pod):
    return {
        side: {r: amount_of(r, parse_quantity(q)) for r, q in requests(pod, side=side).items()}
        for side in ("requests", "limits")
    }


def as_kind(kind, deployment, **spec):
    own = {key: deployment["spec"][key] for key in ("selector", "template")}
    return deployment | {"kind": kind, "spec": own | spec}


def target(kind, name, group="apps"):
    return {"targetRef": {"apiVersion": f"{group}/v1", "kind": kind, "name": name}}


def test_a_mixed_fleet_ends_where_the_plan_said(sandbox, namespace, stage, small_node):
    counts = {}

    def add(name, container=SMALL, advised=GROW, *, replicas=2, pod=None, kind="", **vpa):
        own = manifests.deployment(namespace, name, container, replicas=replicas, **pod or {})
        if kind:
            own = as_kind(kind, own, **{"replicas": replicas} if kind == "StatefulSet" else {})
            vpa |= target(kind, name)
        sandbox.apply(own)
        stage.advise(name, advised, **{"mode": "Off"} | vpa)
        counts[name] = replicas

    sandbox.apply(limit_range(namespace, {"type": "Container", "min": {"cpu": "50m"}}))
    add("grow", replicas=4)
    add("evict", mode="Recreate", settings={"dry-run": "true"})
    add("lower", LARGE, SHRINK, settings=QUICK)
    add("steps", LARGE, SHRINK, settings=QUICK | {"max-decrease": "50%"})
    add(
        "stairs",
        LARGE,
        SHRINK,
        mode="Recreate",
        settings={"dry-run": "true", "max-decrease": "50%"} | QUICK,
    )
    add("class", manifests.container(), advice(cpu="60m", memory="100Mi"))
    add(
        "guaranteed",
        manifests.container(cpu_limit="600m", memory_limit="200Mi"),
        container_policies=[{"containerName": "*", "controlledValues": "RequestsOnly"}],
    )
    add("restart", SMALL | {"resizePolicy": restarts_for("cpu")})
    add("scaled", advised=advice(cpu="500m", memory="300Mi"))
    sandbox.apply(hpa(namespace, "scaled"))
    add("ranged", advised=advice(cpu="20m", memory="200Mi"), settings=QUICK)
    add("lone", replicas=1, mode="Recreate", settings={"paused": "true"})
    add(
        "outage",
        replicas=1,
        mode="Recreate",
        settings={"paused": "true"},
        updatePolicy={"minReplicas": 1},
    )
    add("young", advised=NEAR)
    add("old", advised=NEAR, pod={"annotations": {STARTED_AGO: "50000"}})
    add("fine", advised=advice(cpu="100m", memory="200Mi"))
    add("db", kind="StatefulSet", mode="Recreate", settings={"paused": "true"})
    add("agent", kind="DaemonSet", replicas=1, pod=small_node)
    add(
        "crowded",
        advised=advice(cpu="2500m", memory="200Mi"),
        pod=small_node,
        mode="InPlaceOrRecreate",
        settings={"paused": "true"},
    )
    add("new", advised=GROW | {"containerName": "other"})
    sandbox.patch(VPA, "new", namespace, {"status": {"recommendation": None}}, subresource="status")
    job = manifests.job(namespace, "nightly", SMALL)
    cron = {"schedule": "@yearly", "jobTemplate": {"spec": job["spec"]}}
    sandbox.apply(job | {"kind": "CronJob", "spec": cron})
    stage.advise("nightly", mode="Off", **target("CronJob", "nightly", "batch"))
    before = {name: stage.wait_for_pods(name, count) for name, count in counts.items()}

    print(run(sandbox.kubeconfig, "plan", "-n", namespace).stdout)
    plan = as_json(sandbox.kubeconfig, "plan", "-n", namespace)
    rows = {row["autoscaler"]: row for row in plan["workloads"]}
    for name, row in rows.items():
        lifted = {"snug.vpa/dry-run": None, "snug.vpa/paused": None}
        change = {
            "metadata": {"annotations": lifted},
            "spec": {"updatePolicy": {"updateMode": row["mode"]}},
        }
        sandbox.patch(VPA, name, namespace, change)

    def foreseen(name):
        """What waits for a pod's age does not happen in a test."""
        return Counter(
            str(group["containers"][0]["before" if group["laterSteps"] else "after"])
            for group in rows[name]["pods"]
            for _ in group["names"]
        )

    def running(name):
        pods = [pod for pod in stage.pods(name) if is_ready(pod)]
        actual = (pod["status"]["containerStatuses"] for pod in pods)
        return Counter(str(size({"spec": {"containers": each}})) for each in actual)

    for name in counts:
        wait_for(f"{name} at {foreseen(name)}", lambda name=name: running(name) == foreseen(name))
    stage.let_pass(4)
    for name in counts:
        groups, pods = rows[name]["pods"], stage.pods(name)
        uids = {pod["metadata"]["uid"] for pod in pods}
        gone = [pod for pod in before[name] if pod["metadata"]["uid"] not in uids]
        assert running(name) == foreseen(name), name
        assert names(gone) == {n for g in groups if g["action"] == "evict" for n in g["names"]}
        restarted = [p for p in pods if p["status"]["containerStatuses"][0]["restartCount"]]
        assert names(restarted) == {n for g in groups if g["restarts"] for n in g["names"]}
        if holds := [each["reason"] for each in rows[name]["holds"]]:
            assert stage.condition(name)["reason"] in holds, name
    sandbox.kubectl("-n", namespace, "create", "job", "nightly-1", "--from=cronjob/nightly")
    (pod,) = stage.wait_for_pods("nightly", 1)
    assert size(pod) == rows["nightly"]["newPod"][0]["after"]
    assert size(pod)["requests"] == {"cpu": 500, "memory": 200 * MIB}
