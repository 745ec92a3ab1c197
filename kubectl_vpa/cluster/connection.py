"""Reaching the cluster as kubectl would, and reading it once.

@click.command()
@cluster_options(many=True)
def command(access: ClusterOptions) -> None: ...

async with access.open() as cluster:
    pods = cluster.watch(kinds.POD, decode_pod)
    await fill(cluster)
"""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import msgspec
import yaml

from kubectl_vpa.output.terminal import clean, note
from vpa.kube import kinds
from vpa.kube.client import ApiError, connect
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.exec_plugin import Plugins
from vpa.kube.kinds import Kind
from vpa.kube.reflector import Cache, explain_refusal, pages
from vpa.kube.wire.common import Meta, Wire
from vpa.model.selector import Selector, parse_selector
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError, UsageError

Command = Callable[..., None]

_HELLO_SECONDS = 5.0
_COMPLETION_SECONDS = 3.0
_ABSENT = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
# Without one of these an answer is still worth having, as long as it says what it lacks.
_BACKGROUND = (*kinds.WORKLOADS, kinds.LIMIT_RANGE)


@dataclass(frozen=True, slots=True)
class ClusterOptions:
    """What the shared options ask for."""

    kubeconfig: str = ""
    context: str | None = None
    # Empty means the context's.
    namespace: str = ""
    all_namespaces: bool = False
    selector: Selector = field(default_factory=Selector)
    # Kept from one `open` to the next, so that a command prompts once.
    plugins: Plugins = field(default_factory=Plugins, compare=False)

    def files(self) -> list[str]:
        """Empty inside a pod that has no kubeconfig, where its service account is used."""
        if self.kubeconfig:
            return [self.kubeconfig]
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        found = [each for each in listed.split(os.pathsep) if each and Path(each).exists()]
        if not (found or os.environ.get("KUBERNETES_SERVICE_HOST")):
            raise FatalError(
                f"there is no kubeconfig at {listed}; pass --kubeconfig or set KUBECONFIG"
            )
        return found

    def cluster_name(self, server: str) -> str:
        """The context's, or else the host of its `server`."""
        if self.context:
            return self.context
        for path in filter(Path.is_file, map(Path, self.files())):
            with suppress(OSError, yaml.YAMLError, AttributeError):
                if name := yaml.safe_load(path.read_bytes()).get("current-context"):
                    return str(name)
        return urlsplit(server).hostname or ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Cluster]:
        """A cluster that answers, with empty caches. An ApiError leaves as a FatalError."""
        # The client tells this clock the API server's time, as it does in the programs.
        clock, files = Clock(), self.files()
        async with connect(
            files,
            agent="vpa",
            qps=0,
            burst=0,
            context=self.context,
            clock=clock,
            plugins=self.plugins,
        ) as api:
            namespace = "" if self.all_namespaces else self.namespace or api.default_namespace
            try:
                await api.request("GET", "/version", timeout=_HELLO_SECONDS, attempts=1)
            except ApiError as error:
                if error.status == HTTPStatus.UNAUTHORIZED:
                    raise FatalError(explain_refusal(kinds.VPA, error)) from None
                if not error.status:
                    raise FatalError(
                        f"cannot reach the cluster at {api.server} ({error.message}); "
                        "check that it is up, and --kubeconfig and --context"
                    ) from None
            try:
                yield Cluster(api, Scope(namespace), clock)
            except ApiError as error:
                raise FatalError(f"the cluster at {api.server} failed a request: {error}") from None


