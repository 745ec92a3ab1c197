"""`vpa demo`, as a user runs it. It starts a control plane of its own."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.integration
def test_the_demo_with_prometheus_stays_up_until_ctrl_c_and_leaves_nothing():
    command = [sys.executable, "-m", "kubectl_vpa", "demo", "--prometheus", "--keep"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            said = ""
            while "vpa simulate" not in said and (line := demo.stdout.readline()):
                said += line
            kubeconfig = Path(said.rpartition("KUBECONFIG=")[2].splitlines()[0])
            assert kubeconfig.is_file(), said
            typed = [
                line for line in said.rpartition("terminal:")[2].split("\n") if line[:1] == " "
            ]
            shell = ["/bin/sh", "-ec", "\n".join(typed)]
            tried = subprocess.check_output(shell, env={"PATH": os.defpath}, text=True)
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 130
        finally:
            demo.kill()
    assert not kubeconfig.parent.exists()
    assert "simulated" in said
    assert re.search(r"oversized +247m 363Mi +History begins", said)
    assert re.search(r"oversized .* 3 x 247m 363Mi\n", said)
    assert re.search(r"undersized .* 3 x 813m 1051Mi\n", said)
    assert re.search(r"over-quota .* False +Quota\n", said)
    assert "Container Recommendations:" in said
    assert "ResourceQuota budget" in tried
    assert re.search(r"3 workloads, .* at 5m steps", tried)
