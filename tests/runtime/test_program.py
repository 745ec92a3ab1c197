"""A whole process, as the person who starts and stops it sees it."""

import asyncio
import json
import signal
import sys
from subprocess import PIPE

import pytest
from aiohttp import web

from tests.support.scripted import hang, kubeconfig_text, refusal, scripted, until
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.loopback import Endpoint, free_port


@pytest.fixture
async def server():
    async with scripted() as server:
        yield server


@pytest.fixture
async def launch(server, tmp_path):
    children = []

    async def start(*flags, config=None):
        path, port = tmp_path / "kubeconfig", free_port()
        path.write_text(config or kubeconfig_text(f"http://127.0.0.1:{server.port}"))
        command = ["-m", "recommender", f"--kubeconfig={path}", f"--address=127.0.0.1:{port}"]
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", *command, *flags, stdout=PIPE, stderr=PIPE
        )
        child.endpoint = Endpoint(port)
        children.append(child)
        return child

    yield start
    for child in children:
        if child.returncode is None:
            child.kill()
            await child.wait()


async def ending(child):
    _, errors = await asyncio.wait_for(child.communicate(), 60)
    return child.returncode, errors.decode().splitlines()


@pytest.mark.parametrize(
    "flags, code, words",
    [
        ("--recommender-interval=60", 2, "--recommender-interval=60: '60' is not a duration"),
        ("--vpa-object-namespace=a --ignored-vpa-object-namespaces=b", 1, "give only one"),
        ("--kubeconfig={folder}/none", 1, "check --kubeconfig"),
        ("--address=127.0.0.1:{busy}", 1, "in use; change --address"),
    ],
)
async def test_bad_input_is_one_line(launch, server, tmp_path, flags, code, words):
    words_given = flags.format(folder=tmp_path, busy=server.port).split()
    found, (line,) = await ending(await launch(*words_given))
    assert (found, words in line) == (code, True), line


async def test_what_starts_upstream_costs_a_line_each(launch, server, tmp_path):
    child = await launch(f"--log-file={tmp_path}", "--update-worker-count=0")
    await until(lambda: server.seen)
    child.terminate()
    code, (log_file, workers, _) = await ending(child)
    assert (code, "WARNING Cannot write to --log-file" in log_file) == (0, True)
    assert workers.endswith("WARNING --update-worker-count=0: it must be above 0. Using 10")


async def test_a_malformed_kubeconfig_is_one_json_line_without_the_token(launch):
    child = await launch("--logging-format=json", config="users: [{user: {token: 's3cret}}]")
    code, (line,) = await ending(child)
    assert (code, "s3cret" in line) == (1, False)
    assert "malformed at line 1" in json.loads(line)["message"]


@pytest.mark.parametrize("plural", ["verticalpodautoscalers", "verticalpodautoscalercheckpoints"])
async def test_a_missing_crd_names_the_fix(launch, server, plural):
    async def answer(request):
        if request.path.endswith(plural):
            return await refusal(404)(request)
        if "watch" in request.query:
            await hang(request)
        return web.json_response({"metadata": {"resourceVersion": "1"}})

    server.play(*[answer] * 100)
    code, (line,) = await ending(await launch())
    assert code == 1
    assert line.endswith(
        f"{plural}.autoscaling.k8s.io; install the CRDs with `kubectl apply -f crds/`"
    )


async def test_help(launch):
    child = await launch("-h")
    text, _ = await child.communicate()
    assert (child.returncode, b"--recommender-interval duration (default 1m)" in text) == (0, True)


@pytest.mark.parametrize(
    "flags, number, ready", [([], signal.SIGTERM, 503), (["--leader-elect"], signal.SIGINT, 200)]
)
async def test_a_stop_while_the_api_server_hangs(launch, server, flags, number, ready):
    child = await launch(*flags)
    await until(lambda: server.seen)
    assert [child.endpoint.request(path)[0] for path in ("/health-check", "/ready")] == [200, ready]
    child.send_signal(number)
    code, (line,) = await ending(child)
    assert (code, "INFO Stopped" in line) == (0, True)


async def test_a_stop_while_the_credential_plugin_runs(launch, server, tmp_path):
    mark = tmp_path / "running"
    script = f"touch {mark}; exec sleep 100"
    plugin = {"apiVersion": "v1", "command": "sh", "args": ["-c", script]}
    child = await launch(
        config=kubeconfig_text(f"http://127.0.0.1:{server.port}", {"exec": plugin})
    )
    await until(mark.exists)
    child.terminate()
    code, (line,) = await ending(child)
    assert (code, "INFO Stopped" in line) == (0, True)


def test_a_quiet_life(sandbox, namespace):
    def passes():
        series = 'vpa_recommender_execution_latency_seconds_count{step="total"} '
        return float((plain.metrics().partition(series)[2] or "0").split()[0])

    sandbox.apply(
        manifests.deployment(namespace, "web"), manifests.vpa(namespace, "web", mode="Off")
    )
    sandbox.usage.set(namespace, "web", cpu="500m", memory="512Mi")
    flags = [f"--vpa-object-namespace={namespace}", "--recommender-interval=100ms"]
    with sandbox.start("recommender", *flags, "--logging-format=json") as plain:
        wait_for("ten passes", lambda: passes() >= 10)
        assert [json.loads(line)["message"] for line in plain.log().splitlines()] == ["Started"]