async def fill(
    cluster: Cluster, *, optional: Collection[Kind] = (), skipped: Collection[Kind] = ()
) -> list[Kind]:
    """List each cache that is still empty, once, and give the kinds that were forbidden.

    A cache whose kind is `optional`, or that says what it is `needed_for`, may be forbidden or not
    installed. It then stays empty, and is not `available`.
    """
    caches = [c for c in cluster.caches if not (c.synced.is_set() or c.kind in skipped)]
    errors = await asyncio.gather(*map(_list, caches))
    forbidden, missed = [], []
    for cache, error in zip(caches, errors, strict=True):
        if error is None:
            continue
        spared = cache.needed_for or cache.kind in optional
        if error.status not in _ABSENT or not (spared or cache.kind in _BACKGROUND):
            raise refusal(cluster, cache.kind, error)
        cache.available, cache.current = False, True
        cache.synced.set()
        if error.status == HTTPStatus.FORBIDDEN:
            forbidden.append(cache.kind)
            missed += [] if spared else [str(cache.kind)]
    if missed:
        note(f"not allowed to list {', '.join(missed)}, so the answer may be incomplete")
    await cluster.refresh_custom_targets()
    return forbidden


async def _list(cache: Cache[Any]) -> ApiError | None:
    try:
        await cache.fill()
    except ApiError as error:
        return error
    return None


def refusal(cluster: Cluster, kind: Kind, error: ApiError, verb: str = "list") -> FatalError:
    if error.status == HTTPStatus.FORBIDDEN:
        namespace = cluster.scope.namespace
        where = f"namespace {namespace}" if namespace else "all namespaces"
        fix = "ask for that permission, or name a namespace of yours with -n"
        return FatalError(f"you may not {verb} {kind} in {where}; {fix}")
    if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
        return FatalError(explain_refusal(kind, error))
    return FatalError(f"cannot {verb} {kind} at {cluster.client.server}: {error}")


def cluster_options(*, many: bool = False, selects: bool = True) -> Callable[[Command], Command]:
    """Add kubectl's options, and pass them on as `access`. With `many` come -A and, if it
    `selects`, -l."""
    options = [
        click.option(
            "--kubeconfig",
            type=click.Path(),
            help="The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config.",
        ),
        click.option("--context", metavar="NAME", help="The kubeconfig context to use."),
        click.option(
            "-n",
            "--namespace",
            metavar="NAME",
            shell_complete=completer(kinds.NAMESPACE),
            help="The namespace, in place of the context's.",
        ),
    ]
    if many:
        options += [
            click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace."),
        ]
    if many and selects:
        options += [
            click.option(
                "-l",
                "--selector",
                metavar="LABELS",
                help="Select by label, as in app=web,tier!=db.",
            ),
        ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_access(**given: Any) -> None:
            access = _take_access(given)
            command(access=access, **given)

        return functools.reduce(lambda inner, add: add(inner), reversed(options), with_access)

    return decorate


def _take_access(given: dict[str, Any]) -> ClusterOptions:
    try:
        selector = parse_selector(given.pop("selector", None) or "")
    except ValueError as error:
        raise UsageError(f"-l: {error}, such as app=web,tier!=db") from None
    return ClusterOptions(
        kubeconfig=given.pop("kubeconfig", None) or "",
        context=given.pop("context", None),
        namespace=given.pop("namespace", None) or "",
        all_namespaces=bool(given.pop("all_namespaces", False)),
        selector=selector,
    )


class _Named(Wire):
    metadata: Meta


def completer(kind: Kind) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion of the names of a kind's objects."""

    async def names(access: ClusterOptions) -> list[str]:
        async with asyncio.timeout(_COMPLETION_SECONDS), access.open() as cluster:
            path = kind.path("" if kind is kinds.NAMESPACE else cluster.scope.namespace)
            return [
                clean(msgspec.json.decode(raw, type=_Named).metadata.name)
                async for page in pages(cluster.client, path)
                for raw in page.items or ()
            ]

    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            access = replace(_take_access(dict(ctx.params)), plugins=Plugins(silent=True))
            found = asyncio.run(names(access))
        except (FatalError, TimeoutError, msgspec.DecodeError):
            return []  # A message would land in the middle of the line that is being typed.
        return [name for name in found if name.startswith(typed)]

    return complete
