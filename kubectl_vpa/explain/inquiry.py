"""Reads what the three programs would see of one VPA, and asks each in turn."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import TypeVar

from admission.flags import Flags as WebhookFlags
from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.cluster.installation import (
    RECOMMENDER,
    UPDATER,
    WEBHOOK,
    Program,
    find_installation,
    find_leases,
)
from kubectl_vpa.cluster.names import autoscaler_named
from kubectl_vpa.explain.derivation import Recomputation
from kubectl_vpa.explain.new_pod import new_pod
from kubectl_vpa.explain.next_pass import next_pass
from kubectl_vpa.explain.record import Explanation, HoldReason
from recommender.checkpoints.codec import Checkpoint, reset_of
from recommender.checkpoints.store import Store
from recommender.flags import Flags as RecommenderFlags
from recommender.recommend.targets import serves
from updater.flags import Flags as UpdaterFlags
from updater.snapshot.observer import Observer
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.kinds import CHECKPOINT
from vpa.kube.lease import last_renewed
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler
from vpa.model.ownership import autoscalers_of
from vpa.runtime.common_flags import CommonFlags

F = TypeVar("F", bound=CommonFlags)

# The updater's log is about the updater's permissions. The user's are in the notes.
logging.getLogger("snug.updater").addHandler(logging.NullHandler())


class Inquiry:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._notes: list[str] = []
        self._assumed: list[str] = []
        cluster.client.may_write = lambda: False

    async def explain(self, name: str) -> Explanation:
        cluster = self._cluster
        await fill(cluster)
        vpa = autoscaler_named(cluster, name)
        recommending, updating, admitting = await self._flags(vpa)

        observer = Observer(updating, cluster)
        view = observer.view
        policies = Policies(cluster, admitting.settings)
        if _sizing(admitting) != _sizing(updating):
            self._notes.append("The updater and the webhook differ in flags that size a pod.")
            view = CachedClusterView(
                cluster, admitting.disable_guards, admitting.largest_node, policies
            )
        learning = Policies(cluster, recommending.default_settings())
        if hidden := sorted(set(map(str, await fill(cluster)))):
            self._notes.append(f"You may not list all {', '.join(hidden)}, so they are left out.")
        checkpoints = await self._checkpoints(vpa)

        planned = await next_pass(vpa.name, observer, cluster)
        # Also those that another VPA sizes.
        pods = [p for p in observer.pods if vpa in autoscalers_of(p.owner, p.labels, cluster)]
        now = cluster.clock.now()
        recomputation = Recomputation(vpa, pods, checkpoints, recommending, cluster, learning)
        return Explanation(
            vpa.namespace,
            vpa.name,
            f"{vpa.target.kind}/{vpa.target.name}" if vpa.target else "",
            vpa.mode,
            recomputation.containers(),
            new_pod(vpa, pods, admitting, view, policies.settings_of, now=now),
            planned.pods,
            HoldReason(*planned.summary),
            vpa.status.conditions,
            self._notes + planned.notes,
            planned.safety,
        )

    async def _flags(self, vpa: Autoscaler) -> tuple[RecommenderFlags, UpdaterFlags, WebhookFlags]:
        found = await find_installation(self._cluster.client)
        named = [each for each in found.recommenders if serves(each.flags.recommender_name, vpa)]
        if found.recommenders and not named:
            self._notes.append("No recommender that was found has the name that this VPA asks for.")
        recommender = self._serving(RECOMMENDER, named, vpa)
        updater = self._serving(UPDATER, found.updaters, vpa)
        webhook = self._serving(WEBHOOK, found.webhooks, vpa)
        if read := [f"{p.namespace}/{p.name}" for p in (recommender, updater, webhook) if p]:
            self._notes.append(f"The flags are those of {', '.join(read)}.")
        if self._assumed:
            why = "was found" if found.complete else "may be read"
            roles = ", ".join(self._assumed)
            self._notes.append(f"Default flags are assumed, as no Deployment {why}, for: {roles}.")
        return (
            recommender.flags if recommender else RecommenderFlags(),
            await self._with_lease(updater),
            webhook.flags if webhook else WebhookFlags(),
        )

    def _serving(
        self, role: str, programs: Sequence[Program[F]], vpa: Autoscaler
    ) -> Program[F] | None:
        if not programs:
            self._assumed.append(role)
            return None
        program = max(programs, key=lambda p: (vpa.namespace in p.scope, p.available, p.desired))
        if vpa.namespace not in program.scope:
            self._notes.append(
                f"{program} leaves this namespace alone, so its part will not happen."
            )
        elif not program.available:
            self._notes.append(f"{program} has no replica available, so its part has to wait.")
        if program.upstream:
            self._notes.append(f"{program} runs upstream's image; shown is what Snug's would do.")
        self._notes += [f"A flag of {program} is passed over: {why}." for why in program.unread]
        return program

    async def _with_lease(self, updater: Program[UpdaterFlags] | None) -> UpdaterFlags:
        """Its flags, with the Lease that it would look at spelled out."""
        flags = updater.flags if updater else UpdaterFlags()
        if not flags.use_admission_controller_status:
            return flags
        name = flags.admission_controller_status_lease_name
        leases, complete = await find_leases(self._cluster.client, name)
        places = [each["metadata"]["namespace"] for each in sorted(leases, key=last_renewed)]
        namespace = flags.admission_controller_status_lease_namespace
        namespace = namespace or (updater.home if updater else ["kube-system", *places][-1])
        if complete or namespace in places:
            return replace(flags, admission_controller_status_lease_namespace=namespace)
        self._notes.append("You may not read the webhook's Lease, so it is taken to be working.")
        return replace(flags, use_admission_controller_status=False)

    async def _checkpoints(self, vpa: Autoscaler) -> list[Checkpoint]:
        try:
            every = [each async for each in Store(self._cluster).read({vpa.namespace})]
        except ApiError as error:
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            self._notes.append(f"No history is shown, as {CHECKPOINT} cannot be listed.")
            return []
        own = [each for each in every if each.spec.vpa_object_name == vpa.name]
        if vpa.reset and any(reset_of(each) != vpa.reset for each in own):
            self._notes.append("A reset is pending, so this history is about to be forgotten.")
        return own


def _sizing(flags: UpdaterFlags | WebhookFlags) -> object:
    return flags.disable_guards, flags.largest_node, flags.settings
