"""Connections through a SOCKS5 proxy, such as `ssh -D`."""

import ssl
from typing import Any

import aiohttp
import aiohttp_socks
from aiohttp.connector import Connection

from vpa.runtime.proxies import Proxy

_ERRORS = (
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyTimeoutError,
)


class SocksConnector(aiohttp_socks.ProxyConnector):
    """Fails as aiohttp's own connector does."""

    def __init__(self, proxy: Proxy, **options: Any) -> None:
        # As in Go, the proxy looks the name up: it is often known only on the far side.
        login = proxy.username, proxy.password
        super().__init__(
            proxy.host, proxy.port, aiohttp_socks.ProxyType.SOCKS5, *login, rdns=True, **options
        )
        self._shown = str(proxy)

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        try:
            return await super().connect(*arguments, **options)
        except _ERRORS as error:
            raise aiohttp.ClientConnectionError(f"the proxy {self._shown}: {error}") from None


def expect_name(tls: ssl.SSLContext, name: str) -> None:
    """The library drops a request's `server_hostname`, so the context has to supply it."""

    wrap = tls.wrap_bio

    def named(incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, **_: Any) -> ssl.SSLObject:
        return wrap(incoming, outgoing, server_hostname=name)

    tls.wrap_bio = named  # type: ignore[method-assign, assignment]
