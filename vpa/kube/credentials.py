"""Where the API server is and how to prove who we are. The only user of the kubernetes package."""

import asyncio
import ssl
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes.aio import client, config

from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger

log = Logger(__name__)

_REFRESH_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None


class Credentials:
    """From a kubeconfig or, if its path is empty, from the pod's service account."""

    endpoint: Endpoint

    def __init__(self, kubeconfig: str, context: str | None, clock: Clock) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._clock = clock
        self._loader: Any = None
        self._loaded_at = 0.0
        self._lock = asyncio.Lock()

    async def load(self) -> None:
        settings = client.Configuration()
        try:
            if self._kubeconfig:
                # The library passes over a file that it cannot open without a word.
                await asyncio.to_thread(Path(self._kubeconfig).read_bytes)
                self._loader = await config.load_kube_config(
                    self._kubeconfig, self._context, settings, persist_config=False
                )
            else:
                config.load_incluster_config(settings)
            tls = client.rest.RESTClientObject(settings).ssl_context
        except (
            config.ConfigException,
            yaml.YAMLError,
            OSError,
            ValueError,
            TypeError,
            AttributeError,
        ) as error:
            raise FatalError(self._explain(error)) from None
        self._settings = settings
        self._loaded_at = self._clock.monotonic()
        proxy = settings.proxy or _proxy_from_environment(settings.host)
        self.endpoint = Endpoint(settings.host, tls, settings.tls_server_name, proxy)

    async def authorization(self) -> str | None:
        """The current Authorization header; None with a client certificate."""
        if self._loader and self._clock.monotonic() - self._loaded_at > _REFRESH_SECONDS:
            self._loaded_at = self._clock.monotonic()
            # The library renews a service account's token, but not a tokenFile's or a plugin's.
            try:
                await self._loader.load_and_set(self._settings)
            except (config.ConfigException, OSError) as error:
                log.warning("Keeping the old token", cause=self._explain(error))
        header: str | None = await self._settings.get_api_key_with_prefix("BearerToken")
        return header.strip() if header else None

    async def reload(self) -> None:
        """Read everything again, because the API server has refused what we hold."""
        async with self._lock:
            if self._clock.monotonic() - self._loaded_at < 1:
                return
            try:
                await self.load()
            except FatalError as error:
                log.warning("Keeping the old credentials", cause=error)

    def _explain(self, error: Exception) -> str:
        if not self._kubeconfig:
            return f"no in-cluster credentials ({error}); outside a cluster, pass --kubeconfig"
        # The parsers' own messages quote the file, and so may quote a token.
        cause = error if isinstance(error, OSError | config.ConfigException) else "it is malformed"
        return f"cannot use kubeconfig {self._kubeconfig}: {cause}; check --kubeconfig"


def _proxy_from_environment(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.hostname in ("127.0.0.1", "::1", "localhost"):
        return None
    if urllib.request.proxy_bypass(parts.netloc):
        return None
    return urllib.request.getproxies().get(parts.scheme)
