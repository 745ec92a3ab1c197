"""The dashboard's pace, answers and pages, from snapshots made by hand and a moved clock."""

import asyncio
import gzip
import http.client
import json
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec
import pytest

from kubectl_vpa.dashboard import readings as kept
from kubectl_vpa.dashboard.chart import staircase
from kubectl_vpa.dashboard.readings import Readings
from kubectl_vpa.dashboard.refresh import Refresher
from kubectl_vpa.dashboard.server import is_loopback, serving
from kubectl_vpa.dashboard.snapshot import Details, Snapshot, address_of
from tests.cli.test_report_output import MARKUP, NOW, report, subject
from vpa.kube.client import ApiError
from vpa.kube.wire.state import decode_state
from vpa.model.override import Order, Override
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.sandbox import wait_for

SAMPLE = Path(__file__).parents[1] / "updater" / "samples" / "state-v1alpha1-journal.json"
WEB = "/workloads/shop/deployment/web"
NAN = math.nan


class Moved(Clock):
    at = NOW

    def host_time(self):
        return self.at

    monotonic = host_time


def snapshot(*names):
    """The first has the sample's changes and floors, a condition, a stop and an hour of usage."""
    held = {"type": "SizeHeld", "status": "True", "reason": "Quota", "message": MARKUP}
    targets = [subject(name, status={"conditions": [held]}) for name in names]
    made = report(*targets)
    made = replace(made, heading=replace(made.heading, at=NOW + HOUR))
    rows = {
        row.workload: [replace(row, resources={"requests": {"cpu": "250m"}})] for row in made.rows
    }
    workloads = {address_of(each.ref): Details(rows[each.ref], each.vpa) for each in targets}
    first = targets[0]
    record = decode_state(json.dumps(json.loads(SAMPLE.read_text())["objects"][0]).encode())
    stop = Override("shop", "all", Order.STOP, NOW)
    workloads[address_of(first.ref)] = Details(rows[first.ref], first.vpa, stop, {"": record})
    readings = Readings()
    for minute in range(60):
        readings = readings.added(NOW + minute * MINUTE, {(first.ref, "", "app", "cpu"): minute})
    return Snapshot(made, workloads, readings)


class Rig:
    """A refresher whose next read gives or raises what the test says."""

    def __init__(self, **options):
        self.clock = Moved()
        self.refresher = Refresher(
            self._read, self.clock, **{"refresh": 60, "timeout": 9} | options
        )

    async def _read(self, _):
        self.clock.at += self._took
        if isinstance(self._answer, Exception):
            raise self._answer
        return self._answer or await asyncio.Event().wait()

    def read(self, answer, took=0):
        self._answer, self._took = answer, took
        return asyncio.run(self.refresher.read_once())

    def ask(self, path, method="GET", **headers):
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=60)) as to:
            to.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
            answer = to.getresponse()
            return answer.status, answer.read(), answer.headers

    def text(self, path):
        return self.ask(path)[1].decode()


@pytest.fixture
def rig():
    rig = Rig()
    with serving(rig.refresher, "127.0.0.1", 0) as listener:
        rig.url = listener.url.rstrip("/")
        yield rig


def refused(status):
    error = FatalError("the cluster failed a request")
    error.__context__ = ApiError(status, "")
    return error


@pytest.mark.parametrize("took, pause", [(1, 60), (100, 400)])
def test_a_slow_read_lengthens_the_pause_whether_or_not_it_succeeds(took, pause):
    rig = Rig()
    assert rig.read(snapshot("web"), took) == rig.read(refused(500), took) == pause


@pytest.mark.parametrize("status", [0, 401, 403])
def test_a_first_read_that_fails_for_good_ends_it(status):
    with pytest.raises(FatalError):
        Rig().read(refused(status))


def test_a_read_that_hangs_is_given_up():
    rig = Rig(timeout=0.001)
    rig.read(None)
    assert "longer than --timeout" in rig.refresher.state.failure


def test_it_says_that_it_is_reading_until_there_is_a_snapshot(rig):
    rig.read(refused(503))
    for path in ("/", WEB, "/report.json"):
        status, body, headers = rig.ask(path)
        assert (status, headers["Refresh"]) == (503, "2")
        assert b"Reading the cluster" in body and b"the cluster failed a request" in body
    assert [rig.ask(path)[0] for path in ("/health-check", "/ready")] == [200, 503]
    rig.read(snapshot("web"))
    assert [rig.ask(path)[0] for path in ("/", WEB, "/ready")] == [200] * 3


def test_the_last_snapshot_outlives_failures_and_every_page_says_that_it_is_old(rig, capsys):
    rig.read(snapshot("web"))
    rig.clock.at += 2 * MINUTE
    assert ">2m</span> ago" in rig.text("/") and 'class="old"' not in rig.text("/")
    rig.read(ValueError("token hunter2"), took=HOUR)
    for page in map(rig.text, ("/", WEB, f"{WEB}s", "/elsewhere")):
        assert 'class="old"' in page and ">62m</span> ago" in page
        assert "unexpected ValueError" in page and "hunter2" not in page
    assert "hunter2" not in capsys.readouterr().err
    assert (rig.ask("/ready")[0], rig.ask("/report.json")[2]["Age"]) == (200, "3720")
    rig.read(snapshot("web"))
    assert 'class="old"' not in rig.text("/") and "read failed" not in rig.text("/")


@pytest.mark.parametrize("path", ["/", "/report.json"])
def test_a_compressed_answer_is_the_plain_one(rig, path):
    rig.read(snapshot("web", "api"))
    _, body, headers = rig.ask(path, Accept_Encoding="deflate, gzip")
    assert (headers["Content-Encoding"], gzip.decompress(body)) == ("gzip", rig.ask(path)[1])


