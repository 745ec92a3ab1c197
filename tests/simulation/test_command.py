"""`vpa simulate`, as a user runs it."""

import csv
import json
import re
import time

import pytest
from click.testing import CliRunner

from kubectl_vpa.main import main
from kubectl_vpa.simulate.traces import example
from vpa.model.times import DAY
from vpa.sandbox.series import Load, Scrape

START = 1_767_225_600
NASTY = "=1+1 <img src=x onerror=alert(1)> [red]"


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False)


def as_json(*arguments):
    result = simulate(*arguments, "-o", "json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.fixture
def trace(tmp_path):
    """Two days by the hour. `web` goes from half a core to two at hour 30."""
    with (tmp_path / "usage.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["timestamp", "workload", "cpu_cores", "memory_bytes"])
        for hour in range(48):
            writer.writerow([START + hour * 3600, "web", 0.5 if hour < 30 else 2, "1Gi"])
            writer.writerow([START + hour * 3600, NASTY, "1m", "1Mi"])
    return tmp_path / "usage.csv"


def test_the_example_is_labelled_as_one(monkeypatch):
    monkeypatch.setattr(example, "_DAYS", 2)
    printed = simulate("--strategy", "adaptive").stdout
    assert printed.startswith("a generated example, not real usage: 4 workloads")
    assert "Resizes a day" in printed


def test_decisions_are_stamped_with_the_first_sample_under_them(trace, tmp_path):
    simulate(trace, "--strategy", "adaptive", "--decisions", tmp_path / "out.csv")
    header, floors, first, second, *_ = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "timestamp,workload,cpu_cores,memory_bytes"
    assert floors == f"{START + 24 * 3600},'{NASTY},0.025,262144000"
    assert first == f"{START + 24 * 3600},web,0.534,1182833994"
    assert second.startswith(f"{START + 31 * 3600},web,")


def test_json_compares_with_the_first_strategy(trace):
    document = as_json(trace, "--strategy", "classic", "--strategy", "adaptive")
    classic, adaptive = (each["scores"] for each in document["strategies"].values())
    assert (document["baseline"], document["workloadDays"]) == ("classic", 2)
    ratio = adaptive["memoryReservedOverUsed"] / classic["memoryReservedOverUsed"]
    assert adaptive["memorySaved"] == pytest.approx(1 - ratio)
    assert adaptive["memorySaved"] > 0


def test_settings_and_both_programs_flags_count(trace):
    def scores(*more):
        return as_json(trace, "--strategy", "classic", *more)["strategies"]["classic"]["scores"]

    usual = scores()
    ample = scores("--settings", "memory-margin=1")
    assert ample["memoryReservedOverUsed"] > 1.5 * usual["memoryReservedOverUsed"]
    assert scores("--recommender-flags", "--pod-recommendation-min-cpu-millicores 3000") != usual
    slow = scores("--updater-flags", "--pod-update-threshold=100")
    assert slow["cpuShortTime"] > usual["cpuShortTime"]


def test_throttling_is_scored_under_a_cpu_limit(trace, tmp_path):
    arguments = trace, "--strategy=classic", "--settings=direction=down"
    assert "Throttled" not in simulate(*arguments).stdout
    # From hour 30 `web` wants 2000m, and stays at a request of 587m.
    web = as_json(*arguments, "--cpu-limit=2")["strategies"]["classic"]["workloads"]["web"]
    assert web["throttledMinutesPerDay"] == pytest.approx(18 * 60)
    assert web["throttledDemand"] == pytest.approx(18 * (2000 - 1174) / (18 * 2000 + 6 * 500))
    printed = simulate(*arguments, "--cpu-limit=2", "--html", tmp_path / "page.html").stdout
    assert re.search(r"Throttled minutes a day +540\.0", printed)
    assert ">540.0<" in (tmp_path / "page.html").read_text()


def test_every_format_names_who_is_worse_off(trace, tmp_path, browser):
    rows = [f"{START + hour * 3600},large,9," for hour in range(48)]
    rows += [f"{START + hour * 3600},{NASTY}2,{0.5 if hour < 30 else 2}," for hour in range(48)]
    trace.write_text("\n".join(["timestamp,workload,cpu_cores,memory_bytes", *rows]))
    both = "--strategy=upstream", "--strategy=classic"
    arguments = trace, *both, "--settings=direction=down", "--guards"
    upstream, classic = json.loads(simulate(*arguments, "-o", "json").stdout)["strategies"].values()
    own, theirs = (each["workloads"][f"{NASTY}2"]["cpuShortDemand"] for each in (classic, upstream))
    loss = {"resource": "cpu", "score": "cpuShortDemand", "value": own, "baseline": theirs}
    assert (classic["worseOffCount"], classic["worseOff"]) == (1, {f"{NASTY}2": [loss]})
    assert (upstream["worseOffCount"], upstream["worseOff"]) == (0, {})

    row = [f"{NASTY}2", "classic", "CPU short, demand", f"{own:.2%}", f"{theirs:.2%}"]
    printed = " ".join(simulate(*arguments, "--html", tmp_path / "page.html").stdout.split())
    assert "Workloads worse off - 1 of 2" in printed
    assert " ".join(row) in printed
    browser.show((tmp_path / "page.html").read_text(), width=375)
    assert browser.texts("#worse-off td") == row
    assert browser.texts("#verdicts .badge") == ["2 risks are higher", "1 of 2 worse off"]
    assert len(browser.texts("#scores td.bad")) == 2
    assert browser.texts("summary") == [f"{NASTY}2", "large"]
    assert (browser.fetched(), browser.complaints(), browser.overflows()) == ([], [], False)


def test_the_halves_share_no_workload(trace):
    lines = trace.read_text().splitlines()
    more = [line.replace("web", f"w{n}") for n in range(6) for line in lines if "web" in line]
    trace.write_text("\n".join(lines + more))
    even, odd = (
        as_json(trace, "--strategy=classic", "--half", half)["strategies"]["classic"]["workloads"]
        for half in ("even", "odd")
    )
    assert len(even) + len(odd) == len(even | odd) == 8


REFUSED = {
    "two strategies' decisions": (["--decisions", "out.csv"], 2, "exactly one --strategy"),
    "overwriting": (["--html", "usage.csv"], 2, "would be overwritten"),
    "a setting without effect": (["--settings", "paused=true"], 2, "setting paused cannot bear"),
    "the strategy as a setting": (["--settings", "strategy=adaptive"], 2, "follows --strategy"),
    "a rule for no limit": (["--settings", "cpu-limit=keep"], 2, "cpu-limit needs --cpu-limit"),
    "a setting of a guard": (["--settings", "max-growth=2"], 2, "max-growth needs --guards"),
    "guards for upstream": (["--guards", "--strategy=upstream"], 2, "not apply to upstream"),
    "a profile for upstream": (
        ["--settings=profile=careful", "--strategy=upstream"],
        2,
        "profile does not apply to upstream",
    ),
    "the updater's settings": (["--updater-flags=--settings=direction=up"], 2, "own --settings"),
    "a limit below the request": (["--cpu-limit=0.9"], 2, "1 to 1000"),
    "a limit that is no number": (["--cpu-limit=nan"], 2, "1 to 1000"),
    "a bad setting": (["--settings", "cpu-half-life=1s"], 2, "1m or more"),
    "a bad flag": (["--updater-flags", "--nonsense"], 2, "unknown flag --nonsense"),
    "no such folder": (["--html", "none/page.html"], 1, "Cannot write none/page.html"),
}


@pytest.mark.parametrize("arguments, code, message", REFUSED.values(), ids=REFUSED)
def test_a_mistake_gives_one_line(trace, monkeypatch, arguments, code, message):
    monkeypatch.chdir(trace.parent)
    result = simulate(trace, *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert message in result.stderr


def test_a_day_is_too_short(trace):
    trace.write_text(trace.read_text() + f"{START},we\x1bb,1,1Gi\n")
    assert simulate(trace, "--strategy=classic").stderr.endswith("or less: we\\x1bb\n")
    trace.write_text("\n".join(trace.read_text().splitlines()[:49]))
    assert "no workload has more than a day" in simulate(trace).stderr


def test_the_page_loads_nothing_and_keeps_names_as_text(trace, tmp_path, browser):
    simulate(trace, "--html", tmp_path / "page.html")
    browser.show((tmp_path / "page.html").read_text(), width=375)
    assert browser.texts("summary") == ["web", NASTY]
    meanings = browser.texts("#scores tbody small")
    assert len(meanings) == len(browser.texts("#scores tbody tr")) and all(meanings)
    assert browser.texts("figcaption b") == ["CPU", "Memory"] * 4
    assert (browser.fetched(), browser.complaints(), browser.overflows()) == ([], [], False)


def test_a_workloads_charts_share_a_scale(trace, tmp_path):
    # Only `classic` follows the setting, and so asks for far more.
    both = "--strategy=upstream", "--strategy=classic"
    simulate(trace, *both, "--settings=cpu-margin=1", "--html", tmp_path / "page.html")
    web = (tmp_path / "page.html").read_text().split("<details")[1]
    upstream, _, classic, _ = re.findall(r'<g class="end">(.*?)</g>', web)
    assert upstream == classic and ">5<" in upstream


@pytest.mark.parametrize("owners", [True, False], ids=["by-owner", "by-name"])
def test_prometheus_gives_one_series_for_all_of_a_workloads_pods(sandbox, monkeypatch, owners):
    prometheus, now, space = sandbox.prometheus(), int(time.time()), f"simulated-{owners:d}"
    for name, cores in [("web", 0.5), ("web-api", 2)]:
        load, scrape = Load(cores, 2**30), Scrape(every_seconds=120)
        prometheus.write(scrape.deployment(space, name, load, now - 2.1 * DAY, now, owners=owners))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PROMETHEUS_USERNAME", prometheus.username)
    monkeypatch.setenv("PROMETHEUS_PASSWORD", prometheus.password)
    document = as_json(prometheus.url, "-n", space, "--history=2d", "--strategy=classic")
    workloads = document["strategies"]["classic"]["workloads"]
    assert list(workloads) == [f"{space}/web-api/app", f"{space}/web/app"]
    assert workloads[f"{space}/web/app"]["cpuReservedOverUsed"] == pytest.approx(587 / 500)
    assert document["workloadDays"] == pytest.approx(2, abs=0.02)
