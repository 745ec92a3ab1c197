"""`vpa history`, and the commands that give orders, on stored objects with no updater running."""

import json
import time
from pathlib import Path

import pytest
from click.testing import _NamedTextIOWrapper

from tests.cli.running import as_json, one_line, run
from vpa.kube import kinds
from vpa.model.times import HOUR, format_instant
from vpa.sandbox import manifests

SAMPLE = Path(__file__).parents[1] / "updater" / "samples" / "state-v1alpha1-journal.json"


@pytest.fixture
def vpa(sandbox, namespace):
    """Runs a command on a workload with a rollback 30 hours ago, and a change an hour ago."""
    (record,) = (
        e for e in json.loads(SAMPLE.read_text())["objects"] if e["kind"] == kinds.STATE.name
    )
    record["metadata"] = {"namespace": namespace, "name": "sizer"}
    record["status"]["recommender"] = {"memoryPeaks": {"app": "900Mi"}}
    for change, hours in zip(record["status"]["updater"]["journal"], (30, 29.9, 1), strict=True):
        change["at"] = change["lastAt"] = format_instant(time.time() - hours * HOUR)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    app = manifests.container(memory="2Gi", memory_limit="2Gi")
    deployment = manifests.deployment(namespace, "web", app, replicas=0)
    deployment["metadata"]["labels"] = {"team": "a"}
    sandbox.apply(deployment, manifests.vpa(namespace, "sizer", targetRef=target), record)
    yield lambda *words, **options: run(sandbox.kubeconfig, *words, "-n", namespace, **options)
    sandbox.delete_all(kinds.STATE.name, namespace)


def orders(sandbox, namespace):
    return {e["metadata"]["name"]: e["spec"] for e in sandbox.list(kinds.OVERRIDE.name, namespace)}


def test_the_table(vpa):
    header, *rows, _, remark = vpa("history", "deploy/web").stdout.splitlines()
    assert " ".join(header.split()) == "TIME # CONTAINER CPU MEMORY CAUSE BY PODS OUTCOME"
    assert [" ".join(row.split()[1:]) for row in rows] == [
        "1 app 500m/1 2Gi/2Gi -> 600Mi/600Mi Advice Resize 1 RolledBack",
        "2 app 500m/1 600Mi/600Mi -> 2Gi/2Gi Rollback Resize 1 Done",
        "3 app 500m/1 -> 2/4 2Gi/2Gi Advice Resize 2 Done",
    ]
    assert remark.startswith("Change 1: pod web-")


@pytest.mark.parametrize(
    "name", ["sizer", "vpa/sizer", "web", "deployment/web", "Deployments.apps/web"]
)
def test_a_workload_or_its_vpa_may_be_named(vpa, name):
    assert len(json.loads(vpa("history", name, "-o", "json").stdout)["changes"]) == 3


@pytest.mark.parametrize(
    "command", ["history", "explain", "stop -y", "revert -y", "resume -y", "reset -y"]
)
def test_a_name_that_is_wrong(vpa, namespace, command):
    line = one_line(vpa(*command.split(), "sts/web"))
    assert line == f"vpa: there is no VPA for sts/web in namespace {namespace}; it has sizer"


def test_explain_takes_a_workload(vpa):
    assert json.loads(vpa("explain", "deploy/web", "-o", "json").stdout)["name"] == "sizer"


def test_what_changed_last_night(vpa, sandbox, namespace):
    (change,) = as_json(sandbox.kubeconfig, "history", "-A", "--since=12h", "-l", "team=a")[
        "changes"
    ]
    assert (change["namespace"], change["workload"], change["number"]) == (
        namespace,
        "Deployment/web",
        3,
    )
    assert change["after"]["app"]["limits"] == {"cpu": "4", "memory": "2Gi"}
    _, row = run(
        sandbox.kubeconfig, "history", "-A", "--since=12h", "-l", "team=a"
    ).stdout.splitlines()
    assert row.split()[1:4] == [namespace, "deployment/web", "3"]
    assert one_line(vpa("history", "--since=1m"), 0) == "vpa: no change is on record for that time"
    assert "no change" in one_line(vpa("history", "-l", "team=b"), 0)


def test_a_revert_to_a_change_warns_of_a_peak_and_a_later_order_replaces_it(
    vpa, sandbox, namespace
):
    result = vpa("revert", "deploy/web", "--to", 1, "--yes", "--wait=false")
    assert result.exit_code == 0
    assert "has used 900Mi, and may be OOM-killed at a limit of 600Mi" in result.stderr
    assert (
        orders(sandbox, namespace)["deployment.web"]["size"]["app"]["limits"]["memory"] == "600Mi"
    )
    assert vpa("stop", "web", "--yes").exit_code == 0
    assert orders(sandbox, namespace)["deployment.web"].keys() == {"action", "since", "targetRef"}
    assert "its latest is 3" in one_line(vpa("revert", "web", "--to", 9, "--yes"))


@pytest.mark.parametrize("command", ["stop", "revert"])
def test_without_an_updater_a_wait_ends_with_3(vpa, command):
    result = vpa(command, "web", "--yes", "--timeout=100ms")
    assert (result.exit_code, "see `vpa doctor`" in result.stderr) == (3, True)


def test_nothing_is_written_without_a_yes(vpa, sandbox, namespace, monkeypatch):
    assert "pass --yes" in one_line(vpa("stop"), 2)
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True, raising=False)
    assert f"Stop namespace {namespace} (1 VPA)?" in vpa("stop", input="n\n").stderr
    assert "to its template's size?" in vpa("revert", "web", input="n\n").stderr
    assert orders(sandbox, namespace) == {}


def test_a_resume_ends_its_own_order_and_names_the_others(vpa, sandbox, namespace):
    vpa("stop", "--yes")
    vpa("revert", "web", "--yes", "--wait=false")
    result = vpa("resume", "--yes")
    assert result.stdout == f"Resumed namespace {namespace}.\n"
    assert f"stays reverted until `vpa resume deployment/web -n {namespace}`" in result.stderr
    assert "no stop or revert" in vpa("resume", "--yes").stdout
    sandbox.delete(kinds.VPA.name, "sizer", namespace)
    assert vpa("resume", "deployment/web", "--yes").exit_code == 0
    assert orders(sandbox, namespace) == {}
