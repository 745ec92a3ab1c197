"""What the updater learns about a pod on probation, from a real Prometheus and from a bad one."""

import logging
import subprocess
import sys

import pytest

from tests.prometheus.rig import EMPTY, login, passing_on
from tests.prometheus.victoria import on_both
from tests.support.offline import ManualClock, flags_from
from updater.flags import Flags
from updater.snapshot.prometheus import Prometheus
from updater.snapshot.readings import Question, Reading
from vpa.model.times import format_instant
from vpa.prometheus.look_back import look_back_seconds
from vpa.runtime.errors import FatalError
from vpa.sandbox.loopback import free_port
from vpa.sandbox.prometheus import Series

SECRET = "s3cr3t-w0rd"
ERRORS = 'rate(errors_total{namespace="$namespace",pod="$pod"}[$window]) > bool 0.05'


class Asker:
    """Pod `new` was changed 130 s before `now`, and was Ready 10 s later."""

    def __init__(self, space, now, values):
        self.space, self.now, self.clock = space, now, ManualClock(now)
        self.prometheus = Prometheus(flags_from(Flags, values), self.clock)

    def question(self, query="", containers=(), *, pod="new", earlier=(), others=()):
        since = self.now - 120
        return Question(self.space, pod, since, query, containers, since - 10, earlier, others)

    async def __call__(self, *arguments, **options):
        return (await self.prometheus.read({"key": self.question(*arguments, **options)}))["key"]


@pytest.fixture
def ask(prometheus, space, now):
    return Asker(space, now, login(prometheus))


@pytest.fixture
def behind(front, space, now):
    return lambda values={}: Asker(space, now, {"prometheus-address": front.url} | values)


@pytest.fixture
def count(prometheus, space, now):
    def count(name, pod, before, after, **labels):
        """A counter whose rate changes with the pod's size."""
        samples = [
            (now - 130 + at, 1e6 + at * (before if at < 0 else after))
            for at in range(-600, 131, 10)
        ]
        prometheus.write([Series(name, {"namespace": space, "pod": pod} | labels, samples)])

    return count


@pytest.fixture
def throttle(count):
    def throttle(pod, before, after, container="app", periods=10, **labels):
        labels["container"] = container
        count("container_cpu_cfs_periods_total", pod, periods, periods, **labels)
        count("container_cpu_cfs_throttled_periods_total", pod, before * 10, after * 10, **labels)

    return throttle


def shares(reading):
    return round(reading.throttled, 3), round(reading.throttled_before, 3), reading.doubt


@pytest.mark.parametrize("before, after", [(0.9, 0.1), (0.1, 0.6)])
@on_both
async def test_no_window_of_throttling_crosses_the_change(ask, throttle, before, after):
    throttle("new", before, after)
    assert shares(await ask("", ("app",), earlier=("new",))) == (after, before, "")


async def test_the_worst_lowered_container_counts_once(ask, throttle):
    for job in ("kubelet", "cadvisor"):
        throttle("new", 0, 0.5, job=job)
    throttle("new", 0, 0.2, "proxy")
    throttle("new", 0, 0.9, "unchanged")
    throttle("neighbour", 1, 1)
    assert shares(await ask("", ("app", "proxy"), earlier=("had-no-limit",))) == (0.5, 0, "")


async def test_a_container_that_was_always_throttled_hides_no_other(ask, throttle):
    throttle("new", 0, 0.4)
    throttle("new", 0.5, 0.5, "proxy")
    assert shares(await ask("", ("app", "proxy"), earlier=("new",))) == (0.4, 0, "")


async def test_an_idle_container_is_not_throttled(ask, throttle):
    throttle("new", 0, 0, periods=0)
    assert await ask("", ("app",)) == Reading()


async def test_a_container_without_series_is_a_doubt_that_hides_nothing(ask, throttle):
    throttle("new", 0, 0.5)
    reading = await ask("1", ("app", "proxy"))
    assert reading.unhealthy and shares(reading)[0] == 0.5
    assert "container proxy of pod new" in reading.doubt


@on_both
async def test_a_new_series_brings_no_throttling_of_its_start(ask, prometheus, space, now):
    labels = {"namespace": space, "pod": "new", "container": "app"}
    for name, rate in (("periods", 10), ("throttled_periods", 2)):
        samples = [(now - 90 + at, 300 + at * rate) for at in (0, 30, 60)]
        prometheus.write([Series(f"container_cpu_cfs_{name}_total", labels, samples)])
    assert shares(await ask("", ("app",))) == (0.2, 0, "")


async def test_throttling_of_a_kubelet_without_honor_labels(ask, throttle, space):
    throttle("new", 0.1, 0.6, namespace="kube-system", exported_namespace=space)
    assert shares(await ask("", ("app",), earlier=("new",))) == (0.6, 0.1, "")


