import base64
import json
import ssl
import subprocess
import sys
import time

import pytest

from tests.support.scripted import kubeconfig_text, refusal, scripted
from vpa.kube import credentials, exec_plugin
from vpa.kube.client import ApiError, connect
from vpa.kube.credentials import Credentials
from vpa.runtime import pki
from vpa.runtime.errors import FatalError

GOOD = kubeconfig_text("https://127.0.0.1:1")
PLUGIN_API = "client.authentication.k8s.io/v1"


def tokens(server):
    return [seen.headers.get("Authorization", "").partition(" ")[2] for seen in server.seen]


def plugin(*command):
    return {"exec": {"apiVersion": PLUGIN_API, "command": command[0], "args": list(command[1:])}}


@pytest.fixture(params=["tokenFile", "exec"])
def rotating(request, tmp_path):
    """A kubeconfig's user, the file behind it, and a function that gives it another token."""
    path = tmp_path / "token"

    def rotate(token):
        status = {"token": token, "expirationTimestamp": "1970-01-01T00:01:00Z"}
        answer = {"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": status}
        path.write_text(json.dumps(answer) if request.param == "exec" else f"{token}\n")

    rotate("old")
    user = plugin("cat", str(path)) if request.param == "exec" else {"tokenFile": "token"}
    return user, path, rotate


async def test_a_rotated_token_is_read_within_a_minute(server, connected, clock, rotating):
    user, _, rotate = rotating
    server.play({}, {})
    async with connected(user) as client:
        rotate("new")
        await client.get("/")
        clock.at += 61
        await client.get("/")
    assert tokens(server) == ["old", "new"]


async def test_a_refused_token_is_replaced_at_once(server, connected, clock, rotating):
    user, _, rotate = rotating
    server.play(refusal(401), {})
    async with connected(user) as client:
        rotate("new")
        clock.at += 2
        await client.get("/")
    assert tokens(server) == ["old", "new"]


async def test_a_source_that_fails_later_leaves_the_old_token(server, connected, clock, rotating):
    user, path, _ = rotating
    server.play({}, refusal(401), {})
    async with connected(user) as client:
        path.unlink()
        for _ in range(2):
            clock.at += 61 if not server.seen else 2
            await client.get("/")
    assert tokens(server) == ["old"] * 3


async def test_a_plugin_is_asked_again_only_as_its_answer_expires(
    server, connected, clock, tmp_path
):
    path = tmp_path / "answer"

    def issue(token, **status):
        answer = {"apiVersion": PLUGIN_API, "kind": "ExecCredential"}
        path.write_text(json.dumps(answer | {"status": {"token": token, **status}}))

    issue("first", expirationTimestamp="1970-01-01T00:05:00Z")
    server.play({}, {}, {})
    async with connected(plugin("cat", str(path))) as client:
        for clock.at, token in ((280, "second"), (295, "second"), (9000, "third")):
            issue(token)
            await client.get("/")
    assert tokens(server) == ["first", "second", "second"]


async def test_a_plugin_that_no_one_attends_to_is_given_up(connected, monkeypatch):
    monkeypatch.setattr(exec_plugin, "UNATTENDED_SECONDS", 0)
    monkeypatch.setattr(exec_plugin.os, "isatty", lambda _: False)
    with pytest.raises(FatalError, match="plugin does not answer"):
        async with connected(plugin("sleep", "600")):
            pass


@pytest.fixture
async def in_cluster(tmp_path, monkeypatch):
    lifetime = {"now": time.time(), "lifetime_seconds": 3600}
    authority = pki.new_authority("test", **lifetime)
    pair = pki.new_serving_certificate(authority, ["127.0.0.1"], **lifetime)
    (tmp_path / "serving.pem").write_bytes(pair.certificate + pair.key)
    (tmp_path / "ca.crt").write_bytes(authority.certificate)
    (tmp_path / "token").write_text("old")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "serving.pem")
    async with scripted(tls) as server:
        monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
        yield server


async def test_a_service_accounts_token_rotates_and_may_be_briefly_empty(
    in_cluster, tmp_path, clock
):
    in_cluster.play({}, {}, {})
    async with connect("", agent="test", qps=0, burst=0, clock=clock) as client:
        for token in ("old", "", "new"):
            (tmp_path / "token").write_text(token)
            clock.at += 61
            await client.get("/")
    assert tokens(in_cluster) == ["old", "old", "new"]


async def test_a_server_with_another_ca_gets_no_token(in_cluster, tmp_path):
    stranger = pki.new_authority("other", now=time.time(), lifetime_seconds=3600)
    (tmp_path / "ca.crt").write_bytes(stranger.certificate)
    async with connect("", agent="test", qps=0, burst=0) as client:
        with pytest.raises(ApiError, match="certificate verify failed"):
            await client.get("/")
    assert not in_cluster.seen


async def test_outside_a_cluster_the_flag_is_named(in_cluster, monkeypatch, clock):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    with pytest.raises(FatalError, match="pass --kubeconfig"):
        await Credentials("", None, clock).load()


