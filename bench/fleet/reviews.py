"""Reviews of new pods, one by one over one TLS connection, as the API server sends them."""

import http.client
import itertools
import ssl
import statistics
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from bench.fleet.objects import new_pod
from bench.fleet.programs import Program
from vpa.sandbox import SandboxError
from vpa.sandbox.loopback import HOST
from vpa.sandbox.manifests import Manifest

_REVIEWS = 5000


@dataclass(frozen=True, slots=True)
class Cost:
    review_bytes: int
    cpu_ms: float
    median_ms: float
    p99_ms: float


def review_of(replica_set: Manifest) -> bytes:
    request = {
        "uid": str(uuid.uuid4()),
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": replica_set["metadata"]["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
        "object": new_pod(replica_set),
        "oldObject": None,
        "dryRun": False,
    }
    head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return msgspec.json.encode(head | {"request": request})


def measure(webhook: Program, ca_file: Path, reviews: list[bytes]) -> Cost:
    """Each is for another workload than the last, and each must come back with new resources."""
    tls, latencies, answers = ssl.create_default_context(cafile=ca_file), [], []
    with closing(http.client.HTTPSConnection(HOST, webhook.port, context=tls)) as connection:
        before = webhook.cpu_seconds
        for review in itertools.islice(itertools.cycle(reviews), _REVIEWS):
            sent = time.perf_counter()
            connection.request("POST", "/", review, {"Content-Type": "application/json"})
            answers.append(connection.getresponse().read())
            latencies.append(1000 * (time.perf_counter() - sent))
        cpu_ms = 1000 * (webhook.cpu_seconds - before) / _REVIEWS
    for answer in answers:
        patch = msgspec.json.decode(answer)["response"].get("patch", "")
        if b"/resources/requests/cpu" not in msgspec.convert(patch, bytes):
            raise SandboxError(f"the webhook did not size a pod: {answer[:300]!r}")
    percentiles = statistics.quantiles(latencies, n=100)
    return Cost(len(reviews[0]), cpu_ms, percentiles[49], percentiles[98])
