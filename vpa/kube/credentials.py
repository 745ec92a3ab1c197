"""Where the API server is and how to prove who we are. The only user of the kubernetes package."""

import asyncio
import math
import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vpa.kube.exec_plugin import UNATTENDED_SECONDS, Plugins
from vpa.kube.kubeconfig import (
    BadConfig,
    Config,
    Entry,
    file_of,
    impersonation,
    pem_of,
    read_kubeconfig,
)
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger
from vpa.runtime.memory_file import as_file
from vpa.runtime.proxies import Proxy, parse_proxy, proxy_from_environment

log = Logger(__name__)

_REFRESH_SECONDS = 60.0
# A plugin is asked again this long before its answer expires, and no more often than this.
_EARLY_SECONDS = 10.0
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# As in client-go, a user who has one of these is never asked for a plugin's credentials.
_OWN_CREDENTIALS = (
    "token",
    "tokenFile",
    "username",
    "client-certificate",
    "client-certificate-data",
)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The API server's address, how to connect to it, and as whom to act."""

    url: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: Proxy | None
    impersonation: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class _Proof:
    """An Authorization header, a client certificate with its key, or both."""

    header: str | None = field(default=None, repr=False)
    pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    expires_at: float = math.inf


class Credentials:
    """From one kubeconfig or several or, with none, from the pod's service account."""

    endpoint: Endpoint
    _login: "_Login"

    def __init__(
        self,
        kubeconfig: str | Sequence[str],
        context: str | None,
        clock: Clock,
        plugins: Plugins | None = None,
    ) -> None:
        self._files = [kubeconfig] if isinstance(kubeconfig, str) else list(kubeconfig)
        self._kubeconfig = ", ".join(self._files)
        self._context = context
        self._clock = clock
        self._plugins = plugins or Plugins()
        self._proof = _Proof()
        self._loaded_at = self._refresh_at = 0.0
        # Held while credentials are fetched, so that two prompts never share the terminal.
        self._lock = asyncio.Lock()

    async def load(self) -> None:
        self._login, self._proof, self.endpoint = await self._load()

    @property
    def namespace(self) -> str:
        """The one that kubectl would use if it were given none."""
        return self._login.config.namespace

    async def authorization(self) -> str | None:
        """The current Authorization header; None with a client certificate."""
        if self._clock.monotonic() > self._refresh_at and not self._lock.locked():
            async with self._lock:
                await self._refresh()
        return self._proof.header

    async def reload(self) -> None:
        """Read everything again, because the API server has refused what we hold."""
        async with self._lock:
            if self._clock.monotonic() - self._loaded_at < 1:
                return
            self._plugins.forget()
            try:
                login, proof, endpoint = await self._load()
                if endpoint.proxy != self.endpoint.proxy:
                    raise FatalError("the proxy has changed, which takes a restart")
            except FatalError as error:
                log.warning("Keeping the old credentials", cause=error)
            else:
                self._login, self._proof, self.endpoint = login, proof, endpoint

    async def _load(self) -> tuple["_Login", _Proof, Endpoint]:
        proof = _Proof()
        try:
            config = await asyncio.to_thread(self._read)
            server = (config.cluster.get("server") or "").rstrip("/")
            url = urlsplit(server)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise BadConfig("its server must be a URL such as https://host:6443")
            proxy, acting_as = _proxy(config.cluster), impersonation(config.user)
            login = _Login(config, self._plugins)
            proof = await login.proof(now=self._clock.now())
            if "@" in url.netloc and proof.header:
                raise BadConfig("it has a login both in its server and in its user")
            name, tls = config.cluster.get("tls-server-name"), _tls(config.cluster, proof, proxy)
            return login, proof, Endpoint(server, tls, name, proxy, acting_as)
        except FatalError:
            raise
        except Exception as error:  # Nothing has checked the types, so any error may come out.
            raise FatalError(self._explain(error)) from None
        finally:
            self._note_attempt(proof)

    async def _refresh(self) -> None:
        old, login = self._proof, self._login
        try:
            proof = await login.proof(now=self._clock.now())
            if proof.pair != old.pair:
                tls = _tls(login.config.cluster, proof, self.endpoint.proxy)
                self.endpoint = replace(self.endpoint, tls=tls)
            # A token's file is briefly empty while it is rewritten.
            self._proof = replace(proof, header=proof.header or old.header)
        except Exception as error:
            log.warning("Keeping the old token", cause=self._explain(error))
        self._note_attempt(self._proof)

    def _note_attempt(self, proof: _Proof) -> None:
        """After it, since a person may have taken minutes to answer."""
        left = max(proof.expires_at - self._clock.now() - _EARLY_SECONDS, _EARLY_SECONDS)
        self._loaded_at = self._clock.monotonic()
        self._refresh_at = self._loaded_at + min(left, _REFRESH_SECONDS)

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
    """What a kubeconfig's user has to show."""

    def __init__(self, config: Config, plugins: Plugins) -> None:
        self.config = config
        self._plugins = plugins
        self._loader: Any = None

    async def proof(self, *, now: float) -> _Proof:
        """Read the files again, or run the plugin if its answer is about to expire."""
        user = self.config.user
        if user.get("exec") and not any(user.get(key) for key in _OWN_CREDENTIALS):
            return await self._ask_plugin(now)
        if user.get("auth-provider") or user.get("username"):
            header = await self._ask_library()
        elif user.get("tokenFile"):
            header = _bearer(await asyncio.to_thread(_token_from_file, user))
        else:
            header = _bearer(user.get("token"))
        return _Proof(_checked(header), await asyncio.to_thread(_pair, user))

    async def _ask_plugin(self, now: float) -> _Proof:
        issued = await self._plugins.credential(self.config, valid_at=now + _EARLY_SECONDS)
        certificate, key = issued.client_certificate_data, issued.client_key_data
        expiry = issued.expiration_timestamp
        return _Proof(
            _checked(_bearer(issued.token)),
            (certificate.encode(), key.encode()) if certificate and key else None,
            expiry.timestamp() if expiry else math.inf,
        )

    async def _ask_library(self) -> str:
        # Imported late: it takes 10 MiB, and a program in a cluster never comes here.
        from kubernetes.aio import client, config
        from kubernetes.aio.config.kube_config import KubeConfigLoader

        user = {key: value for key, value in self.config.user.items() if key != "exec"}
        alone = {
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": {}}],
            "users": [{"name": "only", "user": user}],
        }
        self._loader = self._loader or KubeConfigLoader(alone, "only")
        settings = client.Configuration()
        try:
            async with asyncio.timeout(UNATTENDED_SECONDS):
                await self._loader.load_and_set(settings)
        except TimeoutError:
            raise BadConfig("its auth-provider does not answer") from None
        except config.ConfigException as error:
            raise BadConfig(str(error)) from None
        return str(settings.api_key.get("BearerToken", ""))


