"""kubectl and Snug get the same kubeconfig and environment, and ask the API server who they are."""

import asyncio
import base64
import json
import os
import pty
import ssl
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
import uvloop
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.kube.relays import LOGIN, http_connect, no_handshake, relay, socks5
from tests.support.scripted import kubeconfig_text
from vpa.kube.client import ApiError, connect
from vpa.runtime import pki
from vpa.runtime.errors import FatalError
from vpa.sandbox import loopback, manifests, programs, wait_for

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
PLUGIN_API = "client.authentication.k8s.io/v1"


class Access:
    """A kubeconfig for the sandbox, and its two users."""

    def __init__(self, sandbox, folder):
        whole = yaml.safe_load(sandbox.kubeconfig.read_text())
        self.cluster = whole["clusters"][0]["cluster"]
        self.token = whole["users"][0]["user"]["token"]
        self.port = urlsplit(self.cluster["server"]).port
        self.folder, self.path = folder, folder / "config"

    def write(self, user=None, **cluster):
        entries = {key: value for key, value in (self.cluster | cluster).items() if value}
        server = entries.pop("server")
        self.path.write_text(kubeconfig_text(server, user or {"token": self.token}, **entries))

    def plugin(self, script="", **options):
        """It answers with $TOKEN, and leaves what it was told in the file `told`."""
        answer = {"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": {"token": "%s"}}
        script += f'\necho "$KUBERNETES_EXEC_INFO" >> {self.folder}/told'
        script += f"\nprintf '{json.dumps(answer)}' $TOKEN"
        plugin = {"apiVersion": PLUGIN_API, "command": "sh", "args": ["-c", script]}
        plugin |= {"env": [{"name": "TOKEN", "value": self.token}], "interactiveMode": "Never"}
        return {"exec": plugin | options}

    def told(self):
        path = self.folder / "told"
        return list(map(json.loads, path.read_text().split())) if path.exists() else []

    @property
    def whoami(self):
        options = [f"--kubeconfig={self.path}", f"--cache-dir={self.folder}", "-o=json"]
        return [programs.find("kubectl"), "auth", "whoami", *options]

    async def kubectl(self):
        """None if it fails."""
        done = await asyncio.to_thread(
            subprocess.run, self.whoami, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
        return None if done.returncode else json.loads(done.stdout)["status"]["userInfo"]

    async def snug(self, run=uvloop.run):
        """By default on the programs' event loop."""

        async def ask():
            async with connect(str(self.path), agent="test", qps=0, burst=0) as client:
                return json.loads(await client.create(REVIEWS, {}))["status"]["userInfo"]

        return await asyncio.to_thread(run, ask())

    async def both(self):
        found = await self.kubectl()
        assert await self.snug() == found
        return found["username"]


@pytest.fixture
def access(sandbox, tmp_path, monkeypatch):
    for name in os.environ.keys() - loopback.environment().keys():
        monkeypatch.delenv(name)
    return Access(sandbox, tmp_path)


def intermediate_authority(name):
    """An authority's certificate, issued again by a root that no one is given."""
    own, root = (pki.new_authority(n, now=time.time(), lifetime_seconds=3600) for n in (name, "r"))
    old, now = x509.load_pem_x509_certificate(own.certificate), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.load_pem_x509_certificate(root.certificate).subject,
        subject_name=old.subject,
        public_key=old.public_key(),
        serial_number=1,
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(hours=1),
        extensions=list(old.extensions),
    )
    signed = builder.sign(serialization.load_pem_private_key(root.key, None), hashes.SHA256())
    return pki.KeyPair(signed.public_bytes(serialization.Encoding.PEM), own.key)


