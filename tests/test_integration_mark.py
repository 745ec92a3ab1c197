"""Which tests `make test-quick` runs, and what becomes of one that should not be among them."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = """
import subprocess
import pytest
from vpa.sandbox import programs

@pytest.fixture
def sandbox(): pass

@pytest.fixture
def namespace(sandbox): pass

@pytest.fixture(scope="module")
def rendered():
    subprocess.run([programs.find("helm"), "version"])

def test_by_a_fixtures_fixture(namespace): pass

def test_in_a_fixture(rendered): pass

def test_by_itself():
    subprocess.run([programs.find("etcd"), "--version"])

def test_that_comes_after(): pass
"""


def test_the_mark_follows_from_fixtures_and_a_test_that_lacks_it_is_told_so(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload"]
    command += ["-p", "xdist.plugin", "-p", "tests.support.integration", "-m", "not integration"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    said = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed, 1 deselected, 1 error" in said
    assert "This test starts helm" in said
    assert "This test starts etcd" in said
