"""`vpa stop`, `revert` and `resume` on the real control plane, as a team would use them."""

import json
from pathlib import Path

import pytest

from tests.cli.running import as_json, one_line, run
from tests.support.installed import RBAC
from tests.support.objects import advice
from vpa.kube import kinds
from vpa.sandbox import manifests, pod_script, wait_for
from vpa.sandbox.manifests import container

APP = container(cpu="1", cpu_limit="2", memory="1Gi", memory_limit="1Gi")
SMALLER = advice(cpu="300m", memory="1Gi")
QUICK = {"probation-passes": "1"}
SAMPLES = Path(__file__).parents[1] / "updater" / "samples"


def member(sandbox, namespace, role):
    """The kubeconfig of someone who has one of Kubernetes' own roles in one namespace."""
    metadata = {"namespace": namespace, "name": role}
    binding = {"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": metadata}
    binding["roleRef"] = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    binding["subjects"] = [{"kind": "ServiceAccount", **metadata}]
    sandbox.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, binding)
    return sandbox.kubeconfig_for(namespace, role)


def succeeds(kubeconfig, *words):
    result = run(kubeconfig, *words)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(("mode", "evictions"), [("Recreate", 8), ("InPlaceOrRecreate", 0)])
def test_a_team_reverts_within_its_disruption_budget(stage, mode, evictions):
    sandbox, where = stage.sandbox, ("-n", stage.namespace)
    editor = member(sandbox, stage.namespace, "edit")
    stage.deploy("web", APP, annotations={pod_script.READY_AFTER: "0.3"})
    stage.advise("web", SMALLER, mode=mode, settings=QUICK)
    stage.wait_for_size("web", 4, cpu="300m")
    stage.wait_for_reason("UpToDate")
    sandbox.apply(manifests.pod_disruption_budget(stage.namespace, "web", maxUnavailable=0))
    if evictions:
        result = run(editor, "revert", "deploy/web", *where, "--yes", "--timeout=2.5s")
        assert (result.exit_code, stage.evictions()) == (3, 4)
        stage.wait_for_reason("DisruptionBudget")
        sandbox.apply(manifests.pod_disruption_budget(stage.namespace, "web", maxUnavailable=1))
        assert stage.fewest_ready_until_sized("web", 4, cpu="1") == 3
    said = succeeds(editor, "revert", "deploy/web", *where, "--yes")
    assert said.endswith("Reverted: 4 of 4 pods are up to date\n")
    assert [p["spec"]["containers"][0]["resources"] for p in stage.pods()] == [APP["resources"]] * 4
    assert stage.evictions() == evictions
    changes = as_json(editor, "history", "deploy/web", *where)["changes"]
    assert [(each["cause"], each["pods"]) for each in changes] == [("Advice", 4), ("Revert", 4)]
    succeeds(editor, "resume", "deploy/web", *where, "--yes")
    stage.wait_for_size("web", 4, cpu="300m")


def test_a_team_has_no_say_elsewhere(chart, sandbox, namespace):
    editor, viewer = (member(sandbox, namespace, role) for role in ("edit", "view"))
    sandbox.apply(manifests.vpa(namespace, "web", mode="Off"))
    own = "-n", namespace, "--yes"
    wait_for("the role to be aggregated", lambda: run(editor, "stop", *own).exit_code == 0)
    for command in ("stop", "resume"):
        line = one_line(run(editor, command, "-n", "default", "--yes"))
        assert (
            line.startswith("vpa: you may not")
            and "overrides.snug.vpa in namespace default" in line
        )
        assert "name a namespace of yours with -n" in one_line(run(editor, command, "-A", "--yes"))
        assert "the role edit has that" in one_line(run(viewer, command, *own))
    assert "you may not list" in one_line(run(editor, "revert", "web", "-n", "default", "--yes"))
    assert (
        sandbox.list(kinds.CLUSTER_OVERRIDE.name)
        == sandbox.list(kinds.OVERRIDE.name, "default")
        == []
    )
    assert succeeds(editor, "resume", *own) == f"Resumed namespace {namespace}.\n"


def test_a_revert_by_the_name_of_an_idle_vpa_follows_the_one_that_has_the_pods(stage):
    stage.deploy("web", APP, replicas=2)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    stage.sandbox.apply(manifests.vpa(stage.namespace, "idle", mode="Off", targetRef=target))
    stage.advise("web", SMALLER, mode="InPlaceOrRecreate", settings=QUICK)
    stage.wait_for_size("web", 2, cpu="300m")
    said = succeeds(stage.sandbox.kubeconfig, "revert", "idle", "-n", stage.namespace, "--yes")
    assert said.endswith("Reverted: 2 of 2 pods are up to date\n")


def test_a_stop_does_not_wait_for_a_workload_that_has_opted_out(stage):
    stage.deploy("web", APP, replicas=1)
    stage.advise("web", SMALLER, settings={"opt-out": "true"})
    stage.wait_for_reason("OptedOut")
    succeeds(stage.sandbox.kubeconfig, "stop", "-n", stage.namespace, "--yes", "--timeout=5s")


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("state-*.json")), ids=lambda path: path.stem)
def test_the_api_server_keeps_all_of_a_stored_record(chart, sandbox, namespace, sample):
    objects = json.loads(sample.read_text())["objects"]
    (record,) = (each for each in objects if each["kind"] == kinds.STATE.name)
    sandbox.apply(record | {"metadata": {"namespace": namespace, "name": "web"}})
    assert sandbox.get(kinds.STATE.name, "web", namespace)["status"] == record["status"]
