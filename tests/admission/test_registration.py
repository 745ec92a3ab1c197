import base64
import json

import pytest

from admission.flags import Flags
from admission.registration import Registrar, hook
from tests.support.installed import (
    REGISTRATION,
    MountedSecret,
    change_client_config,
    issue,
    registered_bundle,
    registered_hook,
)
from tests.support.offline import ManualClock
from tests.support.scripted import kubeconfig_text, refusal, scripted
from vpa.kube.client import ApiError, connect
from vpa.runtime.errors import FatalError
from vpa.runtime.flags import parse_flags
from vpa.sandbox import manifests, wait_for

KIND = "MutatingWebhookConfiguration"
NAME_LABEL = "kubernetes.io/metadata.name"


def hook_for(*words):
    return hook(parse_flags(Flags, words), b"")


@pytest.mark.parametrize("variable, namespace", [("vpa", "vpa"), ("", "kube-system")])
def test_the_service_is_in_our_namespace(monkeypatch, variable, namespace):
    monkeypatch.setenv("NAMESPACE", variable)
    assert hook_for()["clientConfig"]["service"] == {"namespace": namespace, "name": "vpa-webhook"}


@pytest.mark.parametrize("port, url", [("", "https://host"), ("8443", "https://host:8443")])
def test_an_empty_port_is_left_out(port, url):
    words = "--register-by-url", "--webhook-address=https://host", f"--webhook-port={port}"
    assert hook_for(*words)["clientConfig"]["url"] == url


SELECTORS = {
    "--v=4": [],
    "--vpa-object-namespace=a": [{"key": NAME_LABEL, "operator": "In", "values": ["a"]}],
    "--ignored-vpa-object-namespaces=a,b": [
        {"key": NAME_LABEL, "operator": "NotIn", "values": ["a", "b"]}
    ],
}


@pytest.mark.parametrize("word", SELECTORS)
def test_the_namespace_selector_follows_the_scope(word):
    assert hook_for(word)["namespaceSelector"]["matchExpressions"] == SELECTORS[word]


async def register_against(tmp_path, *answers):
    async def bundle_for(registered):
        return registered + b"+ours"

    async with scripted() as server:
        server.play(*answers)
        path, clock = tmp_path / "kubeconfig", ManualClock(0.0)
        path.write_text(kubeconfig_text(f"http://127.0.0.1:{server.port}"))
        async with connect(str(path), agent="test", qps=0, burst=0, clock=clock) as client:
            await Registrar(Flags(), client, clock).register(bundle_for)
    return server.seen


async def test_passing_errors_and_a_lost_race_are_retried(tmp_path):
    theirs = {
        "metadata": {"name": REGISTRATION, "resourceVersion": "7"},
        "webhooks": [hook(Flags(), b"theirs")],
    }
    seen = await register_against(
        tmp_path, refusal(503), {"items": []}, refusal(409), {"items": [theirs]}, {}
    )
    assert [each.method for each in seen] == ["GET", "GET", "POST", "GET", "PATCH"]
    written = json.loads(seen[-1].body)
    assert written["metadata"]["resourceVersion"] == "7"
    assert base64.b64decode(written["webhooks"][0]["clientConfig"]["caBundle"]) == b"theirs+ours"


@pytest.mark.parametrize("status, fix", [(403, "grant"), (422, "flags")])
async def test_a_definite_refusal_is_fatal(tmp_path, status, fix):
    with pytest.raises(FatalError, match=rf"cannot register {REGISTRATION} \(no way\).*{fix}"):
        await register_against(tmp_path, {"items": []}, refusal(status, "no way"))


def test_racing_replicas_register_once_and_a_restart_leaves_no_gap(sandbox, stock, tmp_path):
    flags = "--webhook-labels=team:a", "--webhook-timeout-seconds=7"
    with (
        stock.start("admission", *flags, wait=False) as first,
        stock.start("admission", *flags, wait=False) as second,
    ):
        for replica in (first, second):
            replica.wait_until_ready("/ready")
        before = sandbox.get(KIND, REGISTRATION)
        assert before["metadata"]["labels"] == {"team": "a"}
        assert registered_bundle(sandbox) == sandbox.ca_file.read_bytes()
        expected = {
            "name": "vpa.k8s.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 7,
            "reinvocationPolicy": "IfNeeded",
            "namespaceSelector": {},
        }
        assert expected.items() <= registered_hook(sandbox).items()

        second.stop()
        files, (authority, pair) = MountedSecret(tmp_path), issue()
        files.write(authority, pair.certificate, pair.key)
        with stock.start("admission", *files.flags):
            assert sandbox.get(KIND, REGISTRATION)["metadata"]["uid"] == before["metadata"]["uid"]
            # The first replica still serves its old certificate.
            assert registered_bundle(sandbox) == authority + sandbox.ca_file.read_bytes()


def test_without_a_ca_file_an_injected_bundle_is_kept(sandbox, chart, tmp_path):
    injected, _ = issue()
    no_file = f"--client-ca-file={tmp_path / 'absent'}"
    with chart.start("admission", no_file) as first:
        assert registered_bundle(sandbox) == b""
        assert "--client-ca-file" in first.log()
        change_client_config(sandbox, ca_bundle=injected)
        with chart.start("admission", no_file):
            assert registered_bundle(sandbox) == injected


def test_a_dead_webhook_that_fails_closed_lets_only_its_own_pods_in(sandbox, chart, namespace):
    flags = "--webhook-failure-policy-fail", f"--vpa-object-namespace={namespace}"
    with chart.start("admission", *flags) as webhook:

        def called():
            sandbox.apply(manifests.vpa(namespace, "web"))
            return 'resource="VPA"' in webhook.metrics()

        wait_for("the API server to call it", called)
        webhook.kill()
        with pytest.raises(ApiError, match="failed calling webhook"):
            sandbox.apply(manifests.pod(namespace, "other"))
        sandbox.apply(manifests.pod(namespace, "ours", labels={"snug.vpa/webhook": "skip"}))
        sandbox.apply(manifests.pod(namespace, "vpa-admission-controller"))
