"""`vpa report` against the real control plane, from statuses, checkpoints and metrics."""

import json
import time

import pytest
import yaml
from click.testing import CliRunner

from kubectl_vpa.main import main
from tests.cli.running import one_line
from tests.cli.shop import BIG, MIB, VPA, Shop, steady_checkpoint
from tests.support import custom_kind
from vpa.model.times import DAY, format_instant
from vpa.sandbox import manifests

pytestmark = pytest.mark.usefixtures("plain_environment")


def test_statuses_give_advice_and_checkpoints_or_metrics_give_usage(shop):
    shop.deploy("web", replicas=3)
    shop.advise("web")
    shop.checkpoint("web", steady_checkpoint(200, 200 * MIB, days=8)[0])
    shop.deploy("api", manifests.container(cpu="100m"))
    since = format_instant(time.time() - 2 * DAY)
    upstreams = {"type": "RecommendationProvided", "status": "True", "lastTransitionTime": since}
    shop.advise("api", conditions=[upstreams])
    shop.checkpoint("api", {"version": "v1"})
    shop.sandbox.usage.set(shop.namespace, "api", cpu="180m", memory="90Mi")
    shop.deploy("alone", replicas=1)

    rows = shop.rows()
    web, api = rows.pop("web/app"), rows.pop("api/app")
    assert not rows
    assert (web["pods"], web["finding"], web["confidence"]) == (3, "oversized", "high")
    assert (web["cpu"]["waste"], web["memory"]["waste"]) == (2.25, 3 * 768 * MIB)
    assert web["cpu"]["usageSource"] == "checkpoint"
    assert 0.2 <= web["cpu"]["usage"] < 0.23
    assert 200 * MIB <= web["memory"]["usage"] < 230 * MIB
    assert (api["finding"], api["confidence"], api["cpu"]["shortfall"]) == (
        "at-risk",
        "medium",
        0.3,
    )
    assert (api["cpu"]["usage"], api["cpu"]["usageSource"]) == (0.18, "metrics")
    assert (api["memory"]["request"], api["memory"]["shortfall"]) == (None, None)
    assert list(shop.rows("-l", "app!=web")) == ["api/app"]

    table = shop.run()
    line = next(each for each in table.stdout.splitlines() if "Deployment/api" in each)
    assert " ".join(line.split()) == (
        "Deployment/api app 2 180m 100m -> 250m none 0 300m 90Mi none -> 256Mi none - - "
        "medium (2d) at risk"
    )
    assert "\x1b" not in table.stdout
    assert "lack of a VPA: 1" in table.stderr
    for name, start in {"yaml": "version: 1", "csv": "namespace,", "markdown": "# "}.items():
        assert shop.run("-o", name).stdout.startswith(start)
    page = shop.run("-o", "html").stdout
    assert "daily peaks" in page and "pods now" in page


def test_all_namespaces_are_totalled_apart(shop, sandbox):
    other = Shop(sandbox, f"{shop.namespace}-other")
    sandbox.create_namespace(other.namespace)
    try:
        for each, replicas in ((shop, 1), (other, 2)):
            each.deploy(replicas=replicas)
            each.advise()
        totals = json.loads(shop.run("-A", "-o", "json").stdout)["namespaces"]
    finally:
        sandbox.delete("Namespace", other.namespace)
        for kind in (VPA, "Pod"):
            sandbox.delete_all(kind, other.namespace)
    wasted = {each["name"]: each["cpu"]["waste"] for each in totals}
    assert (wasted[shop.namespace], wasted[other.namespace]) == (0.75, 1.5)


def test_pods_count_once_and_as_they_run(shop, sandbox):
    sidecar = manifests.container("proxy", cpu="50m")
    custom_kind.create(sandbox, shop.namespace, "fleet", BIG, sidecar)
    shop.wait_for_pods("fleet", 2)
    for name in ("first", "second"):
        shop.advise(name, targetRef=custom_kind.target_ref("fleet"))
    shop.advise("gone")

    rows = shop.rows()
    assert list(rows) == ["fleet/app", "fleet/proxy", "gone/app"]
    assert (rows["fleet/app"]["vpa"], rows["fleet/app"]["cpu"]["waste"]) == ("first", 1.5)
    assert (rows["fleet/proxy"]["cpu"]["advice"], rows["fleet/proxy"]["cpu"]["waste"]) == (
        None,
        None,
    )
    gone = rows["gone/app"]
    assert gone["finding"] == "no-advice" and "was not found" in gone["remark"]


def test_fail_above_has_its_own_exit_code_and_still_reports(shop):
    assert "nothing to judge" in shop.run("--fail-above=10%").stderr
    assert shop.run("--fail-above=10%").exit_code == 1
    shop.deploy()
    shop.advise()
    # 1.5 cores and 1.5 GiB, for 730 hours.
    priced = "--cpu-price=0.1", "--memory-price=0.1"
    for limit, code in {"75%": 0, "74.9%": 3, "220": 0, "218": 3}.items():
        result = shop.run(*priced, f"--fail-above={limit}", "-o", "json")
        assert result.exit_code == code
        assert json.loads(result.stdout)["total"]["monthly"]["waste"] == 219
    assert "219 a month" in result.stderr


def test_an_empty_result_is_one_line_and_still_a_document(shop):
    assert "no workloads in namespace" in one_line(shop.run(), 0)
    assert shop.rows() == {}
    shop.deploy(replicas=0)
    assert "--prometheus-address" in one_line(shop.run(), 0)
    assert "matches -l" in one_line(shop.run("-l", "app=other"), 0)


def test_no_cluster_and_no_permission_are_one_line_each(shop, sandbox, tmp_path):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{sandbox.free_port()}"
    (down := tmp_path / "config").write_text(yaml.safe_dump(config))
    assert "cannot reach the cluster" in one_line(shop.run(kubeconfig=down), 1)
    nobody = sandbox.kubeconfig_for(shop.namespace, "default")
    assert "you may not list pods" in one_line(shop.run(kubeconfig=nobody), 1)


def test_advice_is_shown_without_any_source_of_usage(shop):
    shop.deploy()
    shop.advise()
    reader = shop.reader_of("verticalpodautoscalers", "pods", "deployments", "replicasets")
    result = shop.run("-o", "json", kubeconfig=reader)
    (row,) = json.loads(result.stdout)["containers"]
    assert (row["cpu"]["waste"], row["cpu"]["usage"]) == (1.5, None)
    assert "usage is missing" in result.stderr and "grant that permission" in result.stderr


WRONG = {
    "--cpu-price=1": "both --cpu-price and --memory-price",
    "--cpu-price=nan --memory-price=1": "0 or more",
    "--fail-above=30": "write 30%",
    "--fail-above=lots": "such as 30%",
    "--password=hunter2": "without --prometheus-address",
    "--password=a hunter2": "no arguments",
    "--prometheus-address=ftp://me:hunter2@127.0.0.1": "must be a URL",
}


@pytest.mark.parametrize("words, hint", WRONG.items(), ids=list(WRONG))
def test_a_wrong_command_line_is_refused_before_any_connection(words, hint, tmp_path):
    result = CliRunner().invoke(main, ["report", f"--kubeconfig={tmp_path}/none", *words.split()])
    assert hint in one_line(result, 2)
    assert "hunter2" not in result.stderr
