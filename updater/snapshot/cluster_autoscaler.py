"""Whether Cluster Autoscaler could add a node, going by its status ConfigMap."""

import re
from http import HTTPStatus

import msgspec
from msgspec import Struct

from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import CONFIG_MAP
from vpa.kube.wire.common import Wire

CONFIG_MAP_NAME = "cluster-autoscaler-status"
# Releases before 1.30 wrote prose.
_PROSE = re.compile(
    r"cloudProviderTarget=(\d+) \(minSize=\d+, maxSize=(\d+)\)(?:(?:.*\n){1,3}\s*ScaleUp:\s+(\w+))?"
)
# After a failed scale-up, and with too many unready nodes.
_NOT_TRIED = ("Backoff", "Unhealthy")


class _Health(Wire):
    cloud_provider_target: int = 0
    max_size: int = 0


class _ScaleUp(Wire):
    status: str = ""


class _Group(Wire):
    health: _Health = msgspec.field(default_factory=_Health)
    scale_up: _ScaleUp = msgspec.field(default_factory=_ScaleUp)

    @property
    def can_grow(self) -> bool:
        below_its_maximum = self.health.cloud_provider_target < self.health.max_size
        return below_its_maximum and self.scale_up.status not in _NOT_TRIED


class _Status(Wire):
    node_groups: list[_Group] | None = None


class _ConfigMap(Struct):
    data: dict[str, str] | None = None


def some_group_can_grow(status: str) -> bool:
    groups = [
        _Group(_Health(int(target), int(most)), _ScaleUp(scale_up))
        for target, most, scale_up in _PROSE.findall(status)
    ]
    if not groups:
        try:
            groups = msgspec.yaml.decode(status, type=_Status).node_groups or []
        except msgspec.DecodeError:
            return True
    return not groups or any(each.can_grow for each in groups)


async def can_add_a_node(client: Client, namespace: str) -> bool:
    """Read only when a pod lacks room. Where there is no telling, the first pod finds out."""
    try:
        body = await client.get(CONFIG_MAP.path(namespace, CONFIG_MAP_NAME))
    except ApiError as error:
        # After any other failure the next pass may know.
        return error.status == HTTPStatus.FORBIDDEN
    data = msgspec.json.decode(body, type=_ConfigMap).data or {}
    return some_group_can_grow(data.get("status", ""))
