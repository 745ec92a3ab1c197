"""Writing one's own part of a VerticalPodAutoscalerState."""

from collections.abc import Mapping
from typing import Any

from msgspec import Raw

from vpa.kube.client import Client, Patch
from vpa.kube.kinds import STATE
from vpa.kube.reflector import Cache
from vpa.model.autoscaler import Autoscaler


async def apply_record(
    client: Client,
    records: Cache[Any],
    vpa: Autoscaler,
    status: Mapping[str, object] | None,
    *,
    manager: str,
) -> None:
    """Raises ApiError.

    Server-side apply leaves other managers' fields alone, and drops those that this one leaves out.
    So each part that is written by itself needs a manager of its own.
    """
    body: dict[str, object] = {
        "apiVersion": STATE.api_version,
        "kind": STATE.name,
        "metadata": {"namespace": vpa.namespace, "name": vpa.name},
    }
    if status is not None:
        body["status"] = status
    path, params = STATE.path(vpa.namespace, vpa.name), {"fieldManager": manager, "force": "true"}
    # The next comparison may come before the watch's news.
    records.put(Raw(await client.patch(path, body, Patch.APPLY, params)))
