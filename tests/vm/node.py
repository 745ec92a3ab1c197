"""A real kubelet in the virtual machine, as the one node of a sandbox."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

import yaml

from tests.vm import disk
from tests.vm.machine import GUEST_ADDRESS, HOST_ALIAS, Machine
from vpa.sandbox import Sandbox, wait_for
from vpa.sandbox.loopback import HOST, free_port
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.processes import scratch_directory
from vpa.sandbox.prometheus import Prometheus

# By this name the API server finds the kubelet's forwarded port, and so serves a pod's logs.
NAME = "localhost"


class RealNode:
    def __init__(self, sandbox: Sandbox, machine: Machine, port: int) -> None:
        self.sandbox, self.machine, self._port = sandbox, machine, port
        kubeconfig = yaml.safe_load(sandbox.kubeconfig.read_text())
        cluster = kubeconfig["clusters"][0]["cluster"]
        cluster["server"] = cluster["server"].replace(HOST, HOST_ALIAS)
        cluster["tls-server-name"] = "localhost"
        machine.wait_until_booted()
        machine.write("/etc/kubeconfig", yaml.safe_dump(kubeconfig))
        machine.run(
            "ctr -n k8s.io images import /workload.tar\n"
            f"setsid kubelet --config=/etc/kubelet.yaml --kubeconfig=/etc/kubeconfig --port={port} "
            f"--node-ip={GUEST_ADDRESS} --housekeeping-interval=2s >/var/log/kubelet.log 2>&1 &"
        )
        wait_for("the real node to be Ready", self._is_ready, timeout=180)

    def prometheus(self) -> Prometheus:
        """One that scrapes this node's cAdvisor, started if it is not running."""
        job = {
            "job_name": "kubelet",
            "scrape_interval": "4s",
            "scheme": "https",
            "metrics_path": "/metrics/cadvisor",
            "tls_config": {"insecure_skip_verify": True},
            "static_configs": [{"targets": [f"{HOST}:{self._port}"]}],
        }
        prometheus = self.sandbox.prometheus()
        prometheus.scrape(job)
        return prometheus

    def query(self, expression: str) -> list[Manifest]:
        path = f"/api/v1/query?{urlencode({'query': expression})}"
        return json.loads(self.prometheus().endpoint.request(path)[1])["data"]["result"]

    def limit(self, pod: Manifest, resource: str, container: str = "") -> int:
        """What the kernel enforces, in millicores or bytes."""
        if resource == "memory":
            return int(self.cgroup(pod, "memory.max", container))
        quota, period = self.cgroup(pod, "cpu.max", container).split()
        return 1000 * int(quota) // int(period)

    def cgroup(self, pod: Manifest, file: str, container: str = "") -> str:
        """A file of the pod's cgroup, or of that of one of its running containers."""
        qos = pod["status"]["qosClass"].lower().replace("guaranteed", "")
        path = f"/sys/fs/cgroup/kubepods/{qos}/pod{pod['metadata']['uid']}"
        for status in pod["status"]["containerStatuses"]:
            if status["name"] == container:
                path += "/" + status["containerID"].removeprefix("containerd://")
        return self.machine.run(f"cat {path}/{file}").strip()

    def _is_ready(self) -> bool:
        self.machine.check()
        conditions = (c for node in self.sandbox.list("Node") for c in node["status"]["conditions"])
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


@contextmanager
def start_real_node() -> Iterator[RealNode]:
    port = free_port()
    with (
        scratch_directory() as scratch,
        # First, so that it boots while the control plane starts.
        Machine(disk.build(), scratch / "console.log", ports=[port]) as machine,
        Sandbox(nodes=0) as sandbox,
    ):
        yield RealNode(sandbox, machine, port)
