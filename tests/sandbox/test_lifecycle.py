import signal
import subprocess
import sys
from pathlib import Path

import pytest

from vpa.kube.client import ApiError, connect
from vpa.sandbox import SandboxError, manifests, programs, wait_for
from vpa.sandbox.loopback import Endpoint, free_port
from vpa.sandbox.processes import Supervisor

PARENT = """
import sys, time
from vpa.sandbox.loopback import Endpoint
from vpa.sandbox.processes import Supervisor, scratch_directory, sigterm_as_interrupt

port = sys.argv[1]
with sigterm_as_interrupt(), scratch_directory() as folder, Supervisor(folder) as supervisor:
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", folder, port]
    supervisor.start("server", command, endpoint=Endpoint(int(port))).wait_until_ready("/")
    print(folder, flush=True)
    time.sleep(600)
"""

# Installs a helm that does nothing, but fails the first time, after leaving a file behind.
FLAKY_INSTALLER = """#!/bin/sh
PATH=/usr/bin:/bin
echo "$@" >> "$0.calls"
mkdir -p "$4/bin"
if [ "$(wc -l < "$0.calls")" -eq 1 ]; then touch "$4/debris"; echo disk full; exit 1; fi
touch "$4/bin/helm"
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_nothing_outlives_the_parent(ending):
    server = Endpoint(free_port())
    command = [sys.executable, "-c", PARENT, str(server.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        folder = Path(parent.stdout.readline().strip())
        parent.send_signal(ending)
    assert folder.name.startswith("snug-sandbox-")
    wait_for("the child to end", lambda: not server.answers("/"))
    wait_for("the folder to go", lambda: not folder.exists())


def test_a_child_that_dies_at_start_is_quoted(tmp_path):
    command = ["sh", "-c", "echo no such flag; exit 3"]
    with Supervisor(tmp_path) as supervisor:
        child = supervisor.start("child", command, endpoint=Endpoint(free_port()))
        with pytest.raises(SandboxError, match=r"(?s)child exited with code 3.*no such flag"):
            child.wait_until_ready("/")


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path


def test_without_an_installer_the_error_says_what_to_install(bare_machine):
    with pytest.raises(SandboxError, match=r"etcd, kube-apiserver.*micromamba, mamba or conda"):
        programs.find("etcd")


def test_a_failed_install_is_redone_and_a_finished_one_is_not(bare_machine):
    installer = bare_machine / "micromamba"
    installer.write_text(FLAKY_INSTALLER)
    installer.chmod(0o755)
    with pytest.raises(SandboxError, match="disk full"):
        programs.find("helm")
    helm = programs.find("helm")
    assert programs.find("helm") == helm
    assert not (helm.parent.parent / "debris").exists()
    _, call = installer.with_suffix(".calls").read_text().splitlines()
    assert call.endswith("--override-channels --channel conda-forge kubernetes-helm")


async def test_a_service_account_has_only_its_own_rights(sandbox, namespace):
    kubeconfig = sandbox.kubeconfig_for(namespace, "default")
    async with connect(str(kubeconfig), agent="test", qps=0, burst=0) as client:
        with pytest.raises(ApiError, match=f"403.*serviceaccount:{namespace}:default"):
            await client.get("/api/v1/pods")


def test_the_api_server_comes_back_with_its_data(sandbox, namespace):
    sandbox.apply(manifests.vpa(namespace, "web"))
    sandbox.stop_api_server()
    try:
        with pytest.raises(ApiError):
            sandbox.list("Pod", namespace)
    finally:
        sandbox.start_api_server()
    assert sandbox.get("VerticalPodAutoscaler", "web", namespace)
    sandbox.apply(manifests.pod(namespace, "web"))
    wait_for("a start", lambda: "startTime" in sandbox.get("Pod", "web", namespace)["status"])
