"""The webhook's Lease, which means "the API server can use me", not just "I am running"."""

import socket
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from admission.flags import Flags
from admission.registration import own_address
from vpa.kube import webhooks
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import NAMESPACE, VPA, WEBHOOK_CONFIGURATION
from vpa.kube.lease import Lease, own_namespace
from vpa.kube.permission import NamespacedPermission, Permission
from vpa.kube.webhooks import Hook, Identity
from vpa.kube.wire.autoscaler import decode_wire_autoscaler
from vpa.kube.wire.common import Meta, Wire
from vpa.model.selector import NAMESPACE_NAME_LABEL, Requirement, Selector
from vpa.model.times import format_instant
from vpa.runtime.logs import Logger

log = Logger(__name__)

_RETRY_SECONDS = 1.0
# After a start or a fault, the API server and its Service need a moment to catch up.
_QUIET_RETRIES = 10
# A watch that is reopened within this many beats has missed nothing that matters.
_STALE_BEATS = 3
_PROBES = 3
_QUOTED_CHARACTERS = 300
_FEATURE = "part of guard webhook"
_MAY_LIST = f"list {WEBHOOK_CONFIGURATION}"
_MAY_SEARCH = f"list {NAMESPACE}"
_MAY_PROBE = f"create {VPA} (as a dry run)"
_UNREACHABLE = "the API server cannot reach the webhook; check its Service and network policies"


class _Verdict(NamedTuple):
    problem: str = ""
    # Why the check could not be made, which is no evidence against the webhook.
    unchecked: str = ""


class _Namespace(Wire):
    metadata: Meta


class _Namespaces(Wire):
    items: list[_Namespace] | None = None


