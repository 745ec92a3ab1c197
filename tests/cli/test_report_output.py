"""The report's arithmetic and its formats, from subjects made by hand."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
import yaml
from rich.console import Console

from kubectl_vpa.output import terminal
from kubectl_vpa.report.findings.rows import Prices, rows_of
from kubectl_vpa.report.findings.totals import Heading, summarize
from kubectl_vpa.report.formats.document import as_json, as_yaml, document
from kubectl_vpa.report.formats.markdown import as_markdown
from kubectl_vpa.report.formats.page import as_html
from kubectl_vpa.report.formats.spreadsheet import as_csv
from kubectl_vpa.report.formats.table import print_table
from kubectl_vpa.report.realised import formats as realised
from kubectl_vpa.report.realised.figures import Line, Saved
from kubectl_vpa.report.targets import TargetWorkload
from kubectl_vpa.report.words import measure_cells
from tests.cli.reporting import sizer_for
from tests.cli.test_report_sizing import BIG, LESS, target_for
from tests.support.objects import advice, hpa, recommendation
from tests.support.offline import Offline, raw
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.kube.wire.pod import decode_pod
from vpa.model.reference import Ref
from vpa.model.times import DAY, format_instant
from vpa.sandbox import manifests

NOW = 1_800_000_000.0
PRICES = Prices(0.04, 0.005, "$")
# A VPA's target may have any name, whether or not there is such a workload.
MARKUP = '<img src=x onerror="document.title=1"></td>[red]|*a*_b_`c`\x1b[2J\n# [d](e)'
SIZER = sizer_for(Offline().cluster)


def subject(name="web", requests=("1", "1"), target="250m", *, status=None, **fields):
    """A pod for each CPU request. Memory fits."""
    namespace, kind = fields.get("namespace", "shop"), fields.get("kind", "Deployment")
    advised = recommendation(advice(cpu=target, memory="1Gi")) if target else {}
    vpa = manifests.vpa(namespace, name) | {"status": advised | (status or {})}
    vpa["metadata"]["generation"] = 2
    containers = (manifests.container(cpu=cpu, memory="1Gi") for cpu in requests)
    pods = [manifests.pod(namespace, name, each, nodeName="node") for each in containers]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [vpa["spec"]["targetRef"] | {"controller": True}]
    ref = Ref(namespace, kind, name)
    pods = [decode_pod(raw(pod)) for pod in pods]
    return TargetWorkload(ref, None, decode_autoscaler(raw(vpa)), pods, sizer=SIZER)


def report(*subjects, prices=None, notes=()):
    rows = [row for each in subjects for row in rows_of(each, prices, now=NOW)]
    return summarize(Heading(NOW, notes=notes), rows, prices)


def condition(type_, value, *, days=30, message=""):
    since = format_instant(NOW - days * DAY)
    return {"type": type_, "status": str(value), "lastTransitionTime": since, "message": message}


MEASURES = {
    "waste counts replicas": (["1"] * 3, "250m", "oversized", 1, 2.25, 0),
    "and so does risk": (["100m"] * 2, "250m", "at-risk", 0.1, 0, 0.3),
    "what the updater leaves alone is no waste": (["1"], "920m", "fits", 1, 0, 0),
    "nor a shortfall": (["1"], "1090m", "fits", 1, 0, 0),
    "a tenth over is not oversized": (["1"], "900m", "fits", 1, 0.1, 0),
    "nor a tenth under a risk": (["1"], "1100m", "fits", 1, 0, 0.1),
    "but no more than that": (["1"], "1101m", "at-risk", 1, 0, 0.101),
    "waste hides no starved pod": (["100m", "2", "2"], "1", "at-risk", 2, 2, 0.9),
    "no request is not zero": ([None], "250m", "no-request", None, None, None),
    "one pod without a request": ([None, None, "1"], "250m", "no-request", 1, 0.75, 0),
    "no advice is not zero": (["1"], None, "no-advice", 1, None, None),
}


@pytest.mark.parametrize("case", MEASURES.values(), ids=MEASURES)
def test_measure(case):
    requests, target, *expected = case
    (row,) = document(report(subject("web", requests, target)))["containers"]
    assert [row["cpu"][each] for each in ("finding", "request", "waste", "shortfall")] == expected


PROVIDED = condition("RecommendationProvided", True)
BEGAN = f"History begins at {format_instant(NOW - 3 * DAY)}"
CONFIDENCES = {
    "upstream, for a month": ({"conditions": [PROVIDED]}, "high"),
    "upstream, today": (
        {"conditions": [condition("RecommendationProvided", True, days=0.9)]},
        "low",
    ),
    "ours": (
        {"conditions": [PROVIDED, condition("LowConfidence", False, message=BEGAN)]},
        "medium",
    ),
    "too few samples": ({"conditions": [condition("LowConfidence", True, message=BEGAN)]}, "low"),
    "usage fails": ({"conditions": [PROVIDED, condition("UsageAvailable", False)]}, "low"),
    "the spec has changed": ({"conditions": [PROVIDED], "observedGeneration": 1}, "low"),
    "nothing says": ({}, None),
}


@pytest.mark.parametrize("status, expected", CONFIDENCES.values(), ids=CONFIDENCES)
def test_confidence(status, expected):
    assert report(subject(status=status)).rows[0].confidence == expected


@pytest.mark.parametrize("columns", [80, 160])
def test_what_was_saved_splits_no_word(columns, monkeypatch, capsys):
    monkeypatch.setattr(terminal, "console", lambda: Console(width=columns))
    saved = Saved(12345, 67890, 1, 2)
    line = Line(Ref("online-shop", "Deployment", "checkout-service"), saved, int(NOW))
    realised.print_table(realised.Realised(int(NOW), 0, "", "", "", PRICES, [line], saved, []))
    table = capsys.readouterr().out.partition("In all")[0]
    assert {"CORE-HOURS", "Deployment/checkout-service", "2027-01-15", "12,345"} <= {
        each.rstrip(",") for each in table.split()
    }
    assert max(map(len, table.splitlines())) <= columns


def test_a_workload_that_is_gone_has_no_advice_and_an_unknown_request():
    (row,) = report(subject(requests=())).rows
    assert (row.finding, row.resources) == ("no-advice", {}) and "was not found" in row.remark
    assert measure_cells("cpu", row.measures["cpu"]) == ["-"] * 5


def test_a_pod_that_is_not_on_a_node_wastes_nothing():
    web = subject(requests=["1"])
    web.pods.append(decode_pod(raw(manifests.pod("shop", "late", manifests.container(cpu="9")))))
    assert report(web).total.sums["cpu"].waste == 750


def test_totals_leave_out_what_is_unknown_and_price_no_jobs():
    subjects = [
        subject("job", ["1250m"], kind="CronJob"),
        subject("short", ["100m"], "600m"),
        subject("blind", ["8"], None, namespace="lab"),
        subject("web", ["1250m", "1250m"]),
    ]
    priced = document(report(*subjects, prices=PRICES))
    assert [row["workload"] for row in priced["containers"]] == ["web", "job", "short", "blind"]
    total, (lab, _) = priced["total"], priced["namespaces"]
    assert total["cpu"] == {"requested": 11.85, "waste": 3, "shortfall": 0.5, "wasteShare": 0.7792}
    assert total["monthly"] == {"waste": 58.4, "shortfall": 14.6, "saving": 43.8}
    assert (lab["cpu"]["waste"], lab["monthly"]["saving"]) == (None, None)

    unpriced = report(*subjects)
    assert set(document(unpriced)["total"]["monthly"].values()) == {None}
    assert "month" not in as_markdown(unpriced) + as_html(unpriced)


def keys_of(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_of, value.values()))
    return set().union(*map(keys_of, value)) if isinstance(value, list) else set()


def test_json_and_yaml_agree_and_every_field_is_documented():
    full = report(subject(MARKUP), subject("no", [None], None), prices=PRICES)
    assert json.loads(as_json(full)) == yaml.safe_load(as_yaml(full))
    assert "\x1b" not in as_json(full) + as_yaml(full)
    manual = (Path(__file__).parents[2] / "docs/report.md").read_text()
    assert {key for key in keys_of(document(full)) if f"`{key}`" not in manual} == set()


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1"])
def test_no_csv_cell_starts_a_formula(name):
    text = as_csv(report(subject(name, ["100m"], "600m"), prices=PRICES))
    (row,) = csv.DictReader(io.StringIO(text))
    for part in row["workload"].split(";"):
        assert not part.startswith(("\t", "\r")) and part.strip()[0] not in "=+-@"
    assert (row["monthly.saving"], row["cpu.usage"]) == ("-14.6", "")


def test_markdown_keeps_cluster_text_in_its_cell():
    text = as_markdown(report(subject(MARKUP), notes=[MARKUP]))
    plain = as_markdown(report(subject("web"), notes=["web"]))

    def markup(page):
        return re.findall(r"[|<>*_`\[\]#\n\x1b]", re.sub(r"\\.", "", page))

    assert markup(text) == markup(plain)
    assert "onerror" in text


def test_the_terminal_keeps_cluster_text_on_its_line(capsys):
    print_table(report(subject(MARKUP)))
    (line,) = [each for each in capsys.readouterr().out.splitlines() if "onerror" in each]
    assert "[red]" in line and "\x1b" not in line and "oversized" in line


@pytest.mark.parametrize("width", [80, 120, 1000])
def test_the_terminal_starts_with_what_matters_and_fits_its_width(capsys, monkeypatch, width):
    monkeypatch.setattr(terminal, "_PIPE_WIDTH", width)
    long = subject("payments-gateway-reconciliation-worker", namespace="platform-payments")
    print_table(report(long, subject("hungry", ["100m"]), prices=PRICES))
    lines = capsys.readouterr().out.splitlines()
    text = " ".join(" ".join(lines).split())
    assert max(map(len, lines)) <= width
    assert text.startswith("2 containers: 1 at risk, 1 oversized.")
    assert text.index("shop/hungry app: CPU: no usage is known") < text.index(long.ref.name)
    assert "- 1 -> 250m none 1.5 0" in text


def test_an_hpa_is_named_in_every_format(capsys):
    scaled = report(target_for(BIG, LESS, hpa("n", "web")))
    print_table(scaled)
    texts = (each(scaled) for each in (as_markdown, as_csv, as_yaml, as_html))
    for text in (capsys.readouterr().out, *texts):
        assert "HorizontalPodAutoscaler web" in " ".join(text.split())


def test_new_csv_columns_come_after_the_released_ones():
    columns = as_csv(report(subject())).splitlines()[0].split(",")
    assert (columns.index("memory.finding"), columns.index("remark")) == (20, 34)
    assert {"cpu.advisedRequest", "memory.advisedLimit", "memory.why", "hpa"} < {*columns[35:]}


def test_a_remark_that_many_share_is_made_once(capsys):
    failing = {"conditions": [condition("UsageAvailable", False, message="no metrics")]}
    stale = report(*(subject(name, status=failing) for name in "abc"))
    print_table(stale)
    for text in (capsys.readouterr().out, as_markdown(stale)):
        assert "shop/a app and 2 more: The advice is stale: no metrics" in text
