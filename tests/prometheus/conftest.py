import itertools
import time

import pytest

from tests.prometheus import victoria
from tests.prometheus.rig import Front, Rig, login

NUMBERS = itertools.count(1)


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("PROMETHEUS_USERNAME", raising=False)
    monkeypatch.delenv("PROMETHEUS_PASSWORD", raising=False)


@pytest.fixture(scope="session")
def victoria_metrics():
    with victoria.running() as server:
        yield server


@pytest.fixture
def prometheus(request, sandbox):
    """VictoriaMetrics in its place, for a test that is parametrized by `on_both`."""
    other = getattr(request, "param", "") == victoria.NAME
    return request.getfixturevalue("victoria_metrics") if other else sandbox.prometheus()


@pytest.fixture
def now():
    return int(time.time())


@pytest.fixture
def space():
    """A namespace that exists only in Prometheus and in hand-filled caches."""
    return f"series-{next(NUMBERS)}"


@pytest.fixture
def front():
    with Front() as front:
        yield front


@pytest.fixture
def start(prometheus, space, now):
    def start(values=None, *, at=now, after=None):
        values = {"storage": "prometheus"} | login(prometheus) | (values or {})
        return Rig(space, values, now=at, after=after)

    return start
