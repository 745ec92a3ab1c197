"""Standing in for the installed programs: their flags, their caches, and what had to be assumed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from admission.flags import Flags as WebhookFlags
from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.cluster.installation import (
    RECOMMENDER,
    UPDATER,
    WEBHOOK,
    Installation,
    Program,
    find_leases,
)
from recommender.flags import Flags as RecommenderFlags
from updater.flags import Flags as UpdaterFlags
from updater.snapshot.observer import Observer
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.lease import last_renewed
from vpa.kube.policies import Policies
from vpa.kube.wire.pod import decode_pod
from vpa.model.autoscaler import Autoscaler
from vpa.model.ownership import serves
from vpa.model.pod import Pod
from vpa.runtime.common_flags import CommonFlags
from vpa.runtime.sizing_flags import SizingFlags

F = TypeVar("F", bound=CommonFlags)
ROLLOUTS_ASSUMED = (
    "The updater is taken to be allowed to patch Deployments; `vpa doctor` checks that."
)
_RECOMMENDER_DEFAULTS, _UPDATER_DEFAULTS = RecommenderFlags(), UpdaterFlags()

# The updater's log is about the updater's permissions. The user's are in the notes.
logging.getLogger("snug.updater").addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False, slots=True)
class StandIns:
    """An updater and a webhook, each with its flags and with what it sees."""

    updating: UpdaterFlags
    observer: Observer
    admitting: WebhookFlags
    view: CachedClusterView
    policies: Policies


class Programs:
    """From here on the cluster is only read."""

    def __init__(self, cluster: Cluster, found: Installation) -> None:
        cluster.client.may_write = lambda: False
        self._cluster, self._found = cluster, found
        self._stand_ins: dict[tuple[int, int], StandIns] = {}
        # These are sets that keep their order.
        self._notes: dict[str, None] = {}
        self._read: dict[str, None] = {}
        self._assumed: dict[str, None] = {}

    @property
    def notes(self) -> list[str]:
        return [*self.cautions, *self.sources]

    @property
    def cautions(self) -> list[str]:
        return list(self._notes)

    @property
    def sources(self) -> list[str]:
        """Whose flags were read, and whose assumed."""
        notes = []
        if self._read:
            notes.append(f"The flags are those of {', '.join(self._read)}.")
        if self._assumed:
            why = "was found" if self._found.complete else "may be read"
            roles = ", ".join(self._assumed)
            notes.append(f"Default flags are assumed, as no Deployment {why}, for: {roles}.")
        return notes

    def recommending(self, vpa: Autoscaler) -> RecommenderFlags:
        every = self._found.recommenders
        named = [each for each in every if serves(each.flags.recommender_name, vpa)]
        if every and not named:
            self._note("No recommender that was found has the name that this VPA asks for.")
        program = self._serving(RECOMMENDER, named, vpa.namespace)
        return program.flags if program else _RECOMMENDER_DEFAULTS

    def sizing(self, namespace: str) -> tuple[UpdaterFlags, SizingFlags]:
        """The updater's flags, and those by which new pods are sized."""
        updater = self._serving(UPDATER, self._found.updaters, namespace)
        webhook = self._serving(WEBHOOK, self._found.webhooks, namespace)
        updating = updater.flags if updater else _UPDATER_DEFAULTS
        return updating, webhook.flags if webhook else updating

    async def stand_ins(self, namespace: str) -> StandIns:
        """Namespaces that have the same programs share them. Their caches are empty at first."""
        updater = self._serving(UPDATER, self._found.updaters, namespace)
        webhook = self._serving(WEBHOOK, self._found.webhooks, namespace)
        if (key := (id(updater), id(webhook))) not in self._stand_ins:
            updating = await self._with_lease(updater)
            admitting = webhook.flags if webhook else WebhookFlags()
            observer = Observer(updating, self._cluster)
            view, policies = observer.view, observer.policies
            if _sizing(admitting) != _sizing(updating):
                self._note("The updater and the webhook differ in flags that size a pod.")
                policies = Policies(self._cluster, admitting.settings)
                view = CachedClusterView(
                    self._cluster, admitting.disable_guards, admitting.largest_node, policies
                )
            self._stand_ins[key] = StandIns(updating, observer, admitting, view, policies)
        return self._stand_ins[key]

    async def fill(self) -> None:
        if hidden := sorted(set(map(str, await fill(self._cluster)))):
            self._note(
                f"You may not list all {', '.join(hidden)}, so sizes may not allow for them."
            )

    async def pods_on_nodes(self, observer: Observer) -> list[Pod]:
        """Of all namespaces, if that is allowed. In a large cluster they take long to read."""
        if self._cluster.scope.namespace:
            everywhere = self._cluster.watch(kinds.POD, decode_pod, scoped=False, needed_for="room")
            await fill(self._cluster)
            if everywhere.available:
                return [pod for pod in everywhere if not pod.finished]
            self._note("Room on the nodes is counted without other namespaces' pods.")
        return list(observer.pods)

    def _note(self, note: str) -> None:
        self._notes[note] = None

    def _serving(
        self, role: str, programs: Sequence[Program[F]], namespace: str
    ) -> Program[F] | None:
        if not programs:
            self._assumed[role] = None
            return None
        program = max(programs, key=lambda p: (namespace in p.scope, p.available, p.desired))
        self._read[f"{program.namespace}/{program.name}"] = None
        if namespace not in program.scope:
            which = "this namespace" if self._cluster.scope.namespace else "some namespaces"
            self._note(f"{program} leaves {which} alone, so its part will not happen.")
        elif not program.available:
            self._note(f"{program} has no replica available, so its part has to wait.")
        if program.upstream:
            self._note(f"{program} runs upstream's image; shown is what Snug's would do.")
        for why in program.unread:
            self._note(f"A flag of {program} is passed over: {why}.")
        return program

    async def _with_lease(self, updater: Program[UpdaterFlags] | None) -> UpdaterFlags:
        """Its flags, with the Lease that it would look at spelled out."""
        flags = updater.flags if updater else _UPDATER_DEFAULTS
        if not flags.use_admission_controller_status:
            return flags
        name = flags.admission_controller_status_lease_name
        leases, complete = await find_leases(self._cluster.client, name)
        places = [each["metadata"]["namespace"] for each in sorted(leases, key=last_renewed)]
        namespace = flags.admission_controller_status_lease_namespace
        namespace = namespace or (updater.home if updater else ["kube-system", *places][-1])
        if complete or namespace in places:
            return replace(flags, admission_controller_status_lease_namespace=namespace)
        self._note("You may not read the webhook's Lease, so it is taken to be working.")
        return replace(flags, use_admission_controller_status=False)


def _sizing(flags: UpdaterFlags | WebhookFlags) -> object:
    return flags.disable_guards, flags.largest_node, flags.settings
