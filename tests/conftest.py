import itertools
import signal
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.installed import install_chart, install_stock
from tests.vm.node import start_real_node
from vpa.sandbox import Sandbox

settings.register_profile("snug", derandomize=True, deadline=None)
settings.load_profile("snug")

HERE = Path(__file__).parent
NAMESPACE_NUMBERS = itertools.count(1)


def pytest_addoption(parser):
    parser.addoption("--real-node", action="store_true", help="set by `make e2e`")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would each program that a test interrupts.
    # A handler that does nothing is the same to pytest, but children do not inherit it.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


def pytest_ignore_collect(collection_path, config):
    real_only = collection_path.parent == HERE and collection_path.name in ("e2e", "image")
    return (real_only and not config.getoption("--real-node")) or None


@pytest.fixture(scope="session")
def real_node(request):
    """None where nodes are simulated."""
    with start_real_node() if request.config.getoption("--real-node") else nullcontext() as node:
        yield node


@pytest.fixture(scope="session")
def sandbox(real_node):
    """One control plane for all tests. A test undoes what it does outside its namespace."""
    with nullcontext(real_node.sandbox) if real_node else Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def namespace(sandbox):
    """The name of a fresh namespace."""
    name = f"test-{next(NAMESPACE_NUMBERS)}"
    sandbox.create_namespace(name)
    yield name
    sandbox.usage.reset(name)
    sandbox.usage.reset()
    # A terminating namespace takes no new pods. Its controller waits 5 s before it empties it,
    # too late to keep this test's pods and VPAs out of the next test's way.
    sandbox.delete("Namespace", name)
    for kind in ("VerticalPodAutoscaler", "Pod"):
        sandbox.delete_all(kind, name)


@pytest.fixture(scope="session")
def chart(sandbox):
    """Starts the programs as the Helm chart's ServiceAccounts, with the chart's arguments."""
    return install_chart(sandbox)


@pytest.fixture(scope="session")
def stock(sandbox):
    """Starts the programs with no more permissions than upstream's manifests grant."""
    return install_stock(sandbox)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """One Chromium for all tests, since its first page takes seconds. Each begins with `show`."""
    from tests.support.browser import start_browser  # Selenium is slow to load.

    with start_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture(autouse=True)
def _tidy_after_dead_webhooks(request):
    used = {"chart", "stock"} & set(request.fixturenames)
    installations = [request.getfixturevalue(name) for name in used]
    yield
    for installation in installations:
        installation.tidy()
