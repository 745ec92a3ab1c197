"""`vpa report --realised`, on what the real updater has recorded."""

import csv
from datetime import datetime

import pytest
import yaml

from tests.cli.running import as_json, run
from tests.cluster.stage import FAST, Stage, wait_for_lease
from tests.support.objects import advice
from vpa.kube.kinds import STATE
from vpa.model.times import DAY, HOUR, format_instant
from vpa.sandbox import wait_for
from vpa.sandbox.manifests import container

PRICES = "--cpu-price=0.04", "--memory-price=0.005", "--currency=<b>"


def test_the_updater_counts_and_the_report_adds_up(sandbox, namespace, chart, browser):
    with chart.start("admission"), chart.start("updater", FAST) as updater:
        wait_for_lease(sandbox, chart)
        stage = Stage(sandbox, namespace, updater)
        stage.deploy("web", container(cpu="1", memory="1Gi"), replicas=2)
        stage.advise("off", mode="Off")
        stage.advise("web", advice(cpu="250m", memory="2Gi"), mode="InPlaceOrRecreate")

        def counted():
            records = sandbox.list(STATE.name, namespace)
            found = records[0]["status"]["updater"]["savings"] if records else {}
            return found.get("rate") == {"cpuMillis": 1500, "memoryBytes": -(2**31)} and found

        since = datetime.fromisoformat(wait_for("both pods to be counted", counted)["since"])
    # As if the pods had had that size for ten days.
    began = format_instant(since.timestamp() - 10 * DAY)
    totals = {"at": began, "millicoreSeconds": None, "mebibyteSeconds": None}
    earlier = {"since": began, "totals": totals, "midnights": None}
    sandbox.patch(STATE.name, "web", namespace, {"status": {"updater": {"savings": earlier}}})

    words = sandbox.kubeconfig, "report", "--realised", "-n", namespace, *PRICES
    report = as_json(*words)
    (web,) = report["workloads"]
    hours = (datetime.fromisoformat(report["generatedAt"]) - since).total_seconds() / HOUR + 240
    saved = {"coreHours": 1.5 * hours, "gibHours": -2 * hours, "money": 0.05 * hours}
    assert report["total"] == pytest.approx(saved | {"oomKills": 0, "rollbacks": 0}, abs=0.01)
    assert (web["workload"], web["since"], web["remark"]) == ("web", began, None)
    assert 72 <= as_json(*words, "--since=2d")["total"]["coreHours"] <= 108
    assert "no workload" in run(*words, "-l", "app=other").stderr

    def shown(output):
        return run(*words, "-o", output).stdout

    assert yaml.safe_load(shown("yaml")).keys() == report.keys()
    (row,) = csv.DictReader(shown("csv").splitlines())
    assert (list(row), round(float(row["gibHours"]))) == (list(web), -480)
    assert "Core-hours saved: 360. GiB-hours saved: -480." in shown("table")
    assert r"| \<b\>12 | 360 | -480 | 0 | 0 |" in shown("markdown")
    browser.show(shown("html"), width=390)
    assert report["cluster"] == "sandbox" and "Cluster sandbox." in browser.one("header").text
    assert browser.texts(".figure") == ["<b>12", "360", "-480", "0", "0"]
    assert not (browser.overflows() or browser.complaints())
