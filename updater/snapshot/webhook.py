"""Whether the webhook would size a replacement, going by its Lease and its registration."""

from http import HTTPStatus

from updater.flags import Flags
from updater.snapshot.cluster import WebhookHealth
from vpa.kube import webhooks
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import WEBHOOK_CONFIGURATION
from vpa.kube.lease import Lease, LeaseObject, last_renewed, own_namespace
from vpa.kube.permission import Permission

_RETRY_PAUSES_SECONDS = (0.1, 0.3)


class WebhookStatus:
    def __init__(self, flags: Flags, cluster: Cluster) -> None:
        self._flags = flags
        self._cluster = cluster
        namespace = flags.admission_controller_status_lease_namespace or own_namespace()
        self._lease = Lease(cluster.client, namespace, flags.admission_controller_status_lease_name)
        self._may_list = Permission(
            f"list {WEBHOOK_CONFIGURATION}", needed_for="part of guard webhook", clock=cluster.clock
        )

    async def health(self) -> WebhookHealth:
        if not self._flags.use_admission_controller_status:
            return WebhookHealth()
        try:
            lease = await self._read()
        except ApiError as error:
            return WebhookHealth(f"cannot read the webhook's Lease {self._lease}: {error.message}")
        if lease is None:
            missing = f"the webhook's Lease {self._lease} does not exist"
            return WebhookHealth(f"{missing}; is the webhook running?")
        notes = lease["metadata"].get("annotations", {})
        if notes.get(webhooks.HOLDER_ANNOTATION) != lease["spec"].get("holderIdentity"):
            notes = {}
        problem = notes.get(webhooks.PROBLEM_ANNOTATION, "")
        age = self._cluster.clock.now() - last_renewed(lease)
        if age >= self._flags.admission_controller_status_lease_timeout:
            stopped = f"the webhook has stopped renewing its Lease {self._lease}"
            return WebhookHealth(problem or stopped)
        address = notes.get(webhooks.ADDRESS_ANNOTATION)
        if address is not None and not problem and "webhook" not in self._flags.disable_guards:
            certificate = notes.get(webhooks.CERTIFICATE_ANNOTATION, "").encode()
            problem = await self._check(webhooks.Identity(address, certificate))
        return WebhookHealth("", problem, lease["spec"].get("acquireTime", ""))

    async def _read(self) -> LeaseObject | None:
        for pause in _RETRY_PAUSES_SECONDS:
            try:
                return await self._lease.read()
            except ApiError as error:
                if not error.transient:
                    raise
                await self._cluster.clock.sleep(pause)
        return await self._lease.read()

    async def _check(self, identity: webhooks.Identity) -> str:
        """The registration may have been broken since the webhook last looked at it."""
        try:
            registrations = await webhooks.read_registrations(self._cluster.client)
        except ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                self._may_list.note_denial()
            return ""
        return identity.problem(registrations, now=self._cluster.clock.now())
