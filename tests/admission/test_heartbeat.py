import json
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from admission.flags import Flags
from admission.heartbeat import Heartbeat
from admission.registration import hook
from tests.support.installed import LEASES, change_client_config, issue, registered_hook
from tests.support.scripted import kubeconfig_text, refusal, scripted
from vpa.kube.client import ApiError, connect
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.webhooks import PROBLEM_ANNOTATION, UNCHECKED_ANNOTATION, Identity, Registration
from vpa.model.autoscaler import Autoscaler
from vpa.model.trust import certificates_in, distrust
from vpa.runtime.clock import Clock
from vpa.sandbox import wait_for

HOST = "vpa-webhook.kube-system.svc"
AUTHORITY, PAIR = issue(HOST)
STRANGER, _ = issue(HOST)


def certificate(name, issuer=None, *extensions, key=None, days=1):
    """Gives the PEM, and what it takes to be the `issuer` of another."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    issuer_name, issuer_key = issuer or (subject, key)
    now = datetime.now(UTC)
    start, end = now - timedelta(days=9), now + timedelta(days=days)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1, start, end)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    signed = builder.sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM), (subject, key)


def names(*hosts):
    return x509.SubjectAlternativeName([x509.DNSName(host) for host in hosts])


CA = x509.BasicConstraints(ca=True, path_length=None)
CLIENTS = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
ROOT, BY_ROOT = certificate("root", None, CA)
MIDDLE, BY_MIDDLE = certificate("middle", BY_ROOT, CA)
CROSS_SIGNED, _ = certificate("middle", certificate("other")[1], CA, key=BY_MIDDLE[1])
EXPIRED_MIDDLE, _ = certificate("middle", BY_ROOT, CA, key=BY_MIDDLE[1], days=-1)
LEAF, BY_LEAF = certificate("leaf", BY_MIDDLE, names(HOST))
SELF_SIGNED, _ = certificate("self", None, names(HOST))
UNREADABLE = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"

TRUST = {
    "signed by the bundle": (PAIR.certificate, STRANGER + AUTHORITY, ""),
    "through an intermediate": (LEAF + MIDDLE, ROOT, ""),
    "by the second of two paths": (LEAF + CROSS_SIGNED + MIDDLE, ROOT, ""),
    "the intermediate is the bundle": (LEAF, MIDDLE, ""),
    "self-signed and pinned": (SELF_SIGNED, SELF_SIGNED, ""),
    "beside an unreadable CA": (PAIR.certificate, UNREADABLE + AUTHORITY, ""),
    "left to the system's roots": (LEAF, b"", ""),
    "a wildcard": (certificate("w", BY_ROOT, names("*.KUBE-system.svc"))[0], ROOT, ""),
    "a CA of the same name": (PAIR.certificate, STRANGER, "does not trust"),
    "a bundle of no PEM": (PAIR.certificate, b"junk", "does not trust"),
    "a missing intermediate": (LEAF, ROOT, "does not trust"),
    "an expired intermediate": (LEAF + EXPIRED_MIDDLE, ROOT, "does not trust"),
    "signed by no CA": (certificate("x", BY_LEAF, names(HOST))[0], LEAF, "does not trust"),
    "expired": (certificate("x", BY_ROOT, names(HOST), days=-1)[0], ROOT, "expired"),
    "a common name only": (certificate(HOST, BY_ROOT)[0], ROOT, "not for vpa-webhook"),
    "too wide a wildcard": (certificate("w", BY_ROOT, names("*.svc"))[0], ROOT, "not for vpa"),
    "for clients": (certificate("x", BY_ROOT, names(HOST), CLIENTS)[0], ROOT, "not for servers"),
}


@pytest.mark.parametrize("served, bundle, cause", TRUST.values(), ids=TRUST)
def test_trust(served, bundle, cause):
    found = distrust(certificates_in(served), bundle, HOST, now=time.time())
    assert cause in found
    assert bool(found) == bool(cause)


def test_an_address_listed_as_a_host_name_does_not_count():
    served = certificates_in(certificate("x", BY_ROOT, names("127.0.0.1"))[0])
    assert "not for 127.0.0.1" in distrust(served, ROOT, "127.0.0.1", now=time.time())


def registration(url="", *, rules=2, bundle=AUTHORITY):
    ours = hook(Flags(), bundle)
    ours["rules"] = ours["rules"][:rules]
    if url:
        ours["clientConfig"] = {"url": url}
    return {"metadata": {"name": "any-name"}, "webhooks": [ours]}


FOUND = {
    "by the certificate": ("ours:443", "theirs.test", registration("https://theirs.test"), True),
    "by a wildcard": ("ours:443", "*.test", registration("https://theirs.test"), True),
    "a neighbour": ("ours:443", "*.test", registration("https://mesh.test", rules=1), False),
    "another port": ("ours:443", "ours", registration("https://ours:444"), False),
    "a malformed URL": ("ours:443", "ours", registration("https://ours:99999"), False),
    "without pods": ("ours:443", "ours", registration("https://ours", rules=0), False),
}


@pytest.mark.parametrize("address, host, listed, found", FOUND.values(), ids=FOUND)
def test_finding_the_registration(address, host, listed, found):
    identity = Identity(address, issue(host)[1].certificate)
    problem = identity.problem([msgspec.convert(listed, Registration)], now=time.time())
    assert problem == (
        "" if found else f"no MutatingWebhookConfiguration sends new pods to {address}"
    )


@pytest.fixture
def beating(tmp_path, monkeypatch):
    monkeypatch.delenv("NAMESPACE", raising=False)

    @asynccontextmanager
    async def beating():
        async with scripted() as server:
            path = tmp_path / "kubeconfig"
            path.write_text(kubeconfig_text(f"http://127.0.0.1:{server.port}"))
            async with connect(str(path), agent="test", qps=0, burst=0) as client:
                cluster = Cluster(client, Scope(), Clock())
                for cache in cluster.caches:
                    cache.current = True
                yield server, cluster, Heartbeat(Flags(), cluster, lambda: PAIR.certificate)

    return beating


LISTED = {"items": [registration()]}
DEFAULTED = {"metadata": {}, "spec": {"updatePolicy": {"updateMode": "Recreate"}}}
WRITE = refusal(404), {}
PROBES = {
    "defaulted": (DEFAULTED, True),
    "unchanged": ({"metadata": {}, "spec": {}}, False),
    "ours failed closed": (refusal(500, 'failed calling webhook "vpa.k8s.io": refused'), False),
    "another failed closed": (refusal(500, 'failed calling webhook "policy.test": refused'), True),
    "denied by a policy": (refusal(400, "denied the request"), True),
    "not permitted": (refusal(403, 'User "x" cannot create resource "y"'), True),
}


@pytest.mark.parametrize("answer, renewed", PROBES.values(), ids=PROBES)
async def test_what_a_probe_shows(beating, answer, renewed):
    async with beating() as (server, _, heartbeat):
        server.play(LISTED, answer, *WRITE)
        assert bool(await heartbeat.beat()) != renewed
    assert server.seen[1].query == {"dryRun": "All"}
    assert ("renewTime" in json.loads(server.seen[-1].body)["spec"]) == renewed


async def test_a_namespace_that_denies_the_probe_leaves_it_to_the_next(beating):
    async with beating() as (server, cluster, heartbeat):
        cluster.autoscalers.store(("shop", "web"), Autoscaler("shop", "web"))
        server.play(LISTED, PROBES["not permitted"][0], PROBES["unchanged"][0], *WRITE)
        assert "cannot reach the webhook" in await heartbeat.beat()


def listed(**fields):
    ours = registration()
    ours["webhooks"][0] |= fields
    return {"items": [ours]}


BY_LABEL = listed(namespaceSelector={"matchLabels": {"sized": "yes"}})
FORBIDDEN = refusal(403, 'User "x" cannot list resource "y"')
UNCHECKED = {
    "no rule for VPAs": ([{"items": [registration(rules=1)]}], "every new VPA"),
    "match conditions": ([listed(matchConditions=[{"name": "x"}])], "every new VPA"),
    "an object selector": ([listed(objectSelector={"matchLabels": {"a": "b"}})], "every new VPA"),
    "nothing selected": ([BY_LABEL, {"items": []}], "selects no namespace"),
    "namespaces forbidden": ([BY_LABEL, FORBIDDEN], "may not list namespaces"),
    "registrations forbidden": ([FORBIDDEN], "may not list mutatingwebhookconfigurations"),
    "a policy": ([LISTED, refusal(400, "no owner label")], "no owner label"),
    "another's webhook": ([LISTED, PROBES["another failed closed"][0]], "policy.test"),
}


@pytest.mark.parametrize("answers, cause", UNCHECKED.values(), ids=UNCHECKED)
async def test_a_check_that_cannot_be_made_is_said_once(beating, caplog, answers, cause):
    async with beating() as (server, _, heartbeat):
        for _ in range(2):
            server.play(*answers, *WRITE)
            assert await heartbeat.beat() == ""
        lease = json.loads(server.seen[-1].body)
        assert cause in lease["metadata"]["annotations"][UNCHECKED_ANNOTATION]
        assert "renewTime" in lease["spec"]
        assert [record.levelname for record in caplog.records].count("WARNING") == 1

        server.play(LISTED, DEFAULTED, lease, {})
        await heartbeat.beat()
        assert UNCHECKED_ANNOTATION.encode() not in server.seen[-1].body


@pytest.mark.parametrize("answers", [[refusal(503)], [LISTED, refusal(504)]], ids=["list", "probe"])
async def test_no_verdict_is_no_renewal(beating, answers):
    async with beating() as (server, _, heartbeat):
        server.play(*answers, *WRITE)
        with pytest.raises(ApiError):
            await heartbeat.beat()
    assert len(server.seen) == len(answers)


async def test_a_broken_watch_is_reported_only_if_it_lasts(beating):
    async with beating() as (server, cluster, heartbeat):
        server.play(*WRITE, LISTED, DEFAULTED, *WRITE)
        cluster.autoscalers.current = False
        for _ in range(2):
            assert await heartbeat.beat()
        assert not server.seen
        assert "lost its watch" in await heartbeat.beat()
        assert b"lost its watch" in server.seen[-1].body
        cluster.autoscalers.current = True
        assert await heartbeat.beat() == ""


async def test_a_failing_heartbeat_never_waits_for_a_whole_interval(beating):
    pauses = []

    class Done(Exception):
        pass

    async def sleep(seconds):
        pauses.append(seconds)
        if len(pauses) == 21:
            raise Done

    async with beating() as (server, cluster, heartbeat):
        server.play(*[refusal(503)] * 20, LISTED, DEFAULTED, *WRITE)
        cluster.clock.sleep = sleep
        with pytest.raises(Done):
            await heartbeat.run()
    assert pauses == [1] * 20 + [10]


def test_the_lease_stops_behind_each_fault_and_resumes_after_repair(sandbox, chart):
    def lease():
        with suppress(ApiError):
            found = sandbox.get("Lease", LEASES["admission"], chart.namespace)
            problem = found["metadata"]["annotations"].get(PROBLEM_ANNOTATION, "")
            return problem, found["spec"].get("renewTime")
        return "absent", None

    def stops(cause):
        wait_for(f"the Lease to say {cause!r}", lambda: cause in lease()[0])
        return lease()[1]

    def resumes(since):
        wait_for("a renewal", lambda: (now := lease())[0] == "" and now[1] != since)

    with chart.start("admission", "--status-lease-update-interval=100ms") as webhook:
        resumes(None)
        url = registered_hook(sandbox)["clientConfig"]["url"]

        change_client_config(sandbox, ca_bundle=STRANGER)
        last = stops("caBundle does not trust")
        wait_for("more beats", lambda: "hold back" in webhook.log())
        assert lease()[1] == last
        change_client_config(sandbox, ca_bundle=sandbox.ca_file.read_bytes())
        resumes(last)

        # The certificate is good for this name too, so only a probe can tell.
        change_client_config(sandbox, url=f"https://localhost:{sandbox.free_port()}")
        last = stops("cannot reach the webhook")
        change_client_config(sandbox, url=url)
        resumes(last)

        sandbox.delete("MutatingWebhookConfiguration", "vpa-webhook-config")
        stops("no MutatingWebhookConfiguration")
    assert "permission" not in webhook.log()
