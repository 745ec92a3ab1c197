"""Writing a VPA's status, which has two writers."""

from collections.abc import Callable
from http import HTTPStatus

from vpa.kube.client import ApiError, Patch
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import VPA
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.model.autoscaler import Autoscaler

_ATTEMPTS = 3


async def patch_status(
    cluster: Cluster, vpa: Autoscaler, change: Callable[[Autoscaler], dict[str, object]]
) -> None:
    """Merge `change(vpa)` into the status, starting over if the other writer got there first.

    Nothing is written to a VPA that has been edited or re-created since the pass read it.
    """
    path = VPA.path(vpa.namespace, vpa.name)
    latest = cluster.autoscalers.get(vpa.namespace, vpa.name)
    for _ in range(_ATTEMPTS):
        if latest is None or (latest.uid, latest.generation) != (vpa.uid, vpa.generation):
            return
        body = {"metadata": {"resourceVersion": latest.resource_version}, "status": change(latest)}
        try:
            await cluster.client.patch(f"{path}/status", body, Patch.MERGE)
            return
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            refusal = error
        latest = await _read(cluster, path)
        if refusal.status == HTTPStatus.NOT_FOUND and latest and latest.uid == vpa.uid:
            fix = "update it with `kubectl apply -f crds/`"
            raise ApiError(refusal.status, f"the VPA CRD has no status subresource; {fix}")
    raise refusal


async def _read(cluster: Cluster, path: str) -> Autoscaler | None:
    try:
        return decode_autoscaler(await cluster.client.get(path))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
