"""Starting the programs, ours or upstream's, and reading what they have used. Linux only."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from bench.fleet.builds import Build
from bench.fleet.planes import Plane
from vpa.sandbox import Process, wait_for
from vpa.sandbox.loopback import HOST, Endpoint, free_port
from vpa.sandbox.processes import Supervisor

_PASSES = re.compile(r'execution_latency_seconds_count\{step="total"\} (\S+)')
PATIENCE_SECONDS = 1200
# Between probes, so that no stall of a second is missed.
STALL_SECONDS = 0.2


class Program:
    """Started with its default flags, but for where it connects and listens."""

    def __init__(
        self,
        name: str,
        build: Build,
        plane: Plane,
        supervisor: Supervisor,
        more: Sequence[str] = (),
        clock: Path | None = None,
    ) -> None:
        """With the file of a moved `clock`, it makes a pass only when told to."""
        self.name = name
        self.slowest_probe = 0.0
        command, probes = build.command(name), Endpoint(free_port())
        flags = [f"--kubeconfig={plane.kubeconfig_of(name)}", f"--address={HOST}:{probes.port}"]
        if name == "admission-controller":
            self.port = free_port()
            flags += _webhook_flags(build, plane, self.port)
        self._passes_file = plane.kubeconfig.with_name(f"{probes.port}.passes")
        self.profile_file = self._passes_file.with_suffix(".prof")
        moved = {"BENCH_CLOCK": str(clock), "BENCH_PASSES": str(self._passes_file)} if clock else {}
        self.process: Process = supervisor.start(
            name,
            [*command, *flags, *plane.flags_of(name), *more],
            endpoint=probes,
            env=build.environment | moved | {"BENCH_PROFILE": str(self.profile_file)},
        )

    @property
    def cpu_seconds(self) -> float:
        self.process.check()
        # The clock that clock_getcpuclockid(3) gives. /proc counts only hundredths of a second.
        return time.clock_gettime(~self.process.pid << 3 | 2)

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

    def wait_for_turn(self) -> None:
        """On a moved clock, until it is ready for `run_pass`."""

        def waits() -> bool:
            self.process.check()
            return self._passes_file.exists()

        wait_for(f"the {self.name} to be ready for a pass", waits, PATIENCE_SECONDS)

    def run_pass(self) -> None:
        self._passes_file.unlink()
        self.signal(signal.SIGUSR1)
        while not self._passes_file.exists():
            self.probe()
            time.sleep(STALL_SECONDS)

    def probe(self) -> None:
        self.process.check()
        sent = time.monotonic()
        self.process.endpoint.request("/health-check", timeout=PATIENCE_SECONDS)
        self.slowest_probe = max(self.slowest_probe, time.monotonic() - sent)

    def signal(self, number: signal.Signals) -> None:
        self.process.check()
        os.kill(self.process.pid, number)

    def wait_until_listening(self) -> None:
        def listens() -> bool:
            self.process.check()
            with socket.socket() as probe:
                return probe.connect_ex((HOST, self.port)) == 0

        wait_for("the webhook to listen", listens, PATIENCE_SECONDS)


def _webhook_flags(build: Build, plane: Plane, port: int) -> list[str]:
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
    asking = [*build.command("admission-controller"), "--help"]
    if build.is_source or b"--listen-address" in subprocess.run(asking, capture_output=True).stdout:
        flags.append(f"--listen-address={HOST}")
    return flags
