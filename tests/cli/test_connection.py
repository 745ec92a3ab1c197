import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
import yaml

from kubectl_vpa.cluster.connection import ClusterOptions, fill
from tests.cli.running import one_line, run, tenant
from tests.support.scripted import kubeconfig_text, refusal, scripted
from vpa.kube import kinds
from vpa.kube.wire.node import decode_node
from vpa.model.times import DAY
from vpa.runtime import clock
from vpa.sandbox import loopback, manifests, programs

COMMANDS = [["explain", "web"], ["doctor"], ["reset", "web", "--yes"]]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_no_cluster(sandbox, tmp_path, words):
    port = sandbox.free_port()
    (tmp_path / "config").write_text(kubeconfig_text(f"http://me:s3cret@127.0.0.1:{port}"))
    (tmp_path / "plain").write_text(kubeconfig_text(f"http://127.0.0.1:{port}"))
    line = one_line(run(tmp_path / "plain", *words))
    assert line.startswith(f"vpa: cannot reach the cluster at 127.0.0.1:{port}")
    assert "s3cret" not in one_line(run(tmp_path / "config", *words))


def test_an_outage_reads_the_same_each_time(sandbox, tmp_path):
    (tmp_path / "config").write_text(kubeconfig_text(f"https://127.0.0.1:{sandbox.free_port()}"))
    line = one_line(run(tmp_path / "config", "report"))
    assert "cannot reach the cluster" in line and "SSLContext" not in line


def test_no_kubeconfig(tmp_path):
    result = run("", "doctor", env={"HOME": str(tmp_path)})
    assert f"no kubeconfig at {tmp_path}/.kube/config" in one_line(result)


def test_an_unknown_context_lists_the_known(tmp_path):
    (tmp_path / "config").write_text(kubeconfig_text("http://127.0.0.1:1"))
    result = run(tmp_path / "config", "doctor", "--context=prod")
    assert "no context prod (there are: test)" in one_line(result)


@pytest.mark.parametrize(
    "words, status, fix",
    [(COMMANDS[0], 404, "kubectl apply -f crds/"), (COMMANDS[1], 401, "refused our credentials")],
)
async def test_a_missing_crd_and_a_bad_token(tmp_path, words, status, fix):
    async with scripted() as server:
        server.play(*[refusal(status)] * 40)
        (tmp_path / "config").write_text(kubeconfig_text(f"http://127.0.0.1:{server.port}"))
        result = await asyncio.to_thread(run, tmp_path / "config", *words)
    assert fix in one_line(result)


def test_no_permission_and_unknown_names(sandbox, namespace):
    config = tenant(sandbox, namespace)
    line = one_line(run(config, "explain", "web", "-n", "default"))
    assert "may not list verticalpodautoscalers.autoscaling.k8s.io in namespace default" in line
    line = one_line(run(config, "explain", "web"))
    assert line == f"vpa: there is no VPA web in namespace {namespace}; name another with -n"
    sandbox.apply(manifests.vpa(namespace, "shop"))
    line = one_line(run(config, "reset", "w\x1b[2Jeb", "--yes"))
    assert line == rf"vpa: there is no VPA w\x1b[2Jeb in namespace {namespace}; it has shop"


def test_kubeconfigs_merge_as_in_kubectl(sandbox, namespace, tmp_path):
    whole = yaml.safe_load(sandbox.kubeconfig.read_text())
    context = whole["contexts"][0]
    server = whole["clusters"][0]["cluster"]["server"]
    mine = {"name": context["name"], "context": context["context"] | {"namespace": namespace}}
    whole["clusters"][0]["cluster"] = {"server": server, "certificate-authority": "ca.pem"}
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "ca.pem").write_bytes(sandbox.ca_file.read_bytes())
    (tmp_path / "other" / "second").write_text(yaml.safe_dump(whole))
    (tmp_path / "first").write_text(yaml.safe_dump({"contexts": [mine]}))
    (tmp_path / "empty").touch()
    files = [tmp_path / name for name in ("absent", "empty", "first", "other/second")]
    listed = os.pathsep.join(map(str, files))
    assert f"in namespace {namespace};" in one_line(run(listed, "explain", "web"))
    alone = run(listed, "explain", "web", "--kubeconfig", files[-1])
    assert "in namespace default;" in one_line(alone)


async def test_a_tenant_gets_what_they_may_see(sandbox, namespace, capsys):
    sandbox.apply(
        manifests.vpa(namespace, "web"), manifests.deployment(namespace, "web", replicas=0)
    )
    config = tenant(sandbox, namespace, resources="verticalpodautoscalers deployments")
    async with ClusterOptions(str(config)).open() as cluster:
        nodes = cluster.watch(kinds.NODE, decode_node, scoped=False, needed_for="a guard")
        forbidden = await fill(cluster)
    (vpa,) = cluster.autoscalers
    assert cluster.workload(vpa.target).name == "web"
    assert (kinds.NODE in forbidden, nodes.available) == (True, False)
    (line,) = capsys.readouterr().err.splitlines()
    assert "replicasets.apps" in line
    assert "nodes" not in line


def complete(kubeconfig, shell, *words):
    line = " ".join(["vpa", *words])
    last = words[-1] if shell == "fish" else str(len(words))
    env = {"_VPA_COMPLETE": f"{shell}_complete", "COMP_WORDS": line, "COMP_CWORD": last}
    result = run(kubeconfig, env=env, prog_name="vpa")
    assert result.stderr == ""
    return [word for word in result.stdout.replace(",", " ").split() if word not in ("plain", "_")]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_names_are_completed_from_the_cluster(sandbox, namespace, shell):
    sandbox.apply(manifests.vpa(namespace, "web"), manifests.vpa(namespace, "shop"))
    assert complete(sandbox.kubeconfig, shell, "explain", "-n", namespace, "w") == ["web"]
    assert complete(sandbox.kubeconfig, shell, "reset", "-n", "kube-s") == ["kube-system"]
    assert complete(sandbox.kubeconfig, shell, "doc")[0] == "doctor"


def test_completion_is_silent_without_a_cluster(tmp_path):
    assert complete(tmp_path / "absent", "bash", "explain", "w") == []


def test_it_is_a_kubectl_plugin(sandbox, namespace):
    env = loopback.environment() | {"KUBECONFIG": str(sandbox.kubeconfig)}
    env["PATH"] = str(Path(sys.executable).parent)
    words = [programs.find("kubectl"), "vpa", "explain", "web", "-n", namespace]
    result = subprocess.run(words, env=env, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"vpa: there is no VPA web in namespace {namespace}")


def test_help_loads_nothing_heavy():
    words = [sys.executable, "-X", "importtime", "-m", "kubectl_vpa", "--help"]
    result = subprocess.run(words, capture_output=True, text=True, timeout=60, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"rich", "aiohttp", "numpy", "kubernetes", "pydantic"}


async def test_commands_go_by_the_api_servers_clock_as_the_programs_do(sandbox, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(clock, "time", mock.Mock(wraps=time, time=lambda: true_time() + DAY))
    async with ClusterOptions(str(sandbox.kubeconfig)).open() as cluster:
        assert cluster.clock.now() == pytest.approx(true_time(), abs=DAY / 2)
