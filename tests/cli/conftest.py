import pytest

from tests.cli.shop import Shop


@pytest.fixture
def plain_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("PROMETHEUS_USERNAME", raising=False)
    monkeypatch.delenv("PROMETHEUS_PASSWORD", raising=False)


@pytest.fixture
def shop(sandbox, namespace):
    return Shop(sandbox, namespace)