class Heartbeat:
    """Renews the webhook's Lease for as long as the API server can call it."""

    def __init__(self, flags: Flags, cluster: Cluster, certificate: Callable[[], bytes]) -> None:
        self._flags = flags
        self._cluster = cluster
        self._client = cluster.client.unthrottled()
        self._certificate = certificate
        namespace = flags.status_lease_namespace or own_namespace()
        self._lease = Lease(cluster.client, namespace, flags.status_lease_name)
        self._permissions = {
            name: Permission(name, needed_for=_FEATURE, clock=cluster.clock)
            for name in (_MAY_LIST, _MAY_SEARCH)
        }
        self._may_probe = NamespacedPermission(_MAY_PROBE, needed_for=_FEATURE, clock=cluster.clock)
        self._unchecked = False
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
        disabled = "webhook" in self._flags.disable_guards
        problem, unchecked = _Verdict() if disabled else await self._check(identity)
        if unchecked and not self._unchecked:
            log.warning("Cannot check that the API server reaches the webhook", cause=unchecked)
        self._unchecked = bool(unchecked)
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
        notes = {webhooks.PROBLEM_ANNOTATION: problem, webhooks.UNCHECKED_ANNOTATION: unchecked}
        for key, text in notes.items():
            annotations.pop(key, None)
            if text:
                annotations[key] = text
        if not problem:
            lease["spec"]["renewTime"] = format_instant(self._cluster.clock.now(), micros=True)
            if not self._announced:  # The updater then tries again where a pod went unsized.
                lease["spec"]["acquireTime"] = lease["spec"]["renewTime"]
        # Losing to another replica is as good as winning.
        if await self._lease.write(lease) and not problem:
            self._announced = True
        return problem

    async def _check(self, identity: Identity) -> _Verdict:
        stale = self._cluster.stale
        self._stale_beats = self._stale_beats + 1 if stale else 0
        if stale:
            return _Verdict(f"the webhook has lost its watch on {stale[0]}")
        try:
            registrations = await webhooks.read_registrations(self._client)
        except ApiError as error:
            if error.transient:
                raise
            return self._refused(_MAY_LIST, error)
        if problem := identity.problem(registrations, now=self._cluster.clock.now()):
            return _Verdict(problem)
        hooks = [hook for _, hook in identity.hooks(registrations) if hook.sees_probes]
        if not hooks:
            return _Verdict(unchecked="its registration does not send it every new VPA")
        try:
            namespaces = self._known_namespaces(hooks) or await self._find_namespaces(hooks)
        except ApiError as error:
            if error.transient:
                raise
            return self._refused(_MAY_SEARCH, error)
        verdict = _Verdict(unchecked="its registration selects no namespace that it serves")
        # One may be terminating, or have a policy that refuses the probe.
        for namespace in namespaces[:_PROBES]:
            verdict = await self._probe(namespace, hooks)
            if not verdict.unchecked:
                break
        return verdict

    def _known_namespaces(self, hooks: list[Hook]) -> list[str]:
        """Those that exist, that we serve, and that a hook selects whatever their labels."""
        used = (vpa.namespace for vpa in self._cluster.autoscalers)
        selectors = [hook.namespaces for hook in hooks if hook.selects_by_name]
        return [
            name
            for name in dict.fromkeys([self._lease.namespace, *used])
            if name in self._cluster.scope
            and any(s.matches({NAMESPACE_NAME_LABEL: name}) for s in selectors)
        ]

    async def _find_namespaces(self, hooks: list[Hook]) -> list[str]:
        """Ask the API server for a few that we serve and that a hook selects."""
        scope = self._cluster.scope
        served = (
            [Requirement(NAMESPACE_NAME_LABEL, "NotIn", scope.ignored)] if scope.ignored else []
        )
        served += (
            [Requirement(NAMESPACE_NAME_LABEL, "In", (scope.namespace,))] if scope.namespace else []
        )
        names = []
        for hook in hooks:
            params = {
                "labelSelector": str(Selector((*hook.namespaces.requirements, *served))),
                "fieldSelector": "status.phase=Active",
                "limit": str(_PROBES),
            }
            body = await self._client.get(NAMESPACE.path(), params)
            try:
                found = msgspec.json.decode(body, type=_Namespaces).items or []
            except msgspec.DecodeError as error:
                raise ApiError(0, f"unreadable {NAMESPACE}: {error}") from None
            names += [each.metadata.name for each in found]
        return names

    async def _probe(self, namespace: str, hooks: list[Hook]) -> _Verdict:
        """Only a request through the API server shows that its network path to us is open."""
        if not self._may_probe.worth_trying(namespace):
            return _lacking(_MAY_PROBE)
        try:
            body = await self._client.create(VPA.path(namespace), webhooks.PROBE, {"dryRun": "All"})
            self._may_probe.note_success(namespace)
            reached = decode_wire_autoscaler(body).spec.update_policy is not None
            return _Verdict("" if reached else _UNREACHABLE)
        except msgspec.DecodeError as error:
            return _Verdict(unchecked=f"a dry-run VPA came back unreadable: {error}")
        except ApiError as error:
            # Someone else's broken webhook says nothing about ours.
            if "failed calling webhook" in error.message:
                if any(f'"{hook.name}"' in error.message for hook in hooks):
                    return _Verdict(_UNREACHABLE)
            # Dropped packets and a 30 s time-out look like this, and must not renew the Lease.
            elif error.status in (0, HTTPStatus.GATEWAY_TIMEOUT):
                raise
            if error.denied:
                self._may_probe.note_denial(namespace)
            return self._refused(_MAY_PROBE, error)

    def _refused(self, action: str, error: ApiError) -> _Verdict:
        if not error.denied:
            return _Verdict(unchecked=f"it cannot {action}: {error.message[:_QUOTED_CHARACTERS]}")
        if permission := self._permissions.get(action):
            permission.note_denial()
        self._unchecked = True  # That was the warning.
        return _lacking(action)


def _lacking(permission: str) -> _Verdict:
    return _Verdict(unchecked=f"it may not {permission}")
