"""A pytest plugin that parts the quick tests from those which need more than the virtualenv.

The latter have the mark `integration`. It follows from a test's fixtures, so only a test that
starts such a program by itself has to be marked. For all others the programs are replaced by stubs
that fail the test, so that the mistake shows on a machine that has the real ones too.
"""

import os
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from vpa.sandbox.programs import PROGRAMS

MARK = "integration"
# Every fixture that needs a control plane, Prometheus or Helm is built on `sandbox`.
FIXTURES = {"sandbox", "real_node", "browser"}
STUBBED = (*PROGRAMS, "chromium", "chromedriver")
STUBS = pytest.StashKey[Path]()


def pytest_configure(config):
    config.addinivalue_line(
        "markers", f"{MARK}: needs a control plane, Prometheus, Helm or a browser"
    )
    temporary = TemporaryDirectory(prefix="snug-stubs-")
    config.add_cleanup(temporary.cleanup)
    folder = config.stash[STUBS] = Path(temporary.name)
    for program in STUBBED:
        record = shlex.quote(str(folder / "started"))
        (folder / program).write_text(f"#!/bin/sh\necho {program} > {record}\nexit 1\n")
        (folder / program).chmod(0o755)


def pytest_itemcollected(item):
    if FIXTURES.intersection(item.fixturenames):
        item.add_marker(MARK)
    # In `make test` one worker has the control plane, and mostly waits. The other has the rest.
    item.add_marker(pytest.mark.xdist_group(MARK if item.get_closest_marker(MARK) else "quick"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook, since an autouse fixture would come after the fixtures of a wider scope."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker(MARK):
            patch.setenv("PATH", str(item.config.stash[STUBS]), prepend=os.pathsep)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Also if the test has swallowed the stub's failure, or a child process has met it."""
    report = yield
    record = item.config.stash[STUBS] / "started"
    if record.exists():
        report.outcome = "failed"
        report.longrepr = (
            f"This test starts {record.read_text().strip()}, which `make test-quick` must do "
            f"without. Use the fixture `sandbox`, or add @pytest.mark.{MARK}."
        )
        record.unlink()
    return report
