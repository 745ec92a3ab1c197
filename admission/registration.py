"""The webhook's own MutatingWebhookConfiguration."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from admission.flags import Flags
from vpa.kube.client import ApiError, Client, Patch
from vpa.kube.kinds import JOB, POD, VPA, WEBHOOK_CONFIGURATION
from vpa.kube.lease import own_namespace
from vpa.kube.webhooks import (
    Hook,
    Registration,
    host_of,
    read_registrations,
    service_address,
    url_address,
)
from vpa.model.selector import NAMESPACE_NAME_LABEL
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger

log = Logger(__name__)

NAME = "vpa-webhook-config"
HOOK_NAME = "vpa.k8s.io"
# The webhook's own pods carry this label, so that a failing webhook can always be replaced.
OWN_POD_LABEL = "snug.vpa/webhook"

_PATH = WEBHOOK_CONFIGURATION.path(name=NAME)
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0
# The API servers learn of a registration by a watch. Until then, "ready" would be untrue.
_SETTLE_SECONDS = 0.25


def own_address(flags: Flags) -> str:
    if flags.register_by_url:
        return url_address(flags.url)
    return service_address(own_namespace(), flags.webhook_service)


def own_host(flags: Flags) -> str:
    return host_of(own_address(flags))


def hook(flags: Flags, ca_bundle: bytes) -> dict[str, Any]:
    service = {"namespace": own_namespace(), "name": flags.webhook_service}
    target = {"url": flags.url} if flags.register_by_url else {"service": service}
    namespaces = []
    if flags.vpa_object_namespace:
        namespaces = [{"operator": "In", "values": [flags.vpa_object_namespace]}]
    elif flags.ignored_vpa_object_namespaces:
        namespaces = [{"operator": "NotIn", "values": list(flags.ignored_vpa_object_namespaces)}]
    own_pods = {OWN_POD_LABEL: "skip"}
    if flags.webhook_failure_policy_fail:
        own_pods["app"] = "vpa-admission-controller"  # As upstream's manifests label them.
    return {
        "name": HOOK_NAME,
        "clientConfig": {**target, "caBundle": base64.b64encode(ca_bundle).decode()},
        "rules": [
            {"operations": ["CREATE"], "apiGroups": [POD.group], "apiVersions": ["v1"]}
            | {"resources": [POD.plural]},
            {"operations": ["CREATE", "UPDATE"], "apiGroups": [VPA.group], "apiVersions": ["*"]}
            | {"resources": [VPA.plural]},
            # For those that wait for Kueue.
            {"operations": ["CREATE"], "apiGroups": [JOB.group], "apiVersions": ["v1"]}
            | {"resources": [JOB.plural]},
        ],
        "namespaceSelector": {
            "matchExpressions": [{"key": NAMESPACE_NAME_LABEL, **n} for n in namespaces]
        },
        "objectSelector": {
            "matchExpressions": [
                {"key": key, "operator": "NotIn", "values": [value]}
                for key, value in own_pods.items()
            ]
        },
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail" if flags.webhook_failure_policy_fail else "Ignore",
        "timeoutSeconds": flags.webhook_timeout_seconds,
        # So that a sidecar which a later webhook injects is sized and fitted too.
        "reinvocationPolicy": "IfNeeded",
    }


async def persist(attempt: Callable[[], Awaitable[None]], clock: Clock, complaint: str) -> None:
    """Try until it works, or until the API server refuses for good."""
    pause, warned = _FIRST_PAUSE_SECONDS, False
    while True:
        try:
            return await attempt()
        except ApiError as error:
            if not error.transient:
                raise
            # A conflict is another replica doing the same work.
            if not warned and error.status != HTTPStatus.CONFLICT:
                warned = True
                log.warning(complaint, cause=error)
        await clock.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


@dataclass(frozen=True, slots=True)
class Registrations:
    """The cluster's MutatingWebhookConfigurations at one reading, and ours among them."""

    registrations: list[Registration]

    @property
    def own(self) -> Registration | None:
        return next((each for each in self.registrations if each.metadata.name == NAME), None)

    @property
    def hook(self) -> Hook | None:
        hooks = self.own.webhooks if self.own else None
        return next((each for each in hooks or () if each.name == HOOK_NAME), None)

    @property
    def bundle(self) -> bytes:
        return self.hook.client_config.ca_bundle if self.hook else b""


class Registrar:
    """Every write is conditional on what was read, so no replica drops a CA that another added."""

    def __init__(self, flags: Flags, client: Client, clock: Clock) -> None:
        self._flags = flags
        self._client = client.unthrottled()
        self._clock = clock

    async def read(self) -> Registrations:
        try:
            return Registrations(await read_registrations(self._client))
        except ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN and not self._flags.register_webhook:
                return Registrations([])
            raise

    async def register(self, bundle_for: Callable[[bytes], Awaitable[bytes]]) -> None:
        """Create it or change it in place, so that there is never a moment without it."""

        async def attempt() -> None:
            seen = await self.read()
            await self._write(seen, await bundle_for(seen.bundle))

        try:
            await persist(attempt, self._clock, "Cannot register the webhook, retrying")
        except ApiError as error:
            fix = "check the --webhook-* flags"
            if error.status == HTTPStatus.FORBIDDEN:
                fix = "grant that, or apply the manifests again if it was deleted"
            raise FatalError(f"cannot register {NAME} ({error.message}); {fix}") from None
        await self._clock.sleep(_SETTLE_SECONDS)

    async def set_bundle(self, seen: Registrations, bundle: bytes) -> None:
        """A registration that was deleted stays so: that is how a webhook is turned off.

        The rest is left alone, since AKS would put its own terms back into `namespaceSelector`.
        """
        if seen.own is None:
            return
        if seen.hook is None:
            await self._write(seen, bundle)
        else:
            change = {
                "metadata": {"resourceVersion": seen.own.metadata.resource_version},
                "webhooks": [{"name": HOOK_NAME, "clientConfig": {"caBundle": bundle}}],
            }
            await self._client.patch(_PATH, change, Patch.STRATEGIC)
        log.info("Updated caBundle", registration=NAME)

    async def _write(self, seen: Registrations, bundle: bytes) -> None:
        metadata: dict[str, object] = {"name": NAME, "labels": self._flags.labels or {}}
        body = {"metadata": metadata, "webhooks": [hook(self._flags, bundle)]}
        if seen.own is None:
            await self._client.create(WEBHOOK_CONFIGURATION.path(), body)
        else:
            # A merge replaces the list, and keeps the labels by which Helm knows the object.
            metadata["resourceVersion"] = seen.own.metadata.resource_version
            await self._client.patch(_PATH, body, Patch.MERGE)
