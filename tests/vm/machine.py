"""The virtual machine: emulated, and only ever started where the network is loopback alone."""

import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address
from pathlib import Path

from vpa.sandbox import Process, SandboxError, wait_for
from vpa.sandbox.loopback import HOST, free_port
from vpa.sandbox.processes import tail

# What qemu gives the guest for the host's loopback.
HOST_ALIAS = "10.0.2.2"
GUEST_ADDRESS = "10.0.2.15"

_SHELL_PORT = 23
_END = "exit-code:"


class Machine(Process):
    """It boots when it is made. Writes to its disk are thrown away."""

    def __init__(
        self, built: Path, log_file: Path, *, ports: Iterable[int] = (), drive: Path | None = None
    ) -> None:
        """`ports` lead from the host's loopback to the same ports of the guest.

        `drive` is a file that the guest can read as /dev/vdb.
        """
        if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
            raise SandboxError(
                f"a kubelet runs only where the network is loopback alone, and here there is "
                f"{', '.join(others)}; use `make e2e`"
            )
        self.shell_port = free_port()
        forwards = {self.shell_port: _SHELL_PORT} | {port: port for port in ports}
        network = "".join(f",hostfwd=tcp:{HOST}:{a}-:{b}" for a, b in forwards.items())
        options = {
            "-accel": "tcg,thread=multi",
            "-cpu": "Nehalem",
            "-smp": "2",
            "-m": "4096",
            "-display": "none",
            "-serial": "stdio",
            "-kernel": built / "kernel",
            "-initrd": built / "initrd",
            "-append": "console=ttyS0 quiet panic=-1 mitigations=off",
            "-drive": f"file={built / 'disk'},format=raw,if=virtio,snapshot=on",
            "-netdev": f"user,id=net,ipv6=off{network}",
            "-device": "virtio-net-pci,netdev=net,romfile=",
        }
        flags = [word for option in options.items() for word in option]
        if drive:
            flags += ["-drive", f"file={drive},format=raw,if=virtio,readonly=on"]
        command = ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *flags]
        super().__init__("the virtual machine", command, log_file=log_file)

    def wait_until_booted(self) -> None:
        def answers() -> bool:
            self.check()
            with suppress(OSError, SandboxError):
                return bool(self.run("ctr version", timeout=5))
            return False

        wait_for("containerd to answer in the virtual machine", answers, timeout=180)

    def run(self, script: str, *, timeout: float = 60) -> str:
        """Run a shell script in the guest and give its output, or raise a SandboxError."""
        with socket.create_connection((HOST, self.shell_port), timeout) as shell:
            shell.sendall(f"(set -e\n{script}\n) </dev/null 2>&1; echo {_END}$?; exit\n".encode())
            output, _, code = shell.makefile(errors="replace").read().rpartition(_END)
        if code.strip() != "0":
            raise SandboxError(f"{script.splitlines()[0]} failed in the guest:\n{tail(output)}")
        return output

    def dial(self, address: IPv4Address, port: int) -> socket.socket:
        """A connection that the guest makes, and so one that follows its routes and rules."""
        with ExitStack() as stack:
            shell = stack.enter_context(socket.create_connection((HOST, self.shell_port), 60))
            shell.sendall(f"echo; exec nc {address} {port} 2>/dev/null\n".encode())
            # Until it has answered, the shell might read ahead into what is meant for nc.
            if not shell.recv(1):
                raise ConnectionError("the guest's shell hung up")
            shell.settimeout(None)
            stack.pop_all()
        return shell

    def write(self, path: str, text: str) -> None:
        self.run(f"cat >{path} <<'END-OF-FILE'\n{text}\nEND-OF-FILE")
