import asyncio
import base64
import itertools
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from admission.rotation import Schedule, Step, StoredCertificate, retired
from tests.support.installed import (
    REGISTRATION,
    SECRET,
    MountedSecret,
    change_client_config,
    issue,
    registered_bundle,
    served_certificate,
)
from vpa.model.trust import certificates_in, distrust, hosts_of, pem_certificates
from vpa.runtime.pki import KeyPair
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.background import Background

DAY, START = 86400, 1_800_000_000
SCHEDULE = Schedule("webhook.test", lifetime_seconds=90 * DAY, overlap_seconds=300)
EMPTY = StoredCertificate(KeyPair(b"", b""), b"")
FIRST = SCHEDULE.renewed(EMPTY, b"", now=START)
SECOND = SCHEDULE.renewed(FIRST, FIRST.bundle, now=START + 60 * DAY)

STEPS = {
    "an empty Secret": (EMPTY, 0, Step.RENEW),
    "just issued": (FIRST, 0, Step.KEEP),
    "by a clock that is ahead": (FIRST, -600, Step.KEEP),
    "just short of two thirds": (FIRST, 60 * DAY - 1, Step.KEEP),
    "at two thirds": (FIRST, 60 * DAY, Step.RENEW),
    "expired": (FIRST, 91 * DAY, Step.RENEW),
    "within the overlap": (SECOND, 60 * DAY + 299, Step.KEEP),
    "after the overlap": (SECOND, 60 * DAY + 300, Step.RETIRE),
    "retired": (retired(SECOND), 61 * DAY, Step.KEEP),
    "no bundle": (StoredCertificate(FIRST.pair, b"junk"), 0, Step.RENEW),
    "another's bundle": (StoredCertificate(SECOND.pair, FIRST.bundle), 60 * DAY, Step.RENEW),
}


@pytest.mark.parametrize("stored, seconds, step", STEPS.values(), ids=STEPS)
def test_schedule(stored, seconds, step):
    assert SCHEDULE.due(stored, now=START + seconds) is step


def test_a_shorter_lifetime_applies_at_once():
    assert Schedule("webhook.test", 3 * DAY, 300).due(FIRST, now=START + 2 * DAY) is Step.RENEW


def test_both_certificates_are_trusted_until_the_old_one_is_retired():
    def trusted(stored, bundle):
        served = certificates_in(stored.pair.certificate)
        return not distrust(served, bundle, "webhook.test", now=START + 60 * DAY)

    assert trusted(FIRST, SECOND.bundle) and trusted(SECOND, SECOND.bundle)
    assert not trusted(FIRST, retired(SECOND).bundle)
    assert trusted(SECOND, retired(SECOND).bundle)


def test_a_first_certificate_keeps_what_is_registered_unless_it_has_expired():
    assert SCHEDULE.renewed(EMPTY, FIRST.bundle, now=START + DAY).bundle.endswith(FIRST.bundle)
    assert FIRST.bundle not in SCHEDULE.renewed(EMPTY, FIRST.bundle, now=START + 91 * DAY).bundle


def test_replicas_with_different_names_settle_on_one_certificate():
    renamed = Schedule("renamed.test", 90 * DAY, 300)
    assert renamed.due(FIRST, now=START) is Step.RENEW
    both = renamed.renewed(FIRST, b"", now=START)
    assert SCHEDULE.due(both, now=START) is renamed.due(both, now=START) is Step.KEEP
    later = renamed.renewed(both, b"", now=START + 60 * DAY)
    assert hosts_of(certificates_in(later.pair.certificate)[0]) == ["renamed.test"]


@asynccontextmanager
async def balancing(port, backends):
    """Stands in for a Service. Gives a way to cut its connections, so that TLS starts anew."""
    turns, writers = itertools.cycle(backends), set()

    async def copy(reader, writer):
        with suppress(OSError, RuntimeError):  # The latter for a write after the cut.
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        writers.add(writer)
        with suppress(OSError):
            back_reader, back_writer = await asyncio.open_connection("127.0.0.1", next(turns))
            await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))
        writer.close()
        writers.discard(writer)

    async def cut():
        for writer in list(writers):
            with suppress(OSError):
                writer.write_eof()
        # The API server closes its side once it has dropped the connection from its pool.
        while writers:  # noqa: ASYNC110
            await asyncio.sleep(0.005)

    server = await asyncio.start_server(serve, "127.0.0.1", port)
    yield cut
    server.close()


