"""Ports and plain requests on 127.0.0.1, the only address that the sandbox binds or dials."""

import errno
import http.client
import os
import random
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field

HOST = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, one of which could otherwise
# take a port before its server binds it, or while that server is stopped.
_PORTS = range(15000, 32000)
_handed_out: set[int] = set()


def free_port() -> int:
    """Return a port that is free now and that this process has not been given before."""
    while True:
        # Test runners seed the global generator, which would make parallel runs collide.
        port = random.SystemRandom().choice(_PORTS)
        if port not in _handed_out and _can_bind(port):
            _handed_out.add(port)
            return port


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True


def environment() -> dict[str, str]:
    """Return this process's environment without the variables that divert traffic to a proxy."""
    return {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A local HTTP server. Requests ignore proxy variables."""

    port: int
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tls: ssl.SSLContext | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{HOST}:{self.port}"

    def request(
        self, path: str, body: bytes | None = None, *, timeout: float = 60
    ) -> tuple[int, str]:
        """GET the path, or POST the body to it, and return the answer's status and text."""
        connection = (
            http.client.HTTPSConnection(HOST, self.port, timeout=timeout, context=self.tls)
            if self.tls
            else http.client.HTTPConnection(HOST, self.port, timeout=timeout)
        )
        with closing(connection):
            connection.request("GET" if body is None else "POST", path, body, self.headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def answers(self, path: str) -> bool:
        try:
            status, _ = self.request(path, timeout=5)
        except (OSError, http.client.HTTPException):
            return False
        return status == http.HTTPStatus.OK
