"""`vpa dashboard` as the chart runs it, against the real control plane and the real Prometheus."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import yaml

from tests.cli.running import one_line, run, tenant
from tests.cli.shop import Shop
from tests.cli.test_dashboard import SAMPLE
from tests.support.installed import ACCESS_KINDS, discard, render
from vpa.model.times import HOUR, format_instant
from vpa.sandbox import loopback, wait_for
from vpa.sandbox.processes import Process
from vpa.sandbox.series import Load

IN_A_POD = """
import pathlib, sys
from kubectl_vpa.main import main
from vpa.kube import credentials
credentials._SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
main()
"""
HELD = {"type": "RecommendationApplied", "status": "False", "reason": "Paused", "message": "a lull"}


@pytest.fixture
def shop(sandbox, namespace):
    """A Deployment with advice, a condition, and three changes on record."""
    shop = Shop(sandbox, namespace)
    shop.deploy()
    shop.advise(conditions=[HELD])
    record = json.loads(SAMPLE.read_text())["objects"][0]
    record["metadata"]["namespace"] = namespace
    for change, hours in zip(record["status"]["updater"]["journal"], (30, 20, 1), strict=True):
        change["at"] = change["lastAt"] = format_instant(time.time() - hours * HOUR)
    sandbox.apply(record)
    shop.page = f"/workloads/{namespace}/deployment/web"
    yield shop
    sandbox.delete_all(record["kind"], namespace)


@pytest.fixture
def dashboard(sandbox, tmp_path):
    @contextmanager
    def started(account, namespace, *arguments):
        """With a pod's credentials, and no kubeconfig."""
        token = sandbox.create("ServiceAccount", account, namespace, {}, subresource="token")
        (tmp_path / "token").write_text(token["status"]["token"])
        (tmp_path / "namespace").write_text(namespace)
        shutil.copy(sandbox.ca_file, tmp_path / "ca.crt")
        server = yaml.safe_load(sandbox.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        env = {
            "KUBECONFIG": str(tmp_path / "none"),
            "KUBERNETES_SERVICE_HOST": loopback.HOST,
            "KUBERNETES_SERVICE_PORT": server.rpartition(":")[2],
        }
        at = loopback.Endpoint(sandbox.free_port())
        command = [sys.executable, "-c", IN_A_POD, tmp_path, "dashboard", *arguments]
        command.append(f"--address={loopback.HOST}:{at.port}")
        with Process("vpa", command, log_file=tmp_path / "log", endpoint=at, env=env) as process:
            process.wait_until_ready("/ready")
            process.get = lambda path: process.endpoint.request(path)[1]
            yield process

    return started


def test_under_the_charts_account_it_lacks_nothing_and_tells_of_a_lost_permission(
    sandbox, shop, dashboard
):
    namespace, name = shop.namespace, f"{shop.namespace}-dashboard"
    objects = render("--set=dashboard.enabled=true", release=namespace, namespace=namespace)
    own = {each["kind"]: each for each in objects if each["metadata"]["name"] == name}
    sandbox.apply(*(each for kind, each in own.items() if kind in ACCESS_KINDS))
    who = f"--as=system:serviceaccount:{namespace}:{name}"
    wait_for("the role", lambda: "checkpoints" in sandbox.kubectl("auth", "can-i", "--list", who))
    sandbox.usage.set(namespace, "web", cpu="123m", memory="100Mi")
    (container,) = own["Deployment"]["spec"]["template"]["spec"]["containers"]
    try:
        with dashboard(name, namespace, *container["args"], "--refresh=100ms") as served:
            found = json.loads(served.get("/report.json"))
            assert shop.rows()["web/app"] in found["containers"]
            page = served.get(shop.page)
            for part in ("a lull", "RolledBack", 'class="setback"', 'class="usage area"'):
                assert part in page
            assert "Note:" not in page and "may not" not in str(found["notes"])
            for probe in ("livenessProbe", "readinessProbe"):
                _, option, script = container[probe]["exec"]["command"]
                script = script.replace("8080", str(served.endpoint.port))
                subprocess.run([sys.executable, option, script], check=True)

            stop = run(sandbox.kubeconfig, "stop", "web", "-n", namespace, "--yes")
            assert stop.exit_code == 0
            wait_for("the stop to show", lambda: "has been stopped" in served.get(shop.page))
            assert served.log().splitlines() == [f"Serving {served.endpoint.url}/ until Ctrl-C"]

            sandbox.delete("ClusterRoleBinding", name)
            wait_for("the failure to show", lambda: "failed: you may not list" in served.get("/"))
            assert (served.endpoint.request(shop.page)[0], served.stop()) == (200, 0)
    finally:
        discard(sandbox, "ClusterRoleBinding", name)
        discard(sandbox, "ClusterRole", name)
        sandbox.delete_all("VerticalPodAutoscalerOverride", namespace)


def test_with_prometheus_and_no_right_to_records(sandbox, shop, dashboard):
    flags = shop.remember("web", Load(0.5, 2**29), days=2)
    tenant(sandbox, shop.namespace)
    with dashboard("tenant", shop.namespace, *flags) as served:
        page = served.get(shop.page)
        assert "a lull" in page, "the conditions are the stored VPA's"
        assert "Note: You may not list verticalpodautoscalerstates" in page
        assert 'class="usage area"' in page and "since it started" not in page
        assert sandbox.prometheus().password not in page + served.get("/") + served.log()


def test_a_port_in_use_is_one_line(tmp_path):
    with socket.create_server((loopback.HOST, 0)) as taken:
        address = f"--address={loopback.HOST}:{taken.getsockname()[1]}"
        line = one_line(run(tmp_path / "none", "dashboard", address))
    assert line.startswith("vpa: cannot listen on") and line.endswith("change --address")


def test_a_first_read_that_cannot_succeed_is_one_line(tmp_path):
    result = run(tmp_path / "none", "dashboard", f"--address={loopback.HOST}:0")
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, "there is no kubeconfig" in line) == (1, True)


@pytest.mark.parametrize(
    "word, complaint",
    [
        ("--address=8080", "HOST:PORT"),
        ("--address=", "--address is empty"),
        ("--refresh=0s", "more than 0"),
        ("--cpu-price=1", "--memory-price"),
        ("hunter2", "takes no arguments"),
    ],
)
def test_a_wrong_command_line(tmp_path, word, complaint):
    line = one_line(run(tmp_path / "none", "dashboard", f"--address={loopback.HOST}:0", word), 2)
    assert complaint in line and "hunter2" not in line