@pytest.mark.parametrize("source", ["files", "data", "plugin"])
async def test_a_client_certificate_is_shown(tmp_path, source):
    lifetime = {"now": time.time(), "lifetime_seconds": 3600}
    # An authority has no extended usage, so it may stand for a client.
    own, authority = (pki.new_authority(name, **lifetime) for name in ("client", "test"))
    pair = pki.new_serving_certificate(authority, ["api.test"], **lifetime)
    (tmp_path / "serving.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=own.certificate.decode())
    tls.load_cert_chain(tmp_path / "serving.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    status = {"clientCertificateData": own.certificate.decode(), "clientKeyData": own.key.decode()}
    answer = {"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": status}
    (tmp_path / "answer").write_text(json.dumps(answer))
    pems = {"client-certificate": own.certificate, "client-key": own.key}
    for name, pem in pems.items():
        (tmp_path / name).write_bytes(pem)
    user = {
        "files": {name: name for name in pems},
        "data": {f"{name}-data": base64.b64encode(pem).decode() for name, pem in pems.items()},
        "plugin": plugin("cat", str(tmp_path / "answer")),
    }[source]
    cluster = {
        "certificate-authority-data": base64.b64encode(authority.certificate).decode(),
        "tls-server-name": "api.test",
    }
    async with scripted(tls) as server:
        server.play({})
        config = tmp_path / "config"
        config.write_text(kubeconfig_text(f"https://127.0.0.1:{server.port}", user, **cluster))
        async with connect(str(config), agent="test", qps=0, burst=0) as client:
            await client.get("/")
    assert tokens(server) == [""]


@pytest.mark.parametrize("skip, mode", [(True, ssl.CERT_NONE), (False, ssl.CERT_REQUIRED)])
async def test_the_server_is_verified_unless_that_is_turned_off(tmp_path, clock, skip, mode):
    text = kubeconfig_text("https://127.0.0.1:1", **{"insecure-skip-tls-verify": skip})
    (tmp_path / "config").write_text(text)
    loaded = Credentials(str(tmp_path / "config"), None, clock)
    await loaded.load()
    assert (loaded.endpoint.tls.verify_mode, loaded.endpoint.tls.check_hostname) == (mode, not skip)


def test_a_token_needs_no_kubernetes_package(tmp_path):
    (tmp_path / "config").write_text(GOOD)
    script = """
import asyncio, sys, admission.main
from vpa.kube.credentials import Clock, Credentials
asyncio.run(Credentials(sys.argv[1], None, Clock()).load())
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "config"], text=True)
    assert {"aiohttp", "kubernetes", "requests"} & set(loaded.split()) == {"aiohttp"}


BAD = {
    "no such cluster": (GOOD.replace("cluster: test", "cluster: other"), "lacks the cluster"),
    "empty": ("", "empty"),
    "a bare token": ("s3cret", "not a kubeconfig"),
    "broken YAML": (GOOD.replace("s3cret", "'s3cret"), "malformed at line"),
    "a user's key misspelt": (GOOD.replace("  user:\n", "  usr:\n"), "Expected key user"),
    "users is not a list": (GOOD.replace("users:\n-", "users:\n "), "to be a list"),
    "no current context": (GOOD.replace("current-context", "context"), "current-context"),
    "no server": (GOOD.replace("server:", "sever:"), "must be a URL"),
    "no scheme": (kubeconfig_text("127.0.0.1:1"), "must be a URL"),
    "bad port": (kubeconfig_text("https://127.0.0.1:x"), "malformed"),
    "wrapped token": (kubeconfig_text("https://127.0.0.1:1", {"token": "s3cret\nx"}), "line break"),
    "missing token file": (kubeconfig_text("https://127.0.0.1:1", {"tokenFile": "no"}), "No such"),
    "failing plugin": (kubeconfig_text("https://127.0.0.1:1", plugin("false")), "plugin failed"),
    "missing plugin": (
        kubeconfig_text(
            "https://127.0.0.1:1", {"exec": plugin("absent")["exec"] | {"installHint": "Ask Ops"}}
        ),
        "cannot run its credential plugin absent: No such file.*Ask Ops",
    ),
    "plugin prints a bare token": (
        kubeconfig_text("https://127.0.0.1:1", plugin("echo", "s3cret")),
        "no valid ExecCredential",
    ),
    "one group, not a list": (
        kubeconfig_text("https://127.0.0.1:1", {"as": "a", "as-groups": "b"}),
        "as-groups",
    ),
    "a header in a name": (kubeconfig_text("https://127.0.0.1:1", {"as": "a\nX: y"}), "line break"),
    "bad proxy": (
        kubeconfig_text("https://127.0.0.1:1", **{"proxy-url": "socks4://u:s3cret@127.0.0.1"}),
        "proxy-url must be an http, https or socks5 URL",
    ),
    "a quoted false": (
        kubeconfig_text("https://127.0.0.1:1", **{"insecure-skip-tls-verify": "false"}),
        "unquoted",
    ),
    "bad CA": (
        kubeconfig_text("https://127.0.0.1:1", **{"certificate-authority-data": "YWJj"}),
        "not valid PEM",
    ),
}


@pytest.mark.parametrize("text, cause", BAD.values(), ids=BAD)
async def test_a_bad_kubeconfig_is_explained_without_its_token(tmp_path, clock, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(FatalError, match=f"{cause}.*check --kubeconfig") as caught:
        await Credentials(str(tmp_path / "config"), None, clock).load()
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_kubeconfig_as_windows_saves_it(tmp_path, clock, encoding):
    path = tmp_path / "prod:eu"
    path.write_text(GOOD, encoding, newline="\r\n")
    loaded = Credentials(str(path), None, clock)
    await loaded.load()
    assert await loaded.authorization() == "Bearer s3cret"


@pytest.mark.parametrize("key", ["tokenFile", "client-key"])
async def test_a_secret_pasted_in_place_of_its_path_is_not_quoted(tmp_path, clock, key):
    user = {"client-certificate-data": "eA==", key: "hunter2"}
    (tmp_path / "config").write_text(kubeconfig_text("https://127.0.0.1:1", user))
    with pytest.raises(FatalError, match=f"cannot read its {key}: No such file") as raised:
        await Credentials(str(tmp_path / "config"), None, clock).load()
    assert "hunter2" not in str(raised.value)