async def test_throttling_waits_for_two_scrapes_after_the_change(ask, throttle, now):
    throttle("new", 0.9, 0.9)
    readings = set()
    for after in (-5, 0, 0.5, 9):
        ask.clock.at = now - 120 + after
        readings.add(await ask("", ("app",)))
    (reading,) = readings
    assert reading.throttled == 0 and "two recent scrapes" in reading.doubt


async def test_matchers_pick_the_cluster(prometheus, space, now, throttle):
    throttle("new", 0, 0.2, cluster="ours")
    throttle("new", 0, 1, cluster="theirs")
    ask = Asker(space, now, login(prometheus) | {"prometheus-label-matchers": "cluster=ours"})
    assert shares(await ask("", ("app",))) == (0.2, 0, "")


@on_both
async def test_the_health_window_begins_after_the_change(ask, count):
    count("errors_total", "new", 100, 0)
    count("errors_total", "harmed", 0, 1)
    questions = {pod: ask.question(ERRORS, pod=pod) for pod in ("new", "harmed")}
    assert await ask.prometheus.read(questions) == {
        "new": Reading(),
        "harmed": Reading(unhealthy=True),
    }


async def test_a_range_of_its_own_is_believed_once_it_lies_after_the_change(ask, count, now):
    count("errors_total", "new", 100, 0)
    query = ERRORS.replace("$window", "2m")
    doubt = f"the health query looks back to before the change until {format_instant(now)}"
    for early in (100, 0.5):
        ask.clock.at = now - early
        assert await ask(query) == Reading(doubt=doubt)
    ask.clock.at = now
    assert await ask(query) == Reading()


ANSWERS = {
    "0": (False, ""),
    "2 > bool 1": (True, ""),
    "vector(-0.1)": (True, ""),
    "1 / 0": (True, ""),
    'vector(0 / 0) or label_replace(vector(1), "a", "b", "", "")': (True, ""),
    "0 / 0": (False, "> bool"),
    "vector(0) > 1": (False, "> bool"),
    "vector(1)[1m:10s]": (False, "range vector"),
    "rate(x[$window]": (False, "parse error"),
    "rate(x[$window] offset 1s)": (False, "always looks back"),
    "max_over_time(rate(x[1m])[$window:])": (False, "always looks back"),
    "x @ 1700000000": (False, "cannot be told"),
    "rate(x[$interval])": (False, "cannot be told"),
}


@pytest.mark.parametrize("query, expected", ANSWERS.items(), ids=ANSWERS)
async def test_answers(ask, query, expected):
    unhealthy, doubt = expected
    reading = await ask(query)
    assert (reading.unhealthy, bool(reading.doubt)) == (unhealthy, bool(doubt))
    assert doubt in reading.doubt
    ask.clock.at += 1000
    assert await ask(query) == reading


async def test_other_pods_excuse_only_if_all_fail_by_name(ask, count):
    for pod, rate in {"new": 1, "sick": 1, "ill": 1, "well": 0}.items():
        count("errors_total", pod, 0, rate)
    assert await ask(ERRORS, others=("sick", "ill")) == Reading(True, others_unhealthy=True)
    for others in [(), ("sick", "well"), ("sick", "unscraped")]:
        assert await ask(ERRORS, others=others) == Reading(unhealthy=True)
    assert await ask("1 # whatever $pod does", others=("sick",)) == Reading(unhealthy=True)


async def test_a_slow_health_query_hides_neither_throttling_nor_other_workloads(
    prometheus, front, behind, throttle
):
    throttle("new", 0, 0.5)
    front.script = lambda asked: None if "slow" in asked.body else passing_on(prometheus)(asked)
    ask = behind({"prometheus-query-timeout": "1s"})
    readings = await ask.prometheus.read({n: ask.question("slow", ("app",)) for n in "abcde"})
    (reading,) = set(readings.values())
    assert shares(reading)[0] == 0.5 and "did not answer in time" in reading.doubt
    assert await ask("1") == Reading(unhealthy=True)


async def test_throttling_is_not_reported_without_its_past(prometheus, front, behind, throttle):
    throttle("new", 0.5, 0.5)
    front.script = lambda asked: (503, "") if "old" in asked.body else passing_on(prometheus)(asked)
    reading = await behind()("1", ("app",), earlier=("old",))
    assert (reading.unhealthy, reading.throttled) == (True, 0) and "HTTP 503" in reading.doubt


async def test_many_slow_workloads_end_the_asking_for_a_pass(front, behind):
    front.script = lambda asked: None if "slow" in asked.body else (200, EMPTY)
    ask = behind({"prometheus-query-timeout": "300ms"})
    assert len({await ask(f"slow{number}") for number in range(10)}) == 1
    assert sum("slow" in asked.body for asked in front.asked) <= 3


