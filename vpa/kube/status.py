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
    for attempt in range(1, _ATTEMPTS + 1):
        if latest is None or (latest.uid, latest.generation) != (vpa.uid, vpa.generation):
            return
        body = {"metadata": {"resourceVersion": latest.resource_version}, "status": change(latest)}
        try:
            await cluster.client.patch(f"{path}/status", body, Patch.MERGE)
            return
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return
            if error.status != HTTPStatus.CONFLICT or attempt == _ATTEMPTS:
                raise
        latest = decode_autoscaler(await cluster.client.get(path))
