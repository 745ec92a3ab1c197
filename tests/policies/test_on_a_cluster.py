"""Guardrails, teams' settings and overlapping policies, with the real garbage collector."""

import json

import pytest

from tests.cli.running import as_json, run
from tests.cluster.stage import FAST, VPA, Stage, names, wait_for_lease
from tests.support.installed import discard
from tests.support.objects import policy, requests
from vpa.sandbox import manifests, wait_for

KIND, NAME = "AutoscalingPolicy", "web-deployment"
QUICK = "--recommender-interval=200ms"


@pytest.fixture
def ask(sandbox, namespace):
    """Applies a policy for this namespace."""
    here, applied = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}, set()

    def ask(name, *entries, priority=0, **asked):
        asked |= {"resourcePolicy": {"containerPolicies": list(entries)}} if entries else {}
        applied.add(name)
        spec = {"priority": priority, "namespaceSelector": here, "createAutoscalers": asked}
        return sandbox.apply(policy(name, **spec))

    yield ask
    for name in applied:
        discard(sandbox, KIND, name, "")


def cap(**most):
    return {"containerName": "*", "maxAllowed": most}


def test_a_fleet_has_guardrails_and_a_team_its_say(chart, sandbox, namespace, ask, tmp_path):
    sandbox.usage.fast_forward(behind_seconds=86400, namespace=namespace)
    sandbox.usage.set(namespace, "", cpu="500m", memory="512Mi")

    def annotate(**settings):
        texts = {f"snug.vpa/{name.replace('_', '-')}": text for name, text in settings.items()}
        sandbox.patch("Deployment", "web", namespace, {"metadata": {"annotations": texts}})

    def problem():
        return sandbox.get(KIND, "fleet").get("status", {}).get("problem")

    def spec():
        return sandbox.get(VPA, NAME, namespace)["spec"]

    with (
        chart.start("admission"),
        chart.start("recommender", QUICK) as recommender,
        chart.start("updater", FAST) as updater,
    ):
        wait_for_lease(sandbox, chart)
        stage = Stage(sandbox, namespace, updater)
        stage.deploy(replicas=2)
        ask("fleet", cap(memory="512m"), updateMode="Recreate")
        assert "did you mean 512Mi?" in wait_for("the slip to be named", problem)
        assert sandbox.list(VPA, namespace) == []

        ask("fleet", cap(cpu="300m"), updateMode="Recreate", minReplicas=3)
        wait_for("the VPA", lambda: sandbox.list(VPA, namespace))
        stage.wait_for_reason("TooFewReplicas", NAME)
        annotate(cpu_limit="sideways")
        assert "Deployment web: snug.vpa/" in stage.wait_for_reason("InvalidSettings", NAME)
        annotate(cpu_limit="remove")
        stage.wait_for_reason("TooFewReplicas", NAME)
        ask("fleet", cap(cpu="300m"), updateMode="Recreate")
        pods = stage.wait_for_size("web", 2, cpu="300m")
        assert "cpu" not in requests(pods[0], side="limits")

        annotate(opt_out="true")
        stage.wait_for_reason("OptedOut", NAME)
        assert "OptedOut" in sandbox.kubectl("get", "vpa", "-n", namespace)
        ask("fleet", updateMode="Recreate")
        wait_for("the cap to go", lambda: "resourcePolicy" not in spec())
        wait_for("more advice", lambda: "587m" in json.dumps(sandbox.get(VPA, NAME, namespace)))
        versions = [sandbox.get(VPA, NAME, namespace)["metadata"]["generation"]]
        stage.let_pass(2)
        assert names(stage.pods()) == names(pods)
        assert versions == [sandbox.get(VPA, NAME, namespace)["metadata"]["generation"]]
        sandbox.patch("Deployment", "web", namespace, {"spec": {"replicas": 3}})
        sizes = sorted(requests(pod)["cpu"] for pod in stage.wait_for_pods("web", 3))
        assert sizes == ["100m", "300m", "300m"]

        prices = ("--cpu-price=1", "--memory-price=1")
        report = as_json(sandbox.kubeconfig, "report", "-n", namespace, *prices)
        (row,) = report["containers"]
        assert (row["cpu"]["advice"], row["cpu"]["shortfall"]) == (0.587, None)
        assert (report["total"]["monthly"]["saving"], "opted out" in row["remark"]) == (None, True)
        patched = run(sandbox.kubeconfig, "report", "-n", namespace, f"--patches={tmp_path}")
        assert "it has opted out" in patched.stderr
        assert "patches for 0 workloads" in patched.stderr
        explained = as_json(sandbox.kubeconfig, "explain", "deploy/web", "-n", namespace)
        assert "OptedOut" in json.dumps(explained["pods"])

        # The ReplicaSet keeps its copy of the annotation.
        annotate(opt_out=None)
        stage.wait_for_size("web", 3, cpu="587m")
        (replica_set,) = sandbox.list("ReplicaSet", namespace)
        assert "snug.vpa/opt-out" in replica_set["metadata"]["annotations"]
        assert "Traceback" not in recommender.log() + updater.log()


def test_a_vpa_outlives_a_temporary_policy(chart, sandbox, namespace, ask):
    def vpa():
        return sandbox.get(VPA, NAME, namespace)

    def wait_for_owners(*wanted):
        def owners():
            return tuple(each["name"] for each in vpa()["metadata"]["ownerReferences"])

        wait_for(f"the owners {wanted}", lambda: owners() == wanted)
        return vpa()

    sandbox.apply(manifests.deployment(namespace, "web", replicas=0))
    ask("lasting", updateMode="Initial")
    temporary = ask("temporary", priority=1)
    # As an earlier release wrote it, with the one owner.
    owner = {"apiVersion": temporary["apiVersion"], "kind": KIND, "name": "temporary"}
    owner |= {"uid": temporary["metadata"]["uid"], "controller": True}
    own = cap(cpu="2") | {"minAllowed": {"memory": "1Gi"}}
    old = manifests.vpa(namespace, "web", mode="Off", container_policies=[own])
    old["metadata"] |= {"name": NAME, "ownerReferences": [owner], "labels": {"team": "shop"}}
    first = sandbox.apply(old)

    with chart.start("recommender", QUICK):
        assert wait_for_owners("temporary", "lasting")["metadata"]["generation"] == 1
        sandbox.delete(KIND, "temporary")
        wait_for("the other's mode", lambda: vpa()["spec"]["updatePolicy"]["updateMode"] != "Off")
        ask("temporary", cap(cpu="1"), priority=1, minReplicas=5)
        capped = wait_for_owners("temporary", "lasting")["spec"]["resourcePolicy"]
        assert capped["containerPolicies"] == [own | cap(cpu="1")]
    sandbox.delete(KIND, "temporary")
    wait_for_owners("lasting")  # With no recommender, that is the garbage collector's doing.
    with chart.start("recommender", QUICK):
        spec = first["spec"] | {"updatePolicy": {"updateMode": "Initial"}}
        wait_for("what the person wrote", lambda: vpa()["spec"] == spec)
    for key in ("uid", "labels"):
        assert vpa()["metadata"][key] == first["metadata"][key]
    sandbox.delete(KIND, "lasting")
    wait_for("the VPA to go with its last policy", lambda: not sandbox.list(VPA, namespace))