def echo(asked):
    return 422, {"status": "error", "error": f"bad {asked.headers['Authorization']} {SECRET}"}


FAILURES = {
    "wrong password": (lambda _: (401, SECRET), "refused our credentials"),
    "hanging": (lambda _: None, "did not answer in time"),
    "gateway": (lambda _: (502, "<html>"), "is failing (HTTP 502)"),
    "partial": (lambda _: (200, EMPTY | {"warnings": ["a store is down"]}), "partial response"),
    "other JSON": (lambda _: (200, {"status": "success", "data": 1}), "no list of series"),
    "huge": (lambda _: (200, EMPTY | {"padding": "x" * 2**20}), "over 1024 KiB"),
    "an echo": (echo, "bad Basic *** ***"),
}


@pytest.mark.parametrize("script, named", FAILURES.values(), ids=FAILURES)
async def test_a_bad_prometheus_is_tried_once_a_pass(front, behind, caplog, script, named):
    caplog.set_level(logging.DEBUG, "snug")
    front.script = script
    hangs = "in time" in named
    timeout = {"prometheus-query-timeout": "500ms" if hangs else "5s"}
    ask = behind({"username": "u", "password": SECRET} | timeout)
    pods = [f"pod-{number}" for number in range(200 if hangs else 2)]
    readings = await ask.prometheus.read({p: ask.question(ERRORS, ("app",), pod=p) for p in pods})
    (reading,) = set(readings.values())
    assert named in reading.doubt
    assert SECRET not in repr([reading, [vars(record) for record in caplog.records]])
    assert len(front.asked) <= 7

    front.script = lambda _: (200, EMPTY | {"data": {"result": [0, "1"]}})
    assert await ask(ERRORS) == reading
    assert await ask() == Reading()
    ask.clock.at += 60
    assert await ask(ERRORS) == Reading(unhealthy=True)


async def test_nobody_there(space, now):
    address = f"http://127.0.0.1:{free_port()}"
    ask = Asker(space, now, {"prometheus-address": address.replace("//", f"//u:{SECRET}@")})
    assert (await ask("1")).doubt == (
        f"cannot reach Prometheus at {address} (Connection refused); check --prometheus-address"
    )


async def test_without_an_address(space, now):
    ask = Asker(space, now, {})
    assert await ask("", ("app",)) == Reading()
    assert "the updater has no --prometheus-address" in (await ask("1")).doubt


@pytest.mark.parametrize("argument", ["query-timeout=0", "bearer-token-file=/no/such", "address=x"])
def test_bad_flags(front, argument):
    with pytest.raises(FatalError, match=argument.partition("=")[0]):
        flags_from(Flags, {"prometheus-address": front.url}, f"--prometheus-{argument}")


LIBRARIES = """
import asyncio, sys, updater.main
from updater.snapshot.prometheus import Clock, Flags, Prometheus, Question
from vpa.runtime.flags import parse_flags
prometheus = Prometheus(parse_flags(Flags, sys.argv[1:]), Clock())
asyncio.run(prometheus.read({"": Question("shop", "web", 0, "1", (), 0, (), ())}))
print(*sorted({"numpy", "pandas", "requests", "urllib3"} & sys.modules.keys()))
"""


def test_the_http_libraries_load_only_with_an_address_and_numpy_never(front):
    def loaded(*arguments):
        return subprocess.check_output([sys.executable, "-c", LIBRARIES, *arguments]).split()

    assert loaded() == []
    assert loaded(f"--prometheus-address={front.url}") == [b"requests", b"urllib3"]
    assert len(front.asked) == 1


LOOK_BACKS = {
    "up": 0,
    "rate(a[5m]) / rate(b[1h30m])": 5400,
    "rate(a[5m] OFFSET 1m) > b offset 2m": 360,
    "a offset -5m": 0,
    "max_over_time(rate(a[5m])[10m:1m] offset 1m)": 960,
    "max_over_time(sum(rate(a[5m])) by (pod)[10m:])": 900,
    "max_over_time((rate(a[5m]) + b)[ 10m : ])": 900,
    'rate(a[5m]) + {__name__="b"} offset 2m': 300,
    'rate(a{path=~"[0-9]d#[1d]@",offset="1"}[1m]) # [1d]': 60,
    "sum by (offset) (kafka_offset + job:offset + offset_seconds)": 0,
    "rate(a[90] @ end() offset 10)": 100,
}


@pytest.mark.parametrize("query, seconds", LOOK_BACKS.items(), ids=LOOK_BACKS)
def test_look_back(query, seconds):
    assert look_back_seconds(query) == seconds
