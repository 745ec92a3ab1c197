"""Finding the three programs in a cluster, however they were installed, and reading their flags."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Generic, TypeVar

import msgspec

from admission.flags import Flags as WebhookFlags
from recommender.flags import Flags as RecommenderFlags
from updater.flags import Flags as UpdaterFlags
from vpa.kube import kinds
from vpa.kube.client import ApiError, Client
from vpa.kube.cluster import Scope
from vpa.kube.lease import LeaseObject
from vpa.kube.reflector import pages
from vpa.kube.wire.common import Meta, Wire
from vpa.runtime.common_flags import CommonFlags
from vpa.runtime.errors import FatalError
from vpa.runtime.flags import HelpWanted, parse_flags

F = TypeVar("F", bound=CommonFlags, covariant=True)
G = TypeVar("G", bound=CommonFlags)

RECOMMENDER, UPDATER, WEBHOOK = "recommender", "updater", "admission-controller"
# Where to look for someone who may not look everywhere.
USUAL_NAMESPACES = ("snug", "kube-system")

_DEPLOYMENT = kinds.WORKLOADS[0]
_FAMILY = re.compile(r"\b(vpa|snug|vertical-pod-autoscaler)\b")
_UPSTREAM_IMAGE = re.compile(r"\bautoscaling/vpa-")


class _Variable(Wire):
    name: str
    value: str = ""
    value_from: dict[str, dict[str, object]] | None = None


class _Mount(Wire):
    mount_path: str


class _Container(Wire):
    name: str
    image: str = ""
    command: list[str] | None = None
    args: list[str] | None = None
    env: list[_Variable] | None = None
    volume_mounts: list[_Mount] | None = None


class _PodSpec(Wire):
    containers: list[_Container]
    service_account_name: str = "default"


class _Template(Wire):
    spec: _PodSpec


class _Spec(Wire):
    template: _Template
    replicas: int = 1


class _Status(Wire):
    available_replicas: int = 0


class _Deployment(Wire):
    metadata: Meta
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


class _RecommenderFlags(RecommenderFlags):
    def validate(self) -> None:
        """The files that its flags name are in its pod. Ours of that name must not be opened."""


class _UpdaterFlags(UpdaterFlags):
    def validate_files(self) -> None:
        """They are in its pod too."""


@dataclass(frozen=True, slots=True)
class Program(Generic[F]):
    """One of the three programs, as its Deployment runs it."""

    role: str
    namespace: str
    name: str
    flags: F
    account: str = "default"
    # Its $NAMESPACE, where the webhook's Lease is unless a flag says otherwise.
    home: str = "kube-system"
    upstream: bool = False
    desired: int = 1
    available: int = 1
    # Why some of its arguments were passed over.
    unread: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()

    @property
    def scope(self) -> Scope:
        return Scope(self.flags.vpa_object_namespace, self.flags.ignored_vpa_object_namespaces)

    def __str__(self) -> str:
        return f"Deployment {self.namespace}/{self.name}"


@dataclass(slots=True)
class Installation:
    """The programs that were found in a cluster."""

    recommenders: list[Program[RecommenderFlags]] = field(default_factory=list)
    updaters: list[Program[UpdaterFlags]] = field(default_factory=list)
    webhooks: list[Program[WebhookFlags]] = field(default_factory=list)
    # False if there may be more in namespaces that the user may not read.
    complete: bool = True

    @property
    def by_role(self) -> dict[str, Sequence[Program[CommonFlags]]]:
        return {RECOMMENDER: self.recommenders, UPDATER: self.updaters, WEBHOOK: self.webhooks}

    @property
    def running(self) -> list[Program[CommonFlags]]:
        """Those that are meant to run."""
        return [each for found in self.by_role.values() for each in found if each.desired]


async def find_installation(client: Client) -> Installation:
    items, complete = await _list_widely(client, _DEPLOYMENT)
    found = Installation(complete=complete)
    for raw in items:
        deployment = msgspec.json.decode(raw, type=_Deployment)
        for role, box in _roles(deployment):
            if role == RECOMMENDER:
                found.recommenders.append(_program(role, _RecommenderFlags, deployment, box))
            elif role == UPDATER:
                found.updaters.append(_program(role, _UpdaterFlags, deployment, box))
            else:
                found.webhooks.append(_program(role, WebhookFlags, deployment, box))
    return found


async def find_leases(client: Client, name: str) -> tuple[list[LeaseObject], bool]:
    """Those of this name in any namespace, and whether every namespace could be read."""
    items, complete = await _list_widely(client, kinds.LEASE, f"metadata.name={name}")
    return [{"spec": {}} | msgspec.json.decode(raw) for raw in items], complete


async def _list_widely(
    client: Client, kind: kinds.Kind, fields: str = ""
) -> tuple[list[msgspec.Raw], bool]:
    async def listed(namespace: str) -> list[msgspec.Raw] | None:
        found = pages(client, kind.path(namespace), {"fieldSelector": fields})
        try:
            return [raw async for page in found for raw in page.items or ()]
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            return None

    if (everything := await listed("")) is not None:
        return everything, True
    return [raw for namespace in USUAL_NAMESPACES for raw in await listed(namespace) or ()], False


def _roles(deployment: _Deployment) -> Iterator[tuple[str, _Container]]:
    """Many things are called an updater, so something must also say that it is an autoscaler's."""
    meta = deployment.metadata
    product = (meta.labels or {}).get("app.kubernetes.io/name", "")
    for container in deployment.spec.template.spec.containers:
        repository = re.split("[:@]", container.image.rpartition("/")[2])[0]
        names = (container.name, repository, *(container.command or ())[:1])
        if _FAMILY.search(f"{meta.name} {product} {repository}"):
            for role in (RECOMMENDER, UPDATER, WEBHOOK):
                if any(name.endswith(role) for name in names):
                    yield role, container


def _program(role: str, kind: type[G], deployment: _Deployment, box: _Container) -> Program[G]:
    meta = deployment.metadata
    variables = {each.name: each.value for each in box.env or () if each.value_from is None}
    for each in box.env or ():
        if (each.value_from or {}).get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
            variables[each.name] = meta.namespace
    words = [
        re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), word)
        for word in (*(box.command or ())[1:], *(box.args or ()))
    ]
    flags, unread = _read_flags(kind, words)
    return Program(
        role,
        meta.namespace,
        meta.name,
        flags,
        account=deployment.spec.template.spec.service_account_name,
        home=variables.get("NAMESPACE") or "kube-system",
        upstream=bool(_UPSTREAM_IMAGE.search(box.image)),
        desired=deployment.spec.replicas,
        available=deployment.status.available_replicas,
        unread=unread,
        mounts=tuple(each.mount_path for each in box.volume_mounts or ()),
    )


def _read_flags(kind: type[G], words: list[str]) -> tuple[G, tuple[str, ...]]:
    """The program may be newer than this command, so one odd flag does not void the others."""
    try:
        return parse_flags(kind, words), ()
    except (FatalError, HelpWanted) as error:
        why = (str(error) or "it is asked for --help",)
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not groups:
            groups.append([])
        groups[-1].append(word)
    flags, kept = kind(), list[str]()
    for group in groups:
        with suppress(FatalError, HelpWanted):
            flags = parse_flags(kind, kept + group)
            kept += group
    return flags, why
