import os

import pytest

from tests.support.offline import ManualClock
from tests.support.scripted import kubeconfig_text, scripted
from vpa.kube.client import connect


@pytest.fixture(autouse=True)
def _no_public_authorities(monkeypatch):
    """None has signed anything here, and loading them would be most of a test's work."""
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)


@pytest.fixture
def clock():
    return ManualClock(0.0)


@pytest.fixture
async def server():
    async with scripted() as server:
        yield server


@pytest.fixture
def connected(server, clock, tmp_path):
    """Opens a client of `server`, with its kubeconfig in `tmp_path`."""

    def open_client(user=None, qps=0, burst=0):
        path = tmp_path / "kubeconfig"
        path.write_text(kubeconfig_text(f"http://127.0.0.1:{server.port}", user))
        return connect(str(path), agent="vpa-test", qps=qps, burst=burst, clock=clock)

    return open_client


@pytest.fixture
async def client(connected):
    async with connected() as client:
        yield client
