"""What the checks look at, read once."""

from dataclasses import dataclass
from http import HTTPStatus

import msgspec

from admission.flags import Flags as WebhookFlags
from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.cluster.installation import (
    RECOMMENDER,
    UPDATER,
    WEBHOOK,
    Installation,
    Program,
    find_installation,
    find_leases,
)
from recommender.flags import Flags as RecommenderFlags
from recommender.sources.flags import SourceFlags
from updater.flags import Flags as UpdaterFlags
from vpa.kube import kinds, webhooks
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.lease import LeaseObject, last_renewed
from vpa.kube.overrides import Overrides
from vpa.kube.policies import Policies
from vpa.kube.webhooks import Hook, Registration
from vpa.kube.wire.common import selector
from vpa.kube.wire.pod import decode_pod
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.selector import NAMESPACE_NAME_LABEL
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.runtime.common_flags import CommonFlags, ElectionFlags

_DEFAULT_LEASES = {
    RECOMMENDER: RecommenderFlags().leader_elect_resource_name,
    UPDATER: UpdaterFlags().leader_elect_resource_name,
    WEBHOOK: WebhookFlags().status_lease_name,
}


class _Resource(msgspec.Struct):
    name: str


class _Discovery(msgspec.Struct):
    """The API server's list of one group version's resources."""

    resources: list[_Resource] = []


@dataclass(slots=True)
class InstallationSnapshot:
    """The programs, their Leases and registrations, and the cluster's caches, at one moment."""

    cluster: Cluster
    installation: Installation
    policies: Policies
    overrides: Overrides
    # Empty if they may not be read.
    pods: list[Pod]
    now: float
    # Whether the user may see only the namespace of the context, and asked for more.
    confined: bool
    forbidden: list[kinds.Kind]
    # By role, the last renewed first.
    leases: dict[str, list[LeaseObject]]
    all_leases: bool
    # None if they may not be read.
    registrations: list[Registration] | None
    prometheus: SourceFlags | None = None

    @property
    def vpas(self) -> list[Autoscaler]:
        return list(self.cluster.autoscalers)

    @property
    def identity(self) -> webhooks.Identity | None:
        notes = self.webhook_notes
        if webhooks.ADDRESS_ANNOTATION not in notes:
            return None
        certificate = notes.get(webhooks.CERTIFICATE_ANNOTATION, "").encode()
        return webhooks.Identity(notes[webhooks.ADDRESS_ANNOTATION], certificate)

    @property
    def webhook_notes(self) -> dict[str, str]:
        """What Snug's webhook says on its Lease. Empty if someone else has renewed that since."""
        for lease in self.leases[WEBHOOK][:1]:
            notes: dict[str, str] = lease["metadata"].get("annotations", {})
            if notes.get(webhooks.HOLDER_ANNOTATION) == lease["spec"].get("holderIdentity"):
                return notes
        return {}

    @property
    def hooks(self) -> list[tuple[str, Hook]]:
        """Those that lead to the webhook, each with the name of its registration."""
        ours = self.identity.hooks(self.registrations or []) if self.identity else []
        return ours or self.autoscaler_hooks

    @property
    def autoscaler_hooks(self) -> list[tuple[str, Hook]]:
        """A policy engine asks for everything; only an autoscaler asks for VPAs by name."""
        return [
            (registration.metadata.name, hook)
            for registration in self.registrations or ()
            for hook in registration.webhooks or ()
            if hook.sees_new(kinds.POD)
            and any(kinds.VPA.plural in rule.resources for rule in hook.rules or ())
        ]

    @property
    def expects_webhook(self) -> bool:
        deployed = any(each.desired for each in self.installation.webhooks)
        return deployed or bool(self.hooks or self.leases[WEBHOOK])

    def sends(self, hook: Hook, namespace: str) -> bool:
        """Whether a new object in this namespace, with no labels, goes to the hook."""
        known = self.policies.namespaces.get("", namespace)
        labels = known.labels if known else {NAMESPACE_NAME_LABEL: namespace}
        wanted = selector(hook.namespace_selector).matches(labels)
        return wanted and selector(hook.object_selector).matches({})

    async def served(self, api_version: str) -> set[str]:
        """The resources of an API, which every user may ask for."""
        try:
            root = "apis" if "/" in api_version else "api"
            body = await self.cluster.client.get(f"/{root}/{api_version}")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return set()
        return {each.name for each in msgspec.json.decode(body, type=_Discovery).resources}


def lease_of(program: Program[CommonFlags]) -> tuple[str, str] | None:
    """The namespace and name of the Lease that it holds, if it holds one."""
    flags = program.flags
    if isinstance(flags, WebhookFlags):
        return flags.status_lease_namespace or program.home, flags.status_lease_name
    if isinstance(flags, ElectionFlags) and flags.leader_elect:
        return flags.leader_elect_resource_namespace, flags.leader_elect_resource_name
    return None


def place_of(lease: LeaseObject) -> tuple[str, str]:
    return lease["metadata"]["namespace"], lease["metadata"]["name"]


async def read_snapshot(cluster: Cluster) -> InstallationSnapshot:
    client = cluster.client
    installation = await find_installation(client)
    confined = not cluster.scope.namespace and not await _may_list_all(cluster)
    if confined:
        cluster = Cluster(client, Scope(client.default_namespace), cluster.clock)
    policies = Policies(cluster, DEFAULT_SETTINGS)
    overrides = Overrides(cluster)
    pods = cluster.watch(kinds.POD, decode_pod, needed_for="seeing injected sidecars")
    forbidden = await fill(cluster, optional=(kinds.VPA, *kinds.WORKLOADS))

    leases, all_leases = {}, True
    for role, programs in installation.by_role.items():
        places = {place for each in programs if each.desired and (place := lease_of(each))}
        found = []
        for name in {name for _, name in places} or {_DEFAULT_LEASES[role]}:
            named, complete = await find_leases(client, name)
            # What an earlier installation left in another namespace is not this one's.
            found += [each for each in named if not places or place_of(each) in places]
            all_leases &= complete
        leases[role] = sorted(found, key=last_renewed, reverse=True)
    try:
        registrations = await webhooks.read_registrations(client)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        registrations = None
    now = cluster.clock.now()
    return InstallationSnapshot(
        cluster,
        installation,
        policies,
        overrides,
        [pod for pod in pods if not pod.finished],
        now,
        confined,
        forbidden,
        leases,
        all_leases,
        registrations,
    )


async def _may_list_all(cluster: Cluster) -> bool:
    try:
        await cluster.client.get(kinds.VPA.path(), {"limit": "1"})
    except ApiError as error:
        return error.status != HTTPStatus.FORBIDDEN
    return True
