"""The webhook's Lease, which means "the API server can use me", not just "I am running"."""

import socket
from collections.abc import Callable, Iterator
from http import HTTPStatus
from itertools import islice

import msgspec

from admission.flags import Flags
from admission.registration import own_address
from vpa.kube import webhooks
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import VPA, WEBHOOK_CONFIGURATION
from vpa.kube.lease import Lease, own_namespace
from vpa.kube.permission import Permission
from vpa.kube.webhooks import Hook, Identity
from vpa.kube.wire.autoscaler import decode_wire_autoscaler
from vpa.kube.wire.common import selector
from vpa.model.times import format_instant
from vpa.runtime.logs import Logger

log = Logger(__name__)

_NAME_LABEL = "kubernetes.io/metadata.name"
_RETRY_SECONDS = 1.0
# After a start or a fault, the API server and its Service need a moment to catch up.
_QUIET_RETRIES = 10
# A watch that is reopened within this many beats has missed nothing that matters.
_STALE_BEATS = 3
_PROBES = 3
_MAY_PROBE = f"create {VPA} (as a dry run)"
_UNREACHABLE = "the API server cannot reach the webhook; check its Service and network policies"


class Heartbeat:
    """Renews the webhook's Lease for as long as the API server can call it."""

    def __init__(self, flags: Flags, cluster: Cluster, certificate: Callable[[], bytes]) -> None:
        self._flags = flags
        self._cluster = cluster
        self._client = cluster.client.unthrottled()
        self._certificate = certificate
        namespace = flags.status_lease_namespace or own_namespace()
        self._lease = Lease(cluster.client, namespace, flags.status_lease_name)
        self._may_list, self._may_probe = (
            Permission(name, needed_for="part of guard webhook", clock=cluster.clock)
            for name in (f"list {WEBHOOK_CONFIGURATION}", _MAY_PROBE)
        )
        self._stale_beats = 0
        self._announced = False

    async def run(self) -> None:
        failures, interval = 0, self._flags.status_lease_update_interval
        while True:
            try:
                problem = await self.beat()
            except ApiError as error:
                problem = f"cannot renew the Lease {self._lease}: {error}"
            if problem and failures == _QUIET_RETRIES:
                log.warning("The updater will hold back until this is mended", cause=problem)
            elif not problem and failures > _QUIET_RETRIES:
                log.info("The API server can use the webhook again")
            failures = failures + 1 if problem else 0
            # All updates wait for the next good beat, so it must not be a whole interval away.
            await self._cluster.clock.sleep(min(interval, _RETRY_SECONDS) if problem else interval)

    async def beat(self) -> str:
        """Renew the Lease, or else write on it why not. With no verdict it stays as it is."""
        identity = Identity(own_address(self._flags), self._certificate())
        problem = "" if "webhook" in self._flags.disable_guards else await self._problem(identity)
        if 0 < self._stale_beats < _STALE_BEATS:
            return problem
        lease = await self._lease.read() or self._lease.blank()
        annotations = lease["metadata"].setdefault("annotations", {})
        ours = annotations.get(webhooks.HOLDER_ANNOTATION) == lease["spec"].get("holderIdentity")
        if problem and ours and annotations.get(webhooks.PROBLEM_ANNOTATION) == problem:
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
            if not self._announced:  # The updater then tries again where a pod went unsized.
                lease["spec"]["acquireTime"] = lease["spec"]["renewTime"]
        # Losing to another replica is as good as winning.
        if await self._lease.write(lease) and not problem:
            self._announced = True
        return problem

    async def _problem(self, identity: Identity) -> str:
        stale = self._cluster.stale
        self._stale_beats = self._stale_beats + 1 if stale else 0
        if stale:
            return f"the webhook has lost its watch on {stale[0]}"
        try:
            registrations = await webhooks.read_registrations(self._client)
        except ApiError as error:
            if error.transient:
                raise
            _note_denial(error, self._may_list)
            return ""
        if problem := identity.problem(registrations, now=self._cluster.clock.now()):
            return problem
        hooks = [hook for _, hook in identity.hooks(registrations)]
        # One may be terminating, or have a policy that refuses the probe.
        for namespace in islice(self._namespaces(hooks), _PROBES):
            if not self._may_probe.worth_trying:
                break
            if (reached := await self._probe(namespace, hooks)) is not None:
                return "" if reached else _UNREACHABLE
        return ""  # A check that cannot be made is no evidence against the webhook.

    def _namespaces(self, hooks: list[Hook]) -> Iterator[str]:
        """Those that exist, and in which we would answer a probe."""
        used = (vpa.namespace for vpa in self._cluster.autoscalers)
        for namespace in dict.fromkeys([self._lease.namespace, *used]):
            if namespace in self._cluster.scope and any(_would_see(h, namespace) for h in hooks):
                yield namespace

    async def _probe(self, namespace: str, hooks: list[Hook]) -> bool | None:
        """Only a request through the API server shows that its network path to us is open."""
        probe = {
            "apiVersion": VPA.api_version,
            "kind": VPA.name,
            "metadata": {"generateName": "snug-probe-"},
            "spec": {"targetRef": {"kind": "Deployment", "name": "snug-probe"}},
        }
        try:
            body = await self._client.create(VPA.path(namespace), probe, {"dryRun": "All"})
            self._may_probe.note_success()
            return decode_wire_autoscaler(body).spec.update_policy is not None
        except msgspec.DecodeError:
            return None
        except ApiError as error:
            # Someone else's broken webhook says nothing about ours.
            if "failed calling webhook" in error.message:
                return False if any(f'"{h.name}"' in error.message for h in hooks) else None
            # Dropped packets and a 30 s time-out look like this, and must not renew the Lease.
            if error.status in (0, HTTPStatus.GATEWAY_TIMEOUT):
                raise
            _note_denial(error, self._may_probe)
            return None


def _note_denial(error: ApiError, permission: Permission) -> None:
    if error.denied:
        permission.note_denial()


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
