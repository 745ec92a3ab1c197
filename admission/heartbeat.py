"""The webhook's Lease, which means "the API server can use me", not just "I am running"."""

import socket
from collections.abc import Callable
from http import HTTPStatus

import msgspec

from admission.flags import Flags
from admission.registration import own_address
from vpa.kube import webhooks
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import VPA, WEBHOOK_CONFIGURATION
from vpa.kube.lease import Lease, own_namespace
from vpa.kube.webhooks import Hook, Identity
from vpa.kube.wire.autoscaler import decode_wire_autoscaler
from vpa.kube.wire.common import selector
from vpa.model.times import format_instant
from vpa.runtime.logs import Logger

log = Logger(__name__)

_NAME_LABEL = "kubernetes.io/metadata.name"
# After a start or a fault, the API server and its Service need a moment to catch up.
_RETRY_SECONDS = 1.0
_QUICK_RETRIES = 10


class Heartbeat:
    def __init__(self, flags: Flags, cluster: Cluster, certificate: Callable[[], bytes]) -> None:
        self._flags = flags
        self._cluster = cluster
        self._client = cluster.client.unthrottled()
        self._certificate = certificate
        namespace = flags.status_lease_namespace or own_namespace()
        self._lease = Lease(cluster.client, namespace, flags.status_lease_name)
        self._missing: set[str] = set()

    async def run(self) -> None:
        failures, interval = 0, self._flags.status_lease_update_interval
        while True:
            try:
                problem = await self.beat()
            except ApiError as error:
                problem = f"cannot write the Lease {self._lease}: {error}"
            if problem and failures == _QUICK_RETRIES:
                log.warning("The updater will hold back until this is mended", cause=problem)
            elif not problem and failures > _QUICK_RETRIES:
                log.info("The API server can use the webhook again")
            failures = failures + 1 if problem else 0
            quick = 0 < failures <= _QUICK_RETRIES
            await self._cluster.clock.sleep(min(interval, _RETRY_SECONDS) if quick else interval)

    async def beat(self) -> str:
        """Renew the Lease, or else write on it why not."""
        identity = Identity(own_address(self._flags), self._certificate())
        problem = "" if "webhook" in self._flags.disable_guards else await self._problem(identity)
        lease = await self._lease.read() or self._lease.blank()
        annotations = lease["metadata"].setdefault("annotations", {})
        if problem and annotations.get(webhooks.PROBLEM_ANNOTATION) == problem:
            return problem
        annotations[webhooks.ADDRESS_ANNOTATION] = identity.address
        annotations[webhooks.CERTIFICATE_ANNOTATION] = identity.certificate.decode()
        annotations[webhooks.HOLDER_ANNOTATION] = lease["spec"]["holderIdentity"] = (
            socket.gethostname()
        )
        lease["spec"]["leaseDurationSeconds"] = max(
            1, round(self._flags.status_lease_update_interval)
        )
        if problem:
            annotations[webhooks.PROBLEM_ANNOTATION] = problem
        else:
            annotations.pop(webhooks.PROBLEM_ANNOTATION, None)
            lease["spec"]["renewTime"] = format_instant(self._cluster.clock.now(), micros=True)
        await self._lease.write(lease)  # Losing to another replica is as good as winning.
        return problem

    async def _problem(self, identity: Identity) -> str:
        if stale := self._cluster.stale:
            return f"the webhook has lost its watch on {stale[0]}"
        try:
            registrations = await webhooks.read_registrations(self._client)
        except ApiError as error:
            return self._excuse(error, f"list {WEBHOOK_CONFIGURATION}")
        if problem := identity.problem(registrations, now=self._cluster.clock.now()):
            return problem
        # Any VPA's namespace exists and is in scope. With no VPA there is nothing to evict.
        namespace = next((vpa.namespace for vpa in self._cluster.autoscalers), "")
        if namespace and any(
            _would_see(hook, namespace) for _, hook in identity.hooks(registrations)
        ):
            return await self._probe(namespace)
        return ""

    async def _probe(self, namespace: str) -> str:
        """Only a request through the API server shows that its network path to us is open."""
        probe = {
            "apiVersion": VPA.api_version,
            "kind": VPA.name,
            "metadata": {"generateName": "snug-probe-"},
            "spec": {"targetRef": {"kind": "Deployment", "name": "snug-probe"}},
        }
        try:
            body = await self._client.create(VPA.path(namespace), probe, {"dryRun": "All"})
            if decode_wire_autoscaler(body).spec.update_policy is not None:
                return ""
        except msgspec.DecodeError:
            return ""
        except ApiError as error:
            if "failed calling webhook" not in error.message:
                return self._excuse(error, f"create {VPA} (as a dry run)")
        return "the API server cannot reach the webhook; check its Service and network policies"

    def _excuse(self, error: ApiError, permission: str) -> str:
        """A check that cannot be made is no evidence against the webhook."""
        denied = error.status == HTTPStatus.FORBIDDEN and " cannot " in error.message
        if denied and permission not in self._missing:
            self._missing.add(permission)
            log.warning(
                "A feature is off for lack of a permission",
                feature="part of guard webhook",
                permission=permission,
            )
        return ""


def _would_see(hook: Hook, namespace: str) -> bool:
    """Whether the probe is sure to be sent to this hook."""
    namespaces = selector(hook.namespace_selector)
    return (
        hook.sees_new(VPA)
        and not hook.match_conditions
        and selector(hook.object_selector).matches({})
        and all(requirement.key == _NAME_LABEL for requirement in namespaces.requirements)
        and namespaces.matches({_NAME_LABEL: namespace})
    )
