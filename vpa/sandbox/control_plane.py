"""The real etcd, API server, controller-manager and scheduler."""

import base64
import os
import secrets
import shutil
import ssl
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from vpa.runtime import pki
from vpa.sandbox import programs
from vpa.sandbox.loopback import HOST, Endpoint, free_port
from vpa.sandbox.processes import Process, Supervisor

SERVICE_RANGE = "10.96.0.0/16"

_CERTIFICATE_SECONDS = 365 * 24 * 3600
_SHARED_MEMORY = Path("/dev/shm")
_ETCD_ROOM_BYTES = 1 << 30

# Without node-lifecycle, which would evict every pod: simulated nodes send no heartbeats.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "garbagecollector",
    "horizontalpodautoscaling",
    "job",
    "namespace",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "serviceaccount",
    "statefulset",
)


@dataclass(frozen=True, slots=True)
class Extras:
    """What a control plane needs on top when real pods call it, and it calls them."""

    api_server_flags: tuple[str, ...] = ()
    controllers: tuple[str, ...] = ()
    certificate_names: tuple[str, ...] = ()


def memory_backed_folder() -> Path | None:
    """Say where etcd, which syncs every write, is fastest. A container's /dev/shm is too small."""
    if os.access(_SHARED_MEMORY, os.W_OK):
        return _SHARED_MEMORY if shutil.disk_usage(_SHARED_MEMORY).free > _ETCD_ROOM_BYTES else None
    return None


class ControlPlane:
    def __init__(
        self, directory: Path, supervisor: Supervisor, extras: Extras | None = None
    ) -> None:
        self.ca_file = directory / "ca.crt"
        self.cert_file = directory / "tls.crt"
        self.key_file = directory / "tls.key"
        self.kubeconfig = directory / "kubeconfig"
        self._supervisor = supervisor
        self._extras = extras or Extras()
        self._token_file = directory / "tokens.csv"
        self._etcd = Endpoint(free_port())
        self._api_server: Process | None = None
        self.controllers: list[Process] = []

        self._write_certificates()
        token = secrets.token_urlsafe()
        self._token_file.write_text(f"{token},admin,admin,system:masters\n")
        self.endpoint = Endpoint(
            free_port(),
            headers={"Authorization": f"Bearer {token}"},
            tls=ssl.create_default_context(cafile=self.ca_file),
        )
        self.write_kubeconfig(self.kubeconfig, token)

    def write_kubeconfig(self, path: Path, token: str) -> None:
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": self.endpoint.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))

    def start_etcd(self, data_directory: Path) -> None:
        peer_url = Endpoint(free_port()).url
        etcd = self._start(
            "etcd",
            f"--data-dir={data_directory}",
            "--quota-backend-bytes=8000000000",
            "--snapshot-count=10000",
            f"--listen-client-urls={self._etcd.url}",
            f"--advertise-client-urls={self._etcd.url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            endpoint=self._etcd,
        )
        etcd.wait_until_ready("/health")

    def start_api_server(self) -> None:
        """Start the API server, always on the same port, unless it is running."""
        if self._api_server and self._api_server.exit_code is None:
            return
        self._api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd.url}",
            f"--secure-port={self.endpoint.port}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--tls-cert-file={self.cert_file}",
            f"--tls-private-key-file={self.key_file}",
            f"--service-account-key-file={self.key_file}",
            f"--service-account-signing-key-file={self.key_file}",
            f"--service-account-issuer=https://{HOST}",
            f"--token-auth-file={self._token_file}",
            "--authorization-mode=RBAC",
            "--kubelet-preferred-address-types=Hostname",
            # It taints new nodes as not ready, and only node-lifecycle would lift that.
            "--disable-admission-plugins=TaintNodesByCondition",
            *self._extras.api_server_flags,
            endpoint=self.endpoint,
        )
        self._api_server.wait_until_ready("/readyz")

    def stop_api_server(self) -> None:
        """End the API server as a crash would, and the controllers too. Etcd keeps the data."""
        # Left running, they would back off for up to a minute and then act on stale caches.
        while self.controllers:
            self.controllers.pop().kill()
        if self._api_server:
            self._api_server.kill()

    def start_controllers(self) -> None:
        """Start the controller-manager and the scheduler unless they run. Do not wait for them."""
        if self.controllers:
            return
        flags = (
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            f"--bind-address={HOST}",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        )
        controllers = f"--controllers={','.join(_CONTROLLERS + self._extras.controllers)}"
        self.controllers = [
            self._start("kube-controller-manager", *flags, controllers),
            self._start("kube-scheduler", *flags),
        ]

    def _start(self, program: str, *flags: str, endpoint: Endpoint | None = None) -> Process:
        return self._supervisor.start(program, [programs.find(program), *flags], endpoint=endpoint)

    def _write_certificates(self) -> None:
        now = time.time()
        authority = pki.new_authority(
            "snug-sandbox", now=now, lifetime_seconds=_CERTIFICATE_SECONDS
        )
        names = [HOST, "localhost", *self._extras.certificate_names]
        serving = pki.new_serving_certificate(
            authority, names, now=now, lifetime_seconds=_CERTIFICATE_SECONDS
        )
        self.ca_file.write_bytes(authority.certificate)
        self.cert_file.write_bytes(serving.certificate)
        self.key_file.touch(mode=0o600)
        self.key_file.write_bytes(serving.key)
