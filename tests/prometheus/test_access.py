"""Credentials, TLS and every way for a query to fail, against a scripted server."""

import base64
import logging
import os
import ssl
import subprocess
import sys
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from prometheus_client import CollectorRegistry, generate_latest

from recommender.flags import Flags
from recommender.sources.prometheus.connection import Connection
from recommender.sources.source import SourceError
from tests.prometheus.rig import EMPTY, Front, Rig, advice, condition
from tests.support.offline import flags_from
from vpa.runtime import pki
from vpa.runtime.errors import FatalError
from vpa.runtime.flags import parse_flags
from vpa.sandbox.loopback import free_port

SECRET = "s3cr3t-w0rd"


def connect(address, *arguments):
    flags = flags_from(Flags, {"storage": "prometheus", "prometheus-address": address}, *arguments)
    return Connection(flags.access(), CollectorRegistry())


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


async def authorization(front, connection):
    await connection.instant("up", 0)
    return front.asked[-1].headers["Authorization"]


FROM_ENVIRONMENT = {"PROMETHEUS_USERNAME": "env", "PROMETHEUS_PASSWORD": "pw\n"}
LOGINS = {
    "none": ([], {}, None),
    "flags": (["--username=u", "--password=pä:ss"], {}, basic("u:pä:ss")),
    "environment": ([], FROM_ENVIRONMENT, basic("env:pw")),
    "flags beat it": (["--username=u", "--password=p"], FROM_ENVIRONMENT, basic("u:p")),
    "half a pair does not": (["--username=u"], FROM_ENVIRONMENT, basic("env:pw")),
    "a token beats all": (["--prometheus-bearer-token=t"], FROM_ENVIRONMENT, "Bearer t"),
    "a header": (["--prometheus-header=Authorization: Key k"], {}, "Key k"),
}


@pytest.mark.parametrize("arguments, environment, sent", LOGINS.values(), ids=LOGINS)
async def test_logins(front, monkeypatch, arguments, environment, sent):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert await authorization(front, connect(front.url, *arguments)) == sent


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n"])
async def test_secret_files_rotate_however_they_were_saved(front, tmp_path, form):
    file = tmp_path / "secret"
    file.write_text("")
    token = connect(front.url, f"--prometheus-bearer-token-file={file}")
    with pytest.raises(SourceError, match="it must hold one line"):
        await token.instant("up", 0)
    password = connect(front.url, "--username=u", f"--password-file={file}")
    for secret in ("one", "two"):
        file.write_bytes(form.format(secret).encode())
        assert await authorization(front, token) == f"Bearer {secret}"
        assert await authorization(front, password) == basic(f"u:{secret}")
    file.unlink()
    with pytest.raises(SourceError, match="--password-file: No such file"):
        await password.instant("up", 0)


async def test_prefix_tenant_and_a_login_in_the_address(front):
    address = front.url.replace("//", "//u:p%40ss@") + "/mimir/prometheus/"
    headers = "--prometheus-header=X-Scope-OrgID: a|b", "--prometheus-header=X-Other=c: d"
    assert await authorization(front, connect(address, *headers)) == basic("u:p@ss")
    (asked,) = front.asked
    assert (asked.method, asked.path) == ("POST", "/mimir/prometheus/api/v1/query")
    assert (asked.headers["X-Scope-OrgID"], asked.headers["X-Other"]) == ("a|b", "c: d")
    assert asked.form.keys() == {"query", "time"}


async def test_a_proxy_that_takes_no_post(front):
    front.script = lambda asked: (405, "") if asked.method == "POST" else (200, EMPTY)
    connection = connect(front.url)
    for _ in range(2):
        assert await connection.instant("up", 0) == []
    assert [asked.method for asked in front.asked] == ["POST", "GET", "GET"]


async def test_remarks_on_style_are_no_failure(front):
    front.script = lambda _: (200, EMPTY | {"warnings": ["PromQL info: might not be a counter"]})
    assert await connect(front.url).instant("up", 0) == []


