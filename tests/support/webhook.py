"""The webhook's real server on loopback, with TLS and uvloop, and a client that may misbehave."""

import asyncio
import json
import logging
import socket
import ssl
import threading
import time
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from http.client import parse_headers
from logging.handlers import BufferingHandler

import uvloop

from admission.flags import Flags
from admission.listener import Limits, listening
from admission.review import Reviewer
from admission.server import webhook_handler
from admission.tls import Tls
from tests.support.offline import Offline, flags_from
from vpa.runtime import pki

JSON = "application/json"
FLAGS = flags_from(Flags, {"feature-gates": "CPUStartupBoost=true,PerVPAConfig=true"})
_PATIENCE_SECONDS = 30
# So that a connection ends by the deadline that a test shortens, and by no other.
_ENDLESS = dict.fromkeys(("handshake_seconds", "request_seconds", "idle_seconds"), 600)


def head(method="POST", path="/", **headers):
    named = {"host": "webhook", "content_type": JSON} | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in named.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode()


def request(body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head(content_length=len(data), **headers) + data


def chunked(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Client:
    def __init__(self, connection):
        self.socket = connection
        self._reader = connection.makefile("rb")

    def send(self, data):
        self.socket.sendall(data)
        return self

    def answer(self):
        """The status and the body."""
        status = int(self._reader.readline().split()[1])
        self.headers = parse_headers(self._reader)
        return status, self._reader.read(int(self.headers.get("Content-Length", 0)))

    def post(self, body, **headers):
        return self.send(request(body, **headers)).answer()

    def is_hung_up_on(self):
        """Waits for that, and raises TimeoutError if it does not happen."""
        with suppress(ConnectionError, ssl.SSLError):
            return self._reader.read(1) == b""
        return True

    def close(self):
        self._reader.close()
        self.socket.close()


class Webhook:
    def __init__(self, stack, limits):
        lifetime = {"now": time.time(), "lifetime_seconds": 3600}
        authority = pki.new_authority("test", **lifetime)
        tls = Tls("", [])
        tls.serve(pki.new_serving_certificate(authority, ["127.0.0.1"], **lifetime))
        self._trust = ssl.create_default_context(cadata=authority.certificate.decode())
        self.world = Offline()
        handler = webhook_handler(Reviewer(FLAGS, self.world.cluster), self.world.registry)

        self._loop, self._stack, inside = uvloop.new_event_loop(), stack, AsyncExitStack()
        thread = threading.Thread(target=self._loop.run_forever)
        thread.start()
        stack.callback(self._loop.close)
        stack.callback(thread.join)
        stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        stack.callback(lambda: self._run(inside.aclose()))
        server = listening(handler, "127.0.0.1", 0, tls.listener, limits)
        self._port = self._run(inside.enter_async_context(server))

    @property
    def registry(self):
        self._run(asyncio.sleep(0))  # A review is counted just after it is answered.
        return self.world.registry

    def connect(self, *, tls=True):
        connection = socket.create_connection(("127.0.0.1", self._port), _PATIENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            connection = self._trust.wrap_socket(connection, server_hostname="127.0.0.1")
        client = Client(connection)
        self._stack.callback(client.close)
        return client

    def post(self, body, **headers):
        return self.connect().post(body, **headers)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(_PATIENCE_SECONDS)


@contextmanager
def errors_logged():
    handler = BufferingHandler(capacity=10**6)
    handler.setLevel(logging.ERROR)
    logging.getLogger().addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger().removeHandler(handler)


@contextmanager
def serving(**limits):
    """Fails on the way out if an error was logged, as each traceback is."""
    with errors_logged() as errors, ExitStack() as stack:
        yield Webhook(stack, Limits(**_ENDLESS | limits))
    assert not errors
