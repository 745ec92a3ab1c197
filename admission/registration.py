"""The webhook's own MutatingWebhookConfiguration."""

import base64
from http import HTTPStatus
from typing import Any

from admission.flags import Flags
from vpa.kube.client import ApiError, Client, Patch
from vpa.kube.kinds import POD, VPA, WEBHOOK_CONFIGURATION
from vpa.kube.lease import own_namespace
from vpa.kube.webhooks import service_address, url_address

NAME = "vpa-webhook-config"
HOOK_NAME = "vpa.k8s.io"
# Snug's own pods carry this label, so that a failing webhook can always be replaced.
OWN_POD_LABEL = "snug.vpa/webhook"

_PATH = WEBHOOK_CONFIGURATION.path(name=NAME)


def own_address(flags: Flags) -> str:
    if flags.register_by_url:
        return url_address(flags.url)
    return service_address(own_namespace(), flags.webhook_service)


def hook(flags: Flags, ca_bundle: bytes) -> dict[str, Any]:
    service = {"namespace": own_namespace(), "name": flags.webhook_service}
    target = {"url": flags.url} if flags.register_by_url else {"service": service}
    namespaces = []
    if flags.vpa_object_namespace:
        namespaces = [{"operator": "In", "values": [flags.vpa_object_namespace]}]
    elif flags.ignored_vpa_object_namespaces:
        namespaces = [{"operator": "NotIn", "values": list(flags.ignored_vpa_object_namespaces)}]
    return {
        "name": HOOK_NAME,
        "clientConfig": {**target, "caBundle": base64.b64encode(ca_bundle).decode()},
        "rules": [
            {"operations": ["CREATE"], "apiGroups": [POD.group], "apiVersions": ["v1"]}
            | {"resources": [POD.plural]},
            {"operations": ["CREATE", "UPDATE"], "apiGroups": [VPA.group], "apiVersions": ["*"]}
            | {"resources": [VPA.plural]},
        ],
        "namespaceSelector": {
            "matchExpressions": [{"key": "kubernetes.io/metadata.name", **n} for n in namespaces]
        },
        "objectSelector": {
            "matchExpressions": [{"key": OWN_POD_LABEL, "operator": "NotIn", "values": ["skip"]}]
        },
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail" if flags.webhook_failure_policy_fail else "Ignore",
        "timeoutSeconds": flags.webhook_timeout_seconds,
        # So that a sidecar which a later webhook injects is sized and fitted too.
        "reinvocationPolicy": "IfNeeded",
    }


async def register(client: Client, flags: Flags, ca_bundle: bytes) -> None:
    """Create it or change it in place, so that there is never a moment without it."""
    hooks, labels = [hook(flags, ca_bundle)], flags.labels or {}
    body = {"metadata": {"name": NAME, "labels": labels}, "webhooks": hooks}
    try:
        await client.patch(_PATH, body, Patch.MERGE)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        await client.create(WEBHOOK_CONFIGURATION.path(), body)


async def set_ca_bundle(client: Client, ca_bundle: bytes) -> None:
    config = {"caBundle": base64.b64encode(ca_bundle).decode()}
    change = {"webhooks": [{"name": HOOK_NAME, "clientConfig": config}]}
    await client.patch(_PATH, change, Patch.STRATEGIC)