class Replicas:
    """Two webhooks behind one address, and a stream of pods that they must all size."""

    def __init__(self, sandbox, namespace):
        self._sandbox, self._namespace = sandbox, namespace
        self.ports = [sandbox.free_port(), sandbox.free_port()]
        self._numbers = itertools.count()
        sandbox.apply(manifests.deployment(namespace, "web", replicas=0))
        sandbox.apply(manifests.vpa(namespace, "web"))
        advice = [{"containerName": "app", "target": {"cpu": "123m"}}]
        status = {"status": {"recommendation": {"containerRecommendations": advice}}}
        sandbox.patch("VerticalPodAutoscaler", "web", namespace, status, subresource="status")
        uid = sandbox.get("Deployment", "web", namespace)["metadata"]["uid"]
        self._owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid}

    @contextmanager
    def running(self, chart, *each_replicas_flags):
        front = self._sandbox.free_port()
        # The probes are rare here, or one could be on a connection that is being cut.
        shared = f"--webhook-port={front}", "--tls-overlap=6s", "--status-lease-update-interval=1h"
        first, second = (
            chart.start(
                "admission", f"--port={port}", *shared, *flags, certificates=False, wait=False
            )
            for port, flags in zip(self.ports, each_replicas_flags, strict=True)
        )
        with Background() as self._background, first, second:
            self._cut = self._background.enter(balancing(front, self.ports))
            for replica in (first, second):
                replica.wait_until_ready("/ready")
            wait_for("the first sized pod", self._new_pod_is_sized)
            yield
            for replica in (first, second):
                assert 'admission_pods_total{applied="true"} 0' not in replica.metrics()
                assert "WARNING" not in replica.log()

    def served(self):
        return {served_certificate(port) for port in self.ports}

    def create_pods_until(self, description, done):
        def step():
            finished = done()
            for _ in self.ports:
                assert self._new_pod_is_sized()
            return finished

        wait_for(description, step)

    def _new_pod_is_sized(self):
        self._background.run(self._cut())
        name = f"web-{next(self._numbers)}"
        pod = manifests.pod(self._namespace, name, labels={"app": "web"}, schedulerName="none")
        pod["metadata"]["ownerReferences"] = [self._owner | {"controller": True}]
        resources = self._sandbox.apply(pod)["spec"]["containers"][0]["resources"]
        return resources == {"requests": {"cpu": "123m"}}


def secret_data(sandbox, chart):
    data = sandbox.get("Secret", SECRET, chart.namespace)["data"]
    return {name: base64.b64decode(value) for name, value in data.items()}


def test_replicas_share_and_rotate_their_own_certificate_under_a_stream_of_pods(
    sandbox, chart, namespace
):
    replicas = Replicas(sandbox, namespace)
    with replicas.running(chart, ["--tls-lifetime=18s"], ["--tls-lifetime=18s"]):
        first = secret_data(sandbox, chart)

        def rotated():
            now = secret_data(sandbox, chart)
            return (
                pem_certificates(first["ca.crt"])[0] not in now["ca.crt"]
                and registered_bundle(sandbox) == now["ca.crt"]
                and replicas.served() == {now["tls.crt"]}
            )

        replicas.create_pods_until("the first CA to be retired", rotated)


def test_files_are_rotated_under_a_stream_of_pods(sandbox, chart, namespace, tmp_path_factory):
    mounts = [MountedSecret(tmp_path_factory.mktemp("tls")) for _ in range(2)]
    (old_authority, old), (authority, new) = issue(), issue()
    for mount in mounts:
        mount.write(old_authority, old.certificate, old.key)
    replicas = Replicas(sandbox, namespace)
    with replicas.running(chart, *(mount.flags for mount in mounts)):
        # Kubelets update their mounts at different times.
        mounts[0].write(authority, new.certificate, new.key)
        replicas.create_pods_until("one to switch", lambda: len(replicas.served()) == 2)
        mounts[1].write(authority, new.certificate, new.key)
        replicas.create_pods_until(
            "the old CA to go", lambda: registered_bundle(sandbox) == authority
        )
        assert replicas.served() == {new.certificate}


def test_damage_to_the_bundle_the_registration_or_the_secret_is_mended(sandbox, chart):
    port = sandbox.free_port()
    with chart.start("admission", f"--port={port}", "--tls-overlap=1s", certificates=False) as one:
        first = secret_data(sandbox, chart)
        assert served_certificate(port) == first["tls.crt"]

        change_client_config(sandbox, ca_bundle=issue()[0])
        wait_for("the bundle", lambda: registered_bundle(sandbox) == first["ca.crt"])

        kind = "MutatingWebhookConfiguration"
        sandbox.patch(kind, REGISTRATION, "", {"webhooks": None})
        wait_for("the hook", lambda: sandbox.get(kind, REGISTRATION).get("webhooks"))

        sandbox.patch("Secret", SECRET, chart.namespace, {"data": {"tls.key": None}})
        wait_for("a new certificate", lambda: served_certificate(port) != first["tls.crt"])
        wait_for("the old CA to go", lambda: first["ca.crt"] not in registered_bundle(sandbox))
        assert registered_bundle(sandbox) == secret_data(sandbox, chart)["ca.crt"]
    assert "KEY" not in one.log()


def test_with_neither_files_nor_a_secret_it_names_both_ways_out(stock):
    with stock.start("admission", certificates=False, wait=False) as webhook:
        assert wait_for("it to end", lambda: webhook.exit_code) == 1
    (line,) = webhook.log().splitlines()
    assert f"kube-system/{SECRET}" in line
    assert "--tls-cert-file" in line
