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

# Installs the files that lie beside it.
COPYING_INSTALLER = """#!/bin/sh
PATH=/usr/bin:/bin
echo "$@" >> "$0.calls"
mkdir -p "$4/bin"
find "$(dirname "$0")" -maxdepth 1 -type f -exec cp {} "$4/bin" ';'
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
    for variable in (programs.KUBERNETES_VARIABLE, programs.HELM_VARIABLE):
        monkeypatch.delenv(variable, raising=False)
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


@pytest.mark.parametrize(
    "program, variable, version, package",
    [
        ("kubectl", programs.KUBERNETES_VARIABLE, "1.29", "kubernetes-server=1.29"),
        ("helm", programs.HELM_VARIABLE, "3", "kubernetes-helm=3"),
    ],
)
def test_a_version_that_is_asked_for_wins_over_path(
    bare_machine, monkeypatch, program, variable, version, package
):
    for name in (*programs.PROGRAMS, "micromamba"):
        (bare_machine / name).write_text(COPYING_INSTALLER)
        (bare_machine / name).chmod(0o755)
    assert programs.find(program) == bare_machine / program
    monkeypatch.setenv(variable, version)
    assert programs.find(program).parent.parent.name.endswith(f"-{version}")
    assert package in (bare_machine / "micromamba.calls").read_text().split()


@pytest.mark.parametrize(
    "program, variable, version",
    [
        *(("etcd", programs.KUBERNETES_VARIABLE, v) for v in ("1.28", "1.3", "v1.30", "1.30.2")),
        *(("helm", programs.HELM_VARIABLE, v) for v in ("2", "3.9", "../3")),
    ],
)
def test_a_bad_version_is_named(bare_machine, monkeypatch, program, variable, version):
    monkeypatch.setenv(variable, version)
    with pytest.raises(SandboxError, match=f"{variable} is '{version}'; give "):
        programs.find(program)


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
