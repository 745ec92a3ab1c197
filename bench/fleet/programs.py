"""Starting the programs, ours or upstream's, and reading what they have used. Linux only."""

import os
import re
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.fleet.planes import Plane
from vpa.sandbox import Process, SandboxError, wait_for
from vpa.sandbox.loopback import HOST, Endpoint, free_port
from vpa.sandbox.processes import Supervisor

_PASSES = re.compile(r'execution_latency_seconds_count\{step="total"\} (\S+)')
PATIENCE_SECONDS = 1200


def find(folder: Path, program: str) -> Path:
    for name in (f"vpa-{program}", program):
        if (folder / name).is_file():
            return (folder / name).absolute()
    raise SandboxError(f"{folder} has neither vpa-{program} nor {program}")


class Program:
    """Started with its default flags, but for where it connects and listens."""

    def __init__(
        self,
        name: str,
        folder: Path,
        plane: Plane,
        supervisor: Supervisor,
        more: Sequence[str] = (),
    ) -> None:
        self.name = name
        command, probes = find(folder, name), Endpoint(free_port())
        flags = [f"--kubeconfig={plane.kubeconfig_of(name)}", f"--address={HOST}:{probes.port}"]
        if name == "admission-controller":
            self.port = free_port()
            flags += _webhook_flags(command, plane, self.port)
        self.process: Process = supervisor.start(
            name, [command, *flags, *plane.flags_of(name), *more], endpoint=probes
        )

    @property
    def cpu_seconds(self) -> float:
        self.process.check()
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def mebibytes(self, field: str) -> float:
        """`VmRSS` is the resident memory now, and `VmHWM` the most since the start."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    @property
    def passes(self) -> int:
        self.process.check()
        try:
            found = _PASSES.search(self.process.metrics())
        except OSError:
            return 0
        return int(float(found[1])) if found else 0

    def wait_for_passes(self, count: int) -> None:
        wait_for(
            f"{count} passes of the {self.name}", lambda: self.passes >= count, PATIENCE_SECONDS
        )

    def wait_until_listening(self) -> None:
        def listens() -> bool:
            self.process.check()
            with socket.socket() as probe:
                return probe.connect_ex((HOST, self.port)) == 0

        wait_for("the webhook to listen", listens, PATIENCE_SECONDS)


def _webhook_flags(command: Path, plane: Plane, port: int) -> list[str]:
    flags = [
        f"--port={port}",
        "--register-by-url=true",
        f"--webhook-address=https://{HOST}",
        f"--webhook-port={port}",
        f"--client-ca-file={plane.ca_file}",
        f"--tls-cert-file={plane.cert_file}",
        f"--tls-private-key={plane.key_file}",
    ]
    # Upstream's has no such flag, and listens on every interface.
    usage = subprocess.run([command, "--help"], capture_output=True, text=True).stdout
    return [*flags, f"--listen-address={HOST}"] if "--listen-address" in usage else flags
