"""The API server's way into the cluster: an HTTP CONNECT proxy on a Unix socket.

The API server runs outside the virtual machine, where a Service's address means nothing. So it
dials none. It asks this relay, and the guest makes the connection.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import yaml

from tests.vm.machine import Machine
from vpa.sandbox.loopback import HOST


@contextmanager
def relay_into(machine: Machine, directory: Path) -> Iterator[str]:
    """Gives the flag that makes an API server use the relay."""

    class Tunnel(StreamRequestHandler):
        def handle(self) -> None:
            host, port = self.rfile.readline().decode().split()[1].split(":")
            while self.rfile.readline().strip():
                pass
            with suppress(OSError), _dial(machine, host, int(port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                back = threading.Thread(target=_pour, args=(far, self.connection), daemon=True)
                back.start()
                _pour(self.connection, far)
                back.join()

    path, config = directory / "relay.sock", directory / "egress.yaml"
    config.write_text(yaml.safe_dump(_egress_through(path)))
    with ThreadingUnixStreamServer(str(path), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"--egress-selector-config-file={config}"
        finally:
            server.shutdown()


def _egress_through(path: Path) -> dict[str, object]:
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(path)}}}
    return {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }


def _dial(machine: Machine, host: str, port: int) -> socket.socket:
    # The metrics API and the kubelet's forwarded port count as part of the cluster too.
    if host in (HOST, "localhost"):
        return socket.create_connection((HOST, port))
    return machine.dial(IPv4Address(host), port)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    # This also ends the thread that pours the other way.
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