@pytest.fixture
def certificates(tmp_path):
    dates = {"now": time.time(), "lifetime_seconds": 3600}
    authority = pki.new_authority("ca", **dates)
    server = pki.new_serving_certificate(authority, ["127.0.0.1"], **dates)
    client = pki.new_authority("client", **dates)
    (tmp_path / "ca").write_bytes(authority.certificate)
    (tmp_path / "server").write_bytes(server.certificate + server.key)
    (tmp_path / "cert").write_bytes(client.certificate)
    (tmp_path / "key").write_bytes(client.key)
    return tmp_path


async def test_tls(certificates):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / "server")
    ca, cert, key = (f"--prometheus-{n}-file={certificates / n}" for n in ("ca", "cert", "key"))
    with Front(tls) as front:
        with pytest.raises(SourceError, match=r"TLS to .* \(unable to get local issuer"):
            await connect(front.url).instant("up", 0)
        assert await connect(front.url, ca).instant("up", 0) == []
        assert await connect(front.url, "--prometheus-insecure").instant("up", 0) == []
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(certificates / "cert")
        with pytest.raises(SourceError):
            await connect(front.url, ca).instant("up", 0)
        assert await connect(front.url, ca, cert, key).instant("up", 0) == []


def serving(certificates, name="server"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / name)
    return Front(tls)


def test_the_systems_roots_are_trusted_unless_a_ca_is_given(certificates):
    code = (
        "import asyncio, sys; from tests.prometheus.test_access import connect; "
        "print(asyncio.run(connect(sys.argv[1]).instant('up', 0)), flush=True); "
        "asyncio.run(connect(*sys.argv[1:]).instant('up', 0))"
    )
    # A process of its own, since the roots are read once. OpenSSL's variable moves them.
    env = {k: v for k, v in os.environ.items() if not k.endswith("_CA_BUNDLE")}
    env["SSL_CERT_FILE"] = str(certificates / "ca")
    with serving(certificates) as front:
        command = [
            sys.executable,
            "-c",
            code,
            front.url,
            f"--prometheus-ca-file={certificates}/cert",
        ]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "unable to get local issuer" in done.stderr


async def test_an_intermediate_may_be_the_ca(certificates):
    dates = {"now": time.time(), "lifetime_seconds": 3600}
    root, middle = pki.new_authority("root", **dates), pki.new_authority("middle", **dates)
    own, parent = (x509.load_pem_x509_certificate(each.certificate) for each in (middle, root))
    span = own.not_valid_before_utc, own.not_valid_after_utc
    signed = x509.CertificateBuilder(
        parent.subject, own.subject, own.public_key(), 1, *span, list(own.extensions)
    ).sign(serialization.load_pem_private_key(root.key, None), hashes.SHA256())
    server = pki.new_serving_certificate(middle, ["127.0.0.1"], **dates)
    (certificates / "below").write_bytes(server.certificate + server.key)
    (certificates / "middle").write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    with serving(certificates, "below") as front:
        connection = connect(front.url, f"--prometheus-ca-file={certificates}/middle")
        assert await connection.instant("up", 0) == []


async def test_the_ca_file_rotates(certificates):
    file = certificates / "rotating"
    file.write_bytes((certificates / "ca").read_bytes())
    with serving(certificates) as front:
        connection = connect(front.url, f"--prometheus-ca-file={file}")
        assert await connection.instant("up", 0) == []
        (certificates / "cert").replace(file)
        with pytest.raises(SourceError, match="unable to get local issuer"):
            await connection.instant("up", 0)


async def test_amazons_refusal_names_the_signing_proxy(front):
    front.script = lambda _: (403, {"message": "Missing Authentication Token"})
    front.reply_headers = {"x-amzn-RequestId": "1"}
    with pytest.raises(SourceError, match="needs SigV4, so go through a signing proxy"):
        await connect(f"{front.url}/workspaces/ws-1").instant("up", 0)
    assert [asked.path for asked in front.asked] == ["/workspaces/ws-1/api/v1/query"]


def partial(_):
    return 200, EMPTY | {"warnings": [f"store 10.0.0.1:{time.time_ns()} is down"]}