async def test_an_intermediate_certificate_is_a_ca(access, sandbox, tmp_path):
    def trust(authority):
        data = base64.b64encode(authority.certificate).decode()
        access.write(server=f"https://127.0.0.1:{port}", **{"certificate-authority-data": data})

    issuer = intermediate_authority("issuing")
    pair = pki.new_serving_certificate(issuer, ["127.0.0.1"], now=time.time(), lifetime_seconds=600)
    (tmp_path / "serving.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "serving.pem")
    onward = ssl.create_default_context(cafile=sandbox.ca_file)
    async with relay(no_handshake, access.port, tls=tls, onward_tls=onward) as (port, _):
        trust(issuer)
        assert await access.both() == "admin"
        trust(intermediate_authority("another"))
        assert await access.kubectl() is None
        with pytest.raises(ApiError, match="certificate verify failed"):
            await access.snug()


PROXIES = pytest.mark.parametrize(
    "scheme, handshake", [("http", http_connect), ("socks5", socks5)], ids=["http", "socks5"]
)


@PROXIES
async def test_a_proxy_url_reaches_a_name_that_only_the_proxy_knows(access, scheme, handshake):
    async with relay(handshake, access.port) as (port, asked):
        cluster = {
            "server": "https://api.invalid",
            "proxy-url": f"{scheme}://{LOGIN}@127.0.0.1:{port}",
        }
        access.write(**cluster, **{"tls-server-name": "localhost"})
        assert await access.both() == "admin"
        assert (await access.snug(asyncio.run))["username"] == "admin"
        assert set(asked) == {"api.invalid"}

        access.write(**cluster)
        with pytest.raises(ApiError, match=r"not valid for 'api\.invalid'"):
            await access.snug()


async def test_a_proxy_over_tls_is_checked_against_the_clusters_ca(access, sandbox):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sandbox.cert_file, sandbox.key_file)
    async with relay(http_connect, access.port, tls=tls) as (port, asked):
        access.write(**{"proxy-url": f"https://{LOGIN}@127.0.0.1:{port}"})
        for ask in (access.kubectl, access.snug):
            asked.clear()
            assert ((await ask())["username"], set(asked)) == ("admin", {"127.0.0.1"})


@PROXIES
async def test_a_proxy_that_refuses_or_is_gone_is_named_without_its_password(
    access, scheme, handshake
):
    async with relay(handshake, access.port) as (port, _):
        access.write(**{"proxy-url": f"{scheme}://me:hunter2@127.0.0.1:{port}"})
        with pytest.raises(ApiError, match=f"proxy {scheme}://127.0.0.1:{port}") as refused:
            await access.snug()
    with pytest.raises(ApiError, match=f"127.0.0.1:{port}") as gone:
        await access.snug()
    assert "hunter2" not in f"{refused.value} {gone.value}"