HOSTS = {
    "localhost:9999": 200,
    "127.0.0.1": 200,
    "[::1]:80": 200,
    "rebound.test": 403,
    "localhost.rebound.test": 403,
    "127.0.0.1.rebound.test": 403,
    "[": 403,
}


def test_it_answers_only_reads_that_name_loopback(rig):
    rig.read(snapshot("web"))
    assert {host: rig.ask("/report.json", Host=host)[0] for host in HOSTS} == HOSTS
    assert [rig.ask("/", method)[0] for method in ("HEAD", "POST", "DELETE")] == [200, 405, 405]
    assert rig.ask("/")[2]["Content-Security-Policy"] == "frame-ancestors 'none'"
    assert not any(map(is_loopback, ("0.0.0.0", "::", "")))


def test_a_wrong_address_gets_help(rig):
    rig.read(snapshot("web", "api"))
    status, body, _ = rig.ask("/workloads/shop/statefulset/web")
    assert (status, f'href="../../..{WEB}"'.encode() in body, b"/api" in body) == (404, True, False)
    assert rig.ask("/workloads/shop/Deployment/web")[0] == 200
    assert rig.ask(f"{WEB}?period=soon")[:2] == (
        400,
        b"The period must be one of 1h, 6h, 1d, 8d, all.",
    )


def test_a_record_that_cannot_be_read_is_a_note(rig):
    made = snapshot("web")
    records = made.workloads["shop", "deployment", "web"].records
    records[""] = msgspec.structs.replace(records[""], updater=b'{"journal": [1]}')
    rig.read(made)
    assert "Note: cannot read the record shop/web" in rig.text(WEB)


STAIRS = {
    "never changed": ([], 5, [(10, 5), (20, 5), (20, 5)]),
    "one change": ([(-math.inf, 1), (15, 2)], 2, [(10, 1), (15, 1), (15, 2), (20, 2), (20, 2)]),
    "before the period": ([(-math.inf, 1), (5, 2)], 2, [(10, 2), (20, 2), (20, 2)]),
    "changed by others since": ([(-math.inf, 1), (5, 2)], 7, [(10, 2), (20, 2), (20, 7)]),
    "limit removed": ([(0, 1), (15, 0)], 0, [(10, 1), (15, 1), (15, NAN), (20, NAN), (20, NAN)]),
}


@pytest.mark.parametrize("steps, present, points", STAIRS.values(), ids=STAIRS)
def test_a_size_over_time(steps, present, points):
    assert staircase(steps, present, start=10, now=20) == points


def test_readings_are_bounded_and_show_an_outage_as_a_gap(monkeypatch):
    monkeypatch.setattr(kept, "MOST_READINGS", 4)
    readings = Readings().added(0, {"gone": 1, "old": 0})
    for at in (1, 2, 3):
        readings = readings.added(at, {"old": at})
    readings = readings.added(DAY, {"old": 9, "new": 8})
    assert readings.points("old") == [(1, 1), (2, 2), (3, 3), (DAY, NAN), (DAY, 9)]
    assert (readings.points("new"), readings.points("gone")) == ([(DAY, 8)], [])


def test_a_workloads_page_on_a_phone_keeps_names_as_text(rig, browser):
    name = MARKUP + "?{x}%2F"
    rig.read(snapshot(name, "web"))
    browser.show("", width=360, dark=True)
    browser.get(rig.url)
    link = f'#containers a[href$="{quote(name, safe="")}"]'
    browser.get(browser.one(link).get_attribute("href"))
    assert browser.texts("h1") == [f"shop/{name}"]
    assert browser.texts("#holds .badge") == ["Stopped", "Quota", "RolledBack", "RolledBack"]
    assert MARKUP in browser.texts("#holds p")[1]
    assert browser.texts("#changes td:nth-child(4)") == ["Advice", "Rollback", "Advice"]
    assert browser.texts("#changes .what")[1] == "app, memory: 600Mi/600Mi → 2Gi/2Gi"
    assert browser.texts(".snippet pre") == ["resources:\n  requests:\n    cpu: 250m"]
    cpu = ".over-time .chart:first-child path"
    marks = (browser.one(f"{cpu}.{each}").get_attribute("d") for each in ("change", "setback"))
    assert [each.count("M") for each in marks] == [2, 1]
    assert browser.one(f"{cpu}.usage").get_attribute("d").count("L") == 59
    assert (browser.texts("img"), browser.overflows(), browser.complaints()) == ([], False, [])


def test_an_open_tab_grows_old_and_a_reload_keeps_the_readers_view(rig, browser):
    rig.read(snapshot("web", "api"))
    browser.show("", height=400)
    browser.get(rig.url)
    browser.one('input[data-filter="containers"]').send_keys("web")
    browser.one("#containers tbody:not([hidden]) [data-toggle]").click()
    assert browser.texts("#freshness b") == []
    browser.execute_script(
        "const now = Date.now(); Date.now = () => now + 3 * 3600e3;"
        "document.dispatchEvent(new Event('visibilitychange'))"
    )
    assert browser.texts("#freshness b") == ["This data is old: it was read 3h ago."]
    rig.read(snapshot("api", "web", "web-2"))

    def place():
        return browser.execute_script("return containers.getBoundingClientRect().top")

    before = place()
    browser.one("#freshness button").click()
    wait_for("the reload", lambda: browser.texts('[data-count="containers"]') == ["2 of 3"])
    assert (len(browser.texts("#containers .details")), browser.texts("#freshness b")) == (1, [])
    wait_for("the same place", lambda: abs(place() - before) < 2)
    assert browser.complaints() == []