def echo(asked):
    said = f"bad {asked.headers['Authorization']} {asked.headers['X-Key']} {SECRET}"
    return 422, {"status": "error", "error": said}


FAILURES = {
    "wrong password": (lambda _: (401, SECRET), "refused our credentials (HTTP 401)"),
    "time-out": (lambda _: None, "timed out after 1s"),
    "partial": (partial, "partial response, with the warning: store N is down"),
    "partial by flag": (lambda _: (200, EMPTY | {"isPartial": True}), "partial response"),
    "a login page": (lambda _: (200, "<html>"), "not JSON"),
    "other JSON": (lambda _: (200, {"status": "success", "data": 1}), "no list of series"),
    "gateway": (lambda _: (502, "<html>"), "is failing (HTTP 502)"),
    "an echo of our headers": (echo, "failed a query (HTTP 422): bad Basic *** *** ***"),
    "nobody there": (None, "Connection refused"),
}


@pytest.mark.parametrize("script, named", FAILURES.values(), ids=FAILURES)
async def test_a_failure_is_named_retried_and_gives_no_secret_away(front, caplog, script, named):
    caplog.set_level(logging.DEBUG, "snug")
    front.script = script
    address = front.url if script else f"http://127.0.0.1:{free_port()}"
    values = {
        "storage": "prometheus",
        "prometheus-address": address.replace("//", f"//user:{SECRET}@"),
        "prometheus-header": f"X-Key: {SECRET}-2",
        "prometheus-query-timeout": "1s" if "timed out" in named else "1m",
    }
    rig = Rig("shop", values)
    rig.deploy(usage={"cpu": "10m", "memory": "10Mi"})
    for _ in range(2):
        await rig.run_pass()

    assert advice(rig.status()) is None
    for type_, value in [("UsageAvailable", "False"), ("FetchingHistory", "True")]:
        assert condition(rig.status(), type_)["status"] == value
        assert named in condition(rig.status(), type_)["message"]
    # In each pass, one attempt at history and one at the kills of child processes.
    assert len(front.asked) == (4 if script else 0)
    assert len(rig.world.client.sent("PATCH", "/status")) == 1
    logged = [vars(record) for record in caplog.records]
    assert SECRET not in repr([rig.status(), logged, generate_latest(rig.world.registry)])


REFUSED = {
    f"--prometheus-address=u:{SECRET}@127.0.0.1": "must be a URL",
    f"--prometheus-address=http://u:{SECRET}/x@127.0.0.1": "must be a URL",
    f"--prometheus-header={SECRET}": "Name: value",
    '--prometheus-label-matchers=a="b"} or up{': "label matchers",
    "--history-resolution=0": "between 1s and",
    "--prometheus-query-timeout=0": "above 0",
    "--container-name-label=a,b": "plain Prometheus name",
    "--prometheus-bearer-token-file=/no/such": "No such file",
    f"--prometheus-ca-file={__file__}": "not usable PEM",
    "--prometheus-key-file=key": "needs --prometheus-cert-file",
    "--use-external-metrics": "need --external-metrics-cpu-metric",
}


@pytest.mark.parametrize("argument, why", REFUSED.items(), ids=range(len(REFUSED)))
def test_bad_flags(argument, why):
    with pytest.raises(FatalError, match=why) as refusal:
        words = ["--storage=prometheus", "--prometheus-address=http://127.0.0.1:1", argument]
        parse_flags(Flags, words, strict=True)
    assert SECRET not in str(refusal.value)


def test_conflicting_credentials_are_warned_of():
    values = {"storage": "prometheus", "username": "u", "password": SECRET}
    flags = flags_from(Flags, values | {"prometheus-bearer-token": SECRET})
    assert list(flags.warnings()) == [
        "Prometheus gets --prometheus-bearer-token; ignoring --password"
    ]
    assert SECRET not in repr([flags, flags.access()])


def test_the_http_libraries_load_only_when_prometheus_is_used():
    code = "import sys, recommender.loop; sys.exit('prometheus_api_client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
