"""Puts the parts together behind one synchronous object."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Self

import yaml

from vpa.kube.client import connect
from vpa.sandbox import loopback, manifests, metrics_api, programs
from vpa.sandbox.background import Background
from vpa.sandbox.control_plane import ControlPlane, Extras, memory_backed_folder
from vpa.sandbox.errors import SandboxError
from vpa.sandbox.loopback import HOST, Endpoint
from vpa.sandbox.nodes import Nodes
from vpa.sandbox.objects import Objects
from vpa.sandbox.pod_runner import PodRunner
from vpa.sandbox.processes import Process, Supervisor, scratch_directory, sigterm_as_interrupt
from vpa.sandbox.prometheus import Prometheus
from vpa.sandbox.usage import Usage
from vpa.sandbox.waiting import wait_for

# In a checkout this is a link, which kubectl does not follow.
CRD_DIRECTORY = Path(__file__).with_name("crds").resolve()

_KUBECTL_TIMEOUT_SECONDS = 120


class Sandbox(Objects):
    """A real control plane with simulated nodes and usage. It starts when it is made.

    Use it in a `with` block. Nothing of it outlives this process, however that ends.
    """

    def __init__(self, *, crds: bool = True, nodes: int = 3, extras: Extras | None = None) -> None:
        with ExitStack() as stack:
            stack.enter_context(sigterm_as_interrupt())
            self.directory = stack.enter_context(scratch_directory())
            etcd_data = stack.enter_context(scratch_directory(memory_backed_folder()))
            self._supervisor = stack.enter_context(Supervisor(self.directory))
            self._prometheus = Prometheus(self.directory / "prometheus", self._supervisor)

            self._plane = plane = ControlPlane(self.directory, self._supervisor, extras)
            self.kubeconfig, self.ca_file = plane.kubeconfig, plane.ca_file
            self.cert_file, self.key_file = plane.cert_file, plane.key_file
            plane.start_etcd(etcd_data)
            plane.start_api_server()

            background = stack.enter_context(Background())
            client = background.enter(
                connect(str(self.kubeconfig), agent="sandbox", qps=0, burst=0)
            )
            super().__init__(background, client)
            runner = PodRunner(client)
            self._pods = runner.pods
            background.spawn(runner.run())
            self.nodes = Nodes(self, runner, background)
            self.usage = Usage()

            if crds:
                self.install_crds()
            self._serve_metrics()
            for number in range(1, nodes + 1):
                self.nodes.add(f"node-{number}")
            # Last, since the garbage collector looks for new kinds only every 30 s.
            self._start_controllers()
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    free_port = staticmethod(loopback.free_port)

    @cached_property
    def version(self) -> tuple[int, int]:
        """The API server's, such as (1, 34)."""
        major, minor, _ = self.get_path("/version")["gitVersion"].removeprefix("v").split(".", 2)
        return int(major), int(minor)

    def install_crds(self) -> None:
        self.apply(*(yaml.safe_load(path.read_bytes()) for path in CRD_DIRECTORY.glob("*.yaml")))

    def create_namespace(self, name: str, labels: Mapping[str, str] | None = None) -> None:
        """Make a namespace that takes pods at once, which needs its default ServiceAccount."""
        account = {"namespace": name, "name": "default"}
        self.apply(
            manifests.namespace(name, labels),
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        )

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """Write a kubeconfig with a day's token for an existing ServiceAccount."""
        request = {"spec": {"expirationSeconds": 24 * 3600}}
        answer = self.create(
            "ServiceAccount", service_account, namespace, request, subresource="token"
        )
        path = self.directory / f"{namespace}.{service_account}.kubeconfig"
        self._plane.write_kubeconfig(path, answer["status"]["token"])
        return path

    def kubectl(self, *arguments: str | Path) -> str:
        """Run kubectl as the administrator and return its output, or raise a SandboxError."""
        result = subprocess.run(
            [programs.find("kubectl"), *arguments],
            # In the environment, not as flags, so that they reach plugins too.
            env=loopback.environment()
            | {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.directory / "cache")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_KUBECTL_TIMEOUT_SECONDS,
        )
        if result.returncode:
            command = " ".join(map(str, arguments))
            raise SandboxError(f"kubectl {command} failed: {result.stderr.strip()}")
        return result.stdout

    def stop_api_server(self) -> None:
        self._plane.stop_api_server()

    def start_api_server(self) -> None:
        self._plane.start_api_server()
        self._wait_for_metrics()
        self._plane.start_controllers()
        wait_for("the simulated nodes to watch pods again", lambda: self._pods.current)

    def prometheus(self) -> Prometheus:
        """Return the sandbox's Prometheus, started if it is not running."""
        self._prometheus.start()
        return self._prometheus

    def start(
        self,
        program: Literal["recommender", "updater", "admission"],
        *flags: str,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        certificates: bool = True,
        wait: bool = True,
        launcher: Path | None = None,
    ) -> Process:
        """Run one of Snug's programs and, unless told not to `wait`, see it become ready.

        The given flags come last, and so override the sandbox's own. Without `certificates`
        the webhook gets no certificate flags. A `launcher` is a script that is run instead, with
        the program's name before the flags.
        """
        defaults = [
            f"--kubeconfig={kubeconfig or self.kubeconfig}",
            f"--address={HOST}:{self.free_port()}",
        ]
        if program == "admission":
            defaults += self._webhook_flags(_last_value("--port", flags), certificates)
        address = _last_value("--address", [*defaults, *flags])
        process = self._supervisor.start(
            program,
            # -P, or a folder of the same name in the working directory would be run instead.
            [sys.executable, "-P", launcher or "-m", program, *defaults, *flags],
            endpoint=Endpoint(int(address.rpartition(":")[2])),
            env=env,
        )
        if wait:
            process.wait_until_ready("/ready")
        return process

    def _webhook_flags(self, port: str, certificates: bool) -> list[str]:
        port = port or str(self.free_port())
        flags = [
            f"--listen-address={HOST}",
            f"--port={port}",
            "--register-by-url=true",
            f"--webhook-address=https://{HOST}",
            f"--webhook-port={port}",
        ]
        if certificates:
            flags += [
                f"--client-ca-file={self.ca_file}",
                f"--tls-cert-file={self.cert_file}",
                f"--tls-private-key={self.key_file}",
            ]
        return flags

    def _serve_metrics(self) -> None:
        port = self.free_port()
        server = metrics_api.MetricsApi(self.usage, self._pods)
        self._background.enter(server.serving(port, self.cert_file, self.key_file))
        self.apply(*metrics_api.registration(port))
        self._wait_for_metrics()

    def _wait_for_metrics(self) -> None:
        for api in (metrics_api.RESOURCE_API, metrics_api.EXTERNAL_API):
            wait_for(f"{api} to be served", partial(self._plane.endpoint.answers, f"/apis/{api}"))

    def _start_controllers(self) -> None:
        self._plane.start_controllers()

        def at_work() -> bool:
            for process in self._plane.controllers:
                process.check()
            return bool(self.list("ServiceAccount", "default"))

        wait_for("the controller-manager to make the default ServiceAccount", at_work)


def _last_value(flag: str, flags: Sequence[str]) -> str:
    """Return the value of the last `flag=value`, or an empty string."""
    values = (each.partition("=")[2] for each in reversed(flags) if each.startswith(f"{flag}="))
    return next(values, "")
