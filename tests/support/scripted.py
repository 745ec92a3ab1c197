"""A loopback server that plays a list of answers, in place of an API server."""

import asyncio
import json
from collections import deque, namedtuple
from contextlib import asynccontextmanager

import yaml
from aiohttp import web

Seen = namedtuple("Seen", "method path query headers body")


def kubeconfig_text(server, user=None, **cluster):
    return yaml.safe_dump(
        {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "test", "user": user or {"token": "s3cret"}}],
        }
    )


def refusal(status, message="refused", **headers):
    async def answer(_):
        body = {"kind": "Status", "code": status, "message": message}
        return web.json_response(body, status=status, headers=_named(headers))

    return answer


def whole(body, **headers):
    async def answer(_):
        return web.Response(body=body, headers=_named(headers))

    return answer


def _named(headers):
    return {name.replace("_", "-"): value for name, value in headers.items()}


def stream(*chunks, then="end"):
    """Events as lines, or bytes as they are. `then` is "end", "cut" or "hang"."""

    async def answer(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in chunks:
            data = chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode() + b"\n"
            await response.write(data)
        if then == "hang":
            await hang(request)
        elif then == "cut":
            request.transport.close()
        return response

    return answer


async def hang(_):
    await asyncio.Event().wait()


async def until(probe):
    async with asyncio.timeout(30):
        while not probe():  # noqa: ASYNC110 - the state is another task's, and has no event.
            await asyncio.sleep(0.005)


class Scripted:
    """An answer is JSON or a handler. Once the answers have run out, requests hang."""

    def __init__(self):
        self.answers = deque()
        self.seen = []
        self.port = 0

    def play(self, *answers):
        self.answers += answers

    async def played(self):
        """Wait for the first request that has no answer."""
        count = len(self.seen) + len(self.answers) + 1
        await until(lambda: len(self.seen) >= count)

    async def handle(self, request):
        body = await request.read()
        self.seen.append(
            Seen(request.method, request.path, dict(request.query), request.headers, body)
        )
        answer = self.answers.popleft() if self.answers else hang
        return await answer(request) if callable(answer) else web.json_response(answer)


@asynccontextmanager
async def scripted(tls=None):
    server = Scripted()
    runner = web.ServerRunner(
        web.Server(server.handle, handler_cancellation=True), shutdown_timeout=0.01
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        server.port = runner.addresses[0][1]
        yield server
    finally:
        await runner.cleanup()