@pytest.mark.parametrize("host, direct", [("127.0.0.1", True), ("api.localhost", False)])
async def test_a_proxy_from_the_environment(access, monkeypatch, host, direct):
    """Go sends no loopback address to a proxy, so the ranges of NO_PROXY are tested by table."""
    access.write(server=f"https://{host}:{access.port}", **{"tls-server-name": "localhost"})
    async with relay(socks5, access.port) as (port, asked):
        monkeypatch.setenv("HTTPS_PROXY", f"socks5://{LOGIN}@127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "a.test,10.0.0.0/8,::/0")
        for ask in (access.kubectl, access.snug):
            asked.clear()
            assert ((await ask())["username"], not asked) == ("admin", direct)


async def test_impersonation(access):
    extra = {"example.com/team": ["a", "b"], "50%": ["x y"]}
    other = {"as": "zoë", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": extra}
    access.write({"token": access.token, **other})
    assert await access.both() == "zoë"
    found = await access.snug()
    assert (found["uid"], found["groups"][:2], found["extra"]) == ("7", ["dev", "ops"], extra)


async def test_groups_without_a_user_are_refused(access):
    access.write({"token": access.token, "as-groups": ["dev"]})
    assert await access.kubectl() is None
    with pytest.raises(FatalError, match="need a user's name"):
        await access.snug()


def test_a_program_has_only_the_rights_of_whom_it_impersonates(access, sandbox):
    access.write({"token": access.token, "as": "nobody"})
    with sandbox.start("updater", kubeconfig=access.path, wait=False) as updater:
        wait_for("a refusal", lambda: "not allowed to read" in updater.log())


@pytest.mark.parametrize("wanted", [True, False])
async def test_what_a_plugin_is_told(access, sandbox, wanted):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": ["a", 1]}}
    cluster = {
        "certificate-authority-data": None,
        "certificate-authority": str(sandbox.ca_file),
        "tls-server-name": "localhost",
        "extensions": [{"name": "other", "extension": {"a": "b"}}, extension],
    }
    access.write(access.plugin(provideClusterInfo=wanted), **cluster)
    assert await access.both() == "admin"
    by_kubectl, by_snug = access.told()
    assert (by_snug, "cluster" in by_snug["spec"]) == (by_kubectl, wanted)


@pytest.mark.parametrize("rival", ["exec", "tokenFile", "missing tokenFile"])
async def test_which_of_two_credentials_counts(access, sandbox, namespace, tmp_path, rival):
    theirs = yaml.safe_load(sandbox.kubeconfig_for(namespace, "default").read_text())
    if rival == "tokenFile":
        (tmp_path / "token").write_text(access.token)
    more = access.plugin() if rival == "exec" else {"tokenFile": "token"}
    access.write(theirs["users"][0]["user"] | more)
    assert (await access.both() == "admin") == (rival == "tokenFile")
    assert not access.told()


async def test_a_plugin_that_must_prompt_needs_a_terminal(access, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    access.write(access.plugin(interactiveMode="Always"))
    assert await access.kubectl() is None
    with pytest.raises(FatalError, match="standard input is not a terminal"):
        await access.snug()
    assert not access.told()


def at_a_terminal(command, typed, env=None):
    """The exit code, and what the terminal showed."""
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "r+b", buffering=0) as terminal, os.fdopen(theirs) as other_end:
        terminal.write(typed.encode())
        done = subprocess.run(
            command,
            stdin=other_end,
            stderr=other_end,
            stdout=subprocess.DEVNULL,
            env=os.environ | (env or {}),
            timeout=60,
        )
        os.set_blocking(ours, False)
        return done.returncode, (terminal.read(65536) or b"").decode()


# With no time at all for a plugin that no one attends to.
VPA = [sys.executable, "-c"]
VPA += [
    "from vpa.kube import exec_plugin; exec_plugin.UNATTENDED_SECONDS = 0\n"
    "from kubectl_vpa.main import main; main(prog_name='vpa')"
]


@pytest.mark.parametrize("mode", ["IfAvailable", "Never"])
def test_a_plugin_prompts_on_the_terminal_once(access, sandbox, namespace, mode):
    sandbox.apply(manifests.vpa(namespace, "web", mode="Off"))
    reads = "read TOKEN" if mode == "IfAvailable" else "read TYPED && exit 1"
    access.write(access.plugin(f"echo Your code: >&2; {reads}", interactiveMode=mode))
    reset = ["reset", "web", "--yes", "--timeout=0", "-n", namespace, "--kubeconfig", access.path]
    for command in (access.whoami, [*VPA, *reset]):
        code, shown = at_a_terminal(command, f"{access.token}\n")
        assert (code, shown.count("Your code:")) == (0, 1), shown
    by_kubectl, by_snug = access.told()
    assert by_snug == by_kubectl
    assert by_snug["spec"] == {"interactive": mode == "IfAvailable"}


def test_completion_prompts_for_nothing(access):
    access.write(access.plugin("echo Your code: >&2", interactiveMode="IfAvailable"))
    env = {"_VPA_COMPLETE": "bash_complete", "COMP_WORDS": "vpa explain w", "COMP_CWORD": "2"}
    assert at_a_terminal(VPA, "", env | {"KUBECONFIG": str(access.path)}) == (0, "")
    assert [each["spec"] for each in access.told()] == [{"interactive": False}]
