"""Proxies and a TLS front end on loopback. Whatever they are asked for, they lead to one port."""

import asyncio
import base64
import ipaddress
from contextlib import asynccontextmanager, suppress

from vpa.sandbox.loopback import HOST

USER, PASSWORD = "me", "s3cret@"
LOGIN = "me:s3cret%40"


async def no_handshake(reader, writer):
    return "front"


async def http_connect(reader, writer):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    if base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode() not in head:
        writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        return None
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return head.split()[1].rpartition(":")[0]


async def socks5(reader, writer):
    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1)
    await counted()
    writer.write(b"\5\2")
    await reader.readexactly(1)
    if (await counted(), await counted()) != (USER.encode(), PASSWORD.encode()):
        writer.write(b"\1\1")
        return None
    writer.write(b"\1\0")
    named = (await reader.readexactly(4))[3] == 3
    host = (
        (await counted()).decode() if named else ipaddress.ip_address(await reader.readexactly(4))
    )
    await reader.readexactly(2)
    writer.write(b"\5\0\0\1" + bytes(6))
    return str(host)


async def _pump(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def relay(handshake, to_port, *, tls=None, onward_tls=None):
    """Gives its port, and the hosts that it has been asked for."""
    asked, tasks = [], set()

    async def serve(reader, writer):
        tasks.add(asyncio.current_task())
        with suppress(asyncio.CancelledError, asyncio.IncompleteReadError):
            if host := await handshake(reader, writer):
                asked.append(host)
                back, onward = await asyncio.open_connection(HOST, to_port, ssl=onward_tls)
                await asyncio.gather(_pump(reader, onward), _pump(back, writer))
        writer.close()

    server = await asyncio.start_server(serve, HOST, 0, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1], asked
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)