def _token_from_file(user: Entry) -> str:
    """As in client-go, the file comes first, and `token` stands in for it."""
    try:
        return file_of(user, "tokenFile").decode().strip() or user.get("token") or ""
    except BadConfig:
        if not user.get("token"):
            raise
        return str(user["token"])


def _bearer(token: str | None) -> str:
    return f"Bearer {token}" if token else ""


def _checked(header: str) -> str | None:
    header = header.strip()
    if not (header.isascii() and header.isprintable()):
        raise BadConfig("its token holds a line break or another odd character")
    return header or None


def _pair(user: Entry) -> tuple[bytes, bytes] | None:
    certificate = pem_of(user, "client-certificate")
    return None if certificate is None else (certificate, pem_of(user, "client-key") or certificate)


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


def _tls(cluster: Entry, proof: _Proof, proxy: Proxy | None) -> ssl.SSLContext:
    if urlsplit(cluster["server"]).scheme != "https":
        cluster, proof = {}, _Proof()
    if (authority := pem_of(cluster, "certificate-authority")) is None:
        tls = ssl.create_default_context()
    else:
        with as_file(authority) as path:
            tls = ssl.create_default_context(cafile=path)
    if proof.pair:
        with as_file(proof.pair[0]) as path, as_file(proof.pair[1]) as key_path:
            # With no password at all, OpenSSL would ask the terminal for one.
            tls.load_cert_chain(path, key_path, password="")
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    # Python 3.13 would refuse many a cluster's CA that Go's clients accept.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go trusts whatever certificate it is given, be it a root or not.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if proxy and proxy.socks and (name := cluster.get("tls-server-name")):
        from vpa.kube.socks import expect_name

        expect_name(tls, name)
    return tls


def _proxy(cluster: Entry) -> Proxy | None:
    try:
        if url := cluster.get("proxy-url"):
            return parse_proxy(url, "its proxy-url")
    except ValueError as error:
        raise BadConfig(str(error)) from None
    try:
        return proxy_from_environment(cluster["server"], os.environ)
    except ValueError as error:
        raise FatalError(str(error)) from None
