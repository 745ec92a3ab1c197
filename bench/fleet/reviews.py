"""Reviews of new pods, one by one over one TLS connection, as the API server sends them."""

import http.client
import ssl
import time
import uuid
from pathlib import Path

import msgspec

from vpa.sandbox import SandboxError
from vpa.sandbox.loopback import HOST
from vpa.sandbox.manifests import Manifest


def review_of(pod: Manifest) -> bytes:
    request = {
        "uid": str(uuid.uuid4()),
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": pod["metadata"]["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
        "object": pod,
        "oldObject": None,
        "dryRun": False,
    }
    head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return msgspec.json.encode(head | {"request": request})


def patch_in(answer: bytes) -> list[Manifest]:
    patch = msgspec.json.decode(answer)["response"].get("patch") or ""
    return msgspec.json.decode(msgspec.convert(patch, bytes) or b"[]")


class Caller:
    def __init__(self, port: int, ca_file: Path) -> None:
        tls = ssl.create_default_context(cafile=ca_file)
        self._connection = http.client.HTTPSConnection(HOST, port, context=tls)
        self._connection.connect()
        self.latencies_ms: list[float] = []
        self._answers: list[bytes] = []

    def send(self, review: bytes) -> None:
        sent = time.perf_counter()
        self._connection.request("POST", "/", review, {"Content-Type": "application/json"})
        self._answers.append(self._connection.getresponse().read())
        self.latencies_ms.append(1000 * (time.perf_counter() - sent))

    def close(self) -> None:
        self._connection.close()

    def share_sized(self) -> float:
        """Some VPAs are off or hold a size, but a webhook that sizes few pods is not at work."""
        patches = map(patch_in, self._answers)
        sized = sum(any("/resources" in each["path"] for each in patch) for patch in patches)
        if sized < len(self._answers) / 2:
            raise SandboxError(f"the webhook sized only {sized} of {len(self._answers)} pods")
        return sized / len(self._answers)
