"""A kubeconfig's credential plugin, run as client-go runs it.

Not the kubernetes package's runner: that hides prompts, and knows neither `interactiveMode` nor
`provideClusterInfo`.
"""

import asyncio
import base64
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL
from typing import Literal

import msgspec
from msgspec import Struct

from vpa.kube.kubeconfig import BadConfig, Config, Entry, pem_of, typed
from vpa.runtime.memory_file import as_file

# With no one at a terminal, a plugin that takes this long waits for what will never come.
UNATTENDED_SECONDS = 30.0
_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_KEYS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)
_STDIN, _STDERR = 0, 2


class _Variable(Struct):
    name: str
    value: str = ""


class _Plugin(Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class Issued(Struct, rename="camel"):
    """The `status` of an ExecCredential."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None

    def __repr__(self) -> str:
        return "Issued(...)"


class _ExecCredential(Struct, rename="camel"):
    api_version: str
    kind: Literal["ExecCredential"]
    status: Issued


class Plugins:
    """Runs plugins and keeps their answers, so that no one is prompted needlessly."""

    def __init__(self, *, silent: bool = False) -> None:
        """A `silent` plugin gets neither standard input nor standard error."""
        self._silent = silent
        self._issued: dict[str, Issued] = {}

    def forget(self) -> None:
        self._issued.clear()

    async def credential(self, config: Config, *, valid_at: float) -> Issued:
        key = repr((config.cluster, config.user))
        issued = self._issued.get(key)
        expiry = issued.expiration_timestamp if issued else None
        if issued is None or (expiry and expiry.timestamp() <= valid_at):
            issued = self._issued[key] = await self._ask(config)
        return issued

    async def _ask(self, config: Config) -> Issued:
        plugin = typed(config.user["exec"], _Plugin, "exec")
        terminal = os.isatty(_STDIN) and not self._silent
        if plugin.interactive_mode == "Always" and not terminal:
            raise BadConfig(
                "its credential plugin has interactiveMode: Always, "
                "and standard input is not a terminal"
            )
        interactive = terminal and plugin.interactive_mode != "Never"
        spec: Entry = {"interactive": interactive}
        if plugin.provide_cluster_info:
            spec["cluster"] = _cluster_info(config.cluster)
        request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
        # One that reads no input may still show a link, and wait for a login in the browser.
        attended = terminal or os.isatty(_STDERR)
        try:
            async with asyncio.timeout(None if attended else UNATTENDED_SECONDS):
                output = await self._run(plugin, request, interactive=interactive)
        except TimeoutError:
            raise BadConfig("its credential plugin does not answer") from None
        return _decode(output, plugin.api_version)

    async def _run(self, plugin: _Plugin, request: Entry, *, interactive: bool) -> bytes:
        environment = os.environ | {each.name: each.value for each in plugin.env or ()}
        environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
        # Not a pipe, which a browser that the plugin has started would hold open.
        with as_file(b"") as path, Path(path).open("r+b") as output:  # noqa: ASYNC230 - in memory.
            try:
                process = await asyncio.create_subprocess_exec(
                    plugin.command,
                    *plugin.args or (),
                    env=environment,
                    stdin=None if interactive else DEVNULL,
                    stdout=output,
                    stderr=DEVNULL if self._silent else None,
                )
            except OSError as error:
                hint = f" ({plugin.install_hint.strip()})" if plugin.install_hint else ""
                cause = f"{plugin.command}: {error.strerror}{hint}"
                raise BadConfig(f"cannot run its credential plugin {cause}") from None
            try:
                code = await process.wait()
            except asyncio.CancelledError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
                raise
            if code:
                raise BadConfig(f"its credential plugin failed with exit code {code}")
            output.seek(0)
            return output.read()


def _cluster_info(cluster: Entry) -> Entry:
    info = {key: cluster[key] for key in _CLUSTER_KEYS if cluster.get(key)}
    if authority := pem_of(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions") or ()}
    return info | {"config": extensions.get(_EXTENSION)}


def _decode(output: bytes, api_version: str) -> Issued:
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except msgspec.DecodeError:
        raise BadConfig("its credential plugin printed no valid ExecCredential") from None
    issued = answer.status
    if answer.api_version != api_version:
        raise BadConfig(f"its credential plugin does not answer in {api_version}")
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise BadConfig("its credential plugin gave only one of a certificate and its key")
    if not (issued.token or issued.client_certificate_data):
        raise BadConfig("its credential plugin gave neither a token nor a certificate")
    return issued
