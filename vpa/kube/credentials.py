"""Where the API server is and how to prove who we are. The only user of the kubernetes package."""

import asyncio
import os
import ssl
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vpa.kube.kubeconfig import BadConfig, Config, Entry, file_of, pem_of, read_kubeconfig
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger
from vpa.runtime.memory_file import as_file

log = Logger(__name__)

_REFRESH_SECONDS = 60.0
_PLUGIN_SECONDS = 30.0
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# Keys of a user who needs more than a token or a certificate.
_ELABORATE = ("exec", "auth-provider", "username")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The API server's address, and how to connect to it."""

    url: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None


class Credentials:
    """From one kubeconfig or several or, with none, from the pod's service account."""

    endpoint: Endpoint

    def __init__(self, kubeconfig: str | Sequence[str], context: str | None, clock: Clock) -> None:
        self._files = [kubeconfig] if isinstance(kubeconfig, str) else list(kubeconfig)
        self._kubeconfig = ", ".join(self._files)
        self._context = context
        self._clock = clock
        self._login = _Login({})
        self._namespace = ""
        self._header: str | None = None
        self._loaded_at = 0.0
        self._lock = asyncio.Lock()

    async def load(self) -> None:
        self._loaded_at = self._clock.monotonic()
        try:
            config = await asyncio.to_thread(self._read)
            server = (config.cluster.get("server") or "").rstrip("/")
            url = urlsplit(server)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise BadConfig("its server must be a URL such as https://host:6443")
            login = _Login(config.user)
            header = await login.header()
            if "@" in url.netloc and header:
                raise BadConfig("it has a login both in its server and in its user")
            secure = url.scheme == "https"
            tls = _tls(config.cluster, login.user) if secure else _tls({}, {})
        except Exception as error:  # Nothing has checked the types, so any error may come out.
            raise FatalError(self._explain(error)) from None
        self._login, self._header, self._namespace = login, header, config.namespace
        proxy = config.cluster.get("proxy-url") or _proxy_from_environment(server)
        self.endpoint = Endpoint(server, tls, config.cluster.get("tls-server-name"), proxy)

    @property
    def namespace(self) -> str:
        """The one that kubectl would use if it were given none."""
        return self._namespace

    async def authorization(self) -> str | None:
        """The current Authorization header; None with a client certificate."""
        if self._clock.monotonic() - self._loaded_at > _REFRESH_SECONDS:
            self._loaded_at = self._clock.monotonic()
            try:
                self._header = await self._login.header() or self._header
            except Exception as error:
                log.warning("Keeping the old token", cause=self._explain(error))
        return self._header

    async def reload(self) -> None:
        """Read everything again, because the API server has refused what we hold."""
        async with self._lock:
            if self._clock.monotonic() - self._loaded_at < 1:
                return
            try:
                await self.load()
            except FatalError as error:
                log.warning("Keeping the old credentials", cause=error)

    def _read(self) -> Config:
        if not self._kubeconfig:
            return _service_account()
        return read_kubeconfig([Path(file).absolute() for file in self._files], self._context)

    def _explain(self, error: Exception) -> str:
        if not self._kubeconfig:
            return f"no in-cluster credentials ({error}); outside a cluster, pass --kubeconfig"
        # The parsers' own messages quote the file, and so may quote a token.
        cause = "it is malformed"
        if isinstance(error, ssl.SSLError):
            cause = "a certificate or key in it is not valid PEM"
        elif isinstance(error, OSError | BadConfig):
            cause = str(error)
        return f"cannot use kubeconfig {self._kubeconfig}: {cause}; check --kubeconfig"


class _Login:
    """A kubeconfig's user, as an Authorization header."""

    def __init__(self, user: Entry) -> None:
        self.user = user
        self._loader: Any = None

    async def header(self) -> str | None:
        """Read the token's file again, or run the plugin if its token is about to expire."""
        user = self.user
        if self._loader or any(user.get(key) for key in _ELABORATE):
            header = await self._ask_library()
        else:
            token = user.get("token")
            if not token and user.get("tokenFile"):
                token = (await asyncio.to_thread(file_of, user, "tokenFile")).decode()
            header = f"Bearer {token}" if token else ""
        header = header.strip()
        if not (header.isascii() and header.isprintable()):
            raise BadConfig("its token holds a line break or another odd character")
        return header or None

    async def _ask_library(self) -> str:
        # Imported late: it takes 10 MiB, and a program in a cluster never comes here.
        from kubernetes.aio import client, config
        from kubernetes.aio.config.kube_config import KubeConfigLoader

        alone = {
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": {}}],
            "users": [{"name": "only", "user": self.user}],
        }
        self._loader = self._loader or KubeConfigLoader(alone, "only")
        settings = client.Configuration()
        try:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                await self._loader.load_and_set(settings)
        except TimeoutError:
            raise BadConfig("its credential plugin does not answer") from None
        except config.ConfigException as error:
            raise BadConfig(str(error)) from None
        if settings.cert_file:
            self.user = {"client-certificate": settings.cert_file, "client-key": settings.key_file}
        # The library only logs a plugin's failure, and would leave us anonymous.
        certified = self.user.get("client-certificate") or self.user.get("client-certificate-data")
        if "exec" in self.user and not (settings.api_key or certified):
            raise BadConfig("its credential plugin failed")
        return str(settings.api_key.get("BearerToken", ""))


def _service_account() -> Config:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port):
        raise BadConfig("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set")
    token, authority, own = (_SERVICE_ACCOUNT / name for name in ("token", "ca.crt", "namespace"))
    if not token.read_text():
        raise BadConfig(f"{token} is empty")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Config(
        {"server": server, "certificate-authority": str(authority)},
        {"tokenFile": str(token)},
        own.read_text().strip() if own.exists() else "default",
    )


def _tls(cluster: Entry, user: Entry) -> ssl.SSLContext:
    if (authority := pem_of(cluster, "certificate-authority")) is None:
        tls = ssl.create_default_context()
    else:
        with as_file(authority) as path:
            tls = ssl.create_default_context(cafile=path)
    if (certificate := pem_of(user, "client-certificate")) is not None:
        key = pem_of(user, "client-key") or certificate
        with as_file(certificate) as path, as_file(key) as key_path:
            # With no password at all, OpenSSL would ask the terminal for one.
            tls.load_cert_chain(path, key_path, password="")
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    # Python 3.13 would refuse many a cluster's CA that Go's clients accept.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls


def _proxy_from_environment(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.hostname in ("127.0.0.1", "::1", "localhost"):
        return None
    if urllib.request.proxy_bypass(parts.netloc):
        return None
    return urllib.request.getproxies().get(parts.scheme)
