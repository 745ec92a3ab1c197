import itertools
import time

import pytest

from tests.prometheus.rig import Front, Rig, login

NUMBERS = itertools.count(1)


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("PROMETHEUS_USERNAME", raising=False)
    monkeypatch.delenv("PROMETHEUS_PASSWORD", raising=False)


@pytest.fixture
def prometheus(sandbox):
    return sandbox.prometheus()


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
