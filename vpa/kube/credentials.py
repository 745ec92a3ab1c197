"""Where the API server is and how to prove who we are. The only user of the kubernetes package."""

import asyncio
import ssl
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes.aio import client, config
from kubernetes.aio.config import incluster_config, kube_config

from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger

log = Logger(__name__)

_REFRESH_SECONDS = 60.0
_PLUGIN_SECONDS = 30.0
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True, slots=True)
class Endpoint:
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
        self._loader: Any = None
        self._header: str | None = None
        self._loaded_at = 0.0
        self._lock = asyncio.Lock()

    async def load(self) -> None:
        self._loaded_at = self._clock.monotonic()
        settings = client.Configuration(host="")
        # Python 3.13 would refuse many a cluster's CA that Go's clients accept.
        settings.disable_strict_ssl_verification = True
        try:
            loader = await asyncio.to_thread(self._new_loader)
            header = await self._authenticate(loader, settings)
            url = urlsplit(settings.host)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise config.ConfigException("its server must be a URL such as https://host:6443")
            if "@" in url.netloc and header:
                raise config.ConfigException("it has a login both in its server and in its user")
            tls = client.rest.RESTClientObject(settings).ssl_context
        except Exception as error:  # The library checks no types, so any error may come out.
            raise FatalError(self._explain(error)) from None
        self._loader, self._header = loader, header
        proxy = settings.proxy or _proxy_from_environment(settings.host)
        self.endpoint = Endpoint(settings.host, tls, settings.tls_server_name, proxy)

    @property
    def namespace(self) -> str:
        """The one that kubectl would use if it were given none."""
        if self._kubeconfig:
            return str(self._loader.current_context["context"].get("namespace") or "default")
        own = _SERVICE_ACCOUNT / "namespace"
        return own.read_text().strip() if own.exists() else "default"

    async def authorization(self) -> str | None:
        """The current Authorization header; None with a client certificate."""
        if self._clock.monotonic() - self._loaded_at > _REFRESH_SECONDS:
            self._loaded_at = self._clock.monotonic()
            try:
                header = await self._authenticate(self._loader, client.Configuration())
                self._header = header or self._header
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

    def _new_loader(self) -> Any:
        if not self._kubeconfig:
            token, authority = (str(_SERVICE_ACCOUNT / name) for name in ("token", "ca.crt"))
            return incluster_config.InClusterConfigLoader(token, authority, try_refresh_token=False)
        # Not the library's reader: that passes over a file it cannot open, splits the path at
        # colons, and names an entry in its errors by its whole content, token included.
        paths = [Path(file).absolute() for file in self._files]
        content = _merged(paths)
        context = self._context or content["current-context"]
        known = sorted(str(each["name"]) for each in content["contexts"])
        if context not in known:
            wrong = f"it has no context {context}" if context else "it has no current-context"
            raise config.ConfigException(f"{wrong} (there are: {', '.join(known) or 'none'})")
        loader = kube_config.KubeConfigLoader(
            content, context, config_base_path=str(paths[0].parent)
        )
        # To the library a quoted "false" is true.
        if isinstance(loader._cluster.safe_get("insecure-skip-tls-verify"), str):
            raise config.ConfigException("insecure-skip-tls-verify must be true or false, unquoted")
        return loader

    async def _authenticate(self, loader: Any, settings: Any) -> str | None:
        """Read the token's file again, or run the plugin if its token is about to expire."""
        if not self._kubeconfig:
            loader.load_and_set(settings)
        else:
            try:
                async with asyncio.timeout(_PLUGIN_SECONDS):
                    await loader.load_and_set(settings)
            except TimeoutError:
                raise config.ConfigException("its credential plugin does not answer") from None
            # The library only logs a plugin's failure, and would leave us anonymous.
            if "exec" in (loader._user or ()) and not (settings.api_key or settings.cert_file):
                raise config.ConfigException("its credential plugin failed")
        header: str = settings.api_key.get("BearerToken", "").strip()
        if not (header.isascii() and header.isprintable()):
            raise config.ConfigException("its token holds a line break or another odd character")
        return header or None

    def _explain(self, error: Exception) -> str:
        if not self._kubeconfig:
            return f"no in-cluster credentials ({error}); outside a cluster, pass --kubeconfig"
        # The parsers' own messages quote the file, and so may quote a token.
        cause = "it is malformed"
        if isinstance(error, ssl.SSLError):
            cause = "a certificate or key in it is not valid PEM"
        elif isinstance(error, OSError | config.ConfigException):
            cause = str(error)
        elif isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            cause = f"it is malformed at line {error.problem_mark.line + 1}"
        return f"cannot use kubeconfig {self._kubeconfig}: {cause}; check --kubeconfig"


def _merged(paths: list[Path]) -> dict[str, Any]:
    """As kubectl merges them: the first file to set a value or to name an entry wins."""
    files = [(path, yaml.safe_load(path.read_bytes())) for path in paths]
    files = [(path, content) for path, content in files if content is not None]
    if not files or not all(isinstance(content, dict) for _, content in files):
        raise config.ConfigException("it is empty, or is not a kubeconfig")
    chosen = (content.get("current-context") for _, content in files)
    merged: dict[str, Any] = {"current-context": next(filter(None, chosen), "")}
    for section, key in _SECTIONS.items():
        entries: dict[str, Any] = {}
        for path, content in files:
            if not isinstance(listed := content.get(section) or [], list):
                raise config.ConfigException(f"expected {section} to be a list")
            for entry in listed:
                _anchor(entry.get(key) or {}, path.parent)
                entries.setdefault(entry["name"], entry)
        merged[section] = list(entries.values())
    return merged


def _anchor(entry: dict[str, Any], folder: Path) -> None:
    """A relative path starts at the file that holds it, which a merge would forget."""
    for key in _FILE_KEYS:
        if entry.get(key):
            entry[key] = str(folder / entry[key])
    if "/" in (entry.get("exec") or {}).get("command", ""):
        entry["exec"]["command"] = str(folder / entry["exec"]["command"])


def _proxy_from_environment(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.hostname in ("127.0.0.1", "::1", "localhost"):
        return None
    if urllib.request.proxy_bypass(parts.netloc):
        return None
    return urllib.request.getproxies().get(parts.scheme)
