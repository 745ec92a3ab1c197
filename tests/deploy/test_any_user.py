"""OpenShift runs a pod under a user ID of its choice, which has no name and no home."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.support.installed import COMPONENTS

USER = 1000680000
UNSHARE = ["unshare", "--user", f"--map-user={USER}", "--map-group=0"]
LAUNCHER = f"""
import os, sys
env = {{k: v for k, v in os.environ.items() if k not in ("HOME", "USER", "LOGNAME")}}
check = 'test "$(id -u)" = {USER} && exec "$@"'
program = [sys.executable, "-P", "-m", *sys.argv[1:]]
os.execvpe("unshare", [*{UNSHARE}, "sh", "-c", check, "sh", *program], env)
"""


def test_the_programs_run_under_a_user_without_a_name(sandbox, chart, tmp_path):
    if subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("this machine allows no user namespaces")
    launcher = tmp_path / "as_another_user.py"
    launcher.write_text(LAUNCHER)
    options = {"launcher": launcher, "certificates": False, "wait": False}
    with ExitStack() as stack:
        running = [stack.enter_context(chart.start(name, **options)) for name in COMPONENTS]
        for process in running:
            process.wait_until_ready("/ready")
    assert [process.exit_code for process in running] == [0, 0, 0]
    assert not any("Traceback" in process.log() for process in running)
