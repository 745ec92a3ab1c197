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
_PROSE = re.compile(r"cloudProviderTarget=(\d+) \(minSize=\d+, maxSize=(\d+)\)")


class _Health(Wire):
    cloud_provider_target: int = 0
    max_size: int = 0


class _Group(Wire):
    health: _Health = msgspec.field(default_factory=_Health)


class _Status(Wire):
    node_groups: list[_Group] | None = None


class _ConfigMap(Struct):
    data: dict[str, str] | None = None


def some_group_can_grow(status: str) -> bool:
    sizes = [(int(target), int(most)) for target, most in _PROSE.findall(status)]
    if not sizes:
        try:
            groups = msgspec.yaml.decode(status, type=_Status).node_groups or []
        except msgspec.DecodeError:
            return True
        sizes = [(each.health.cloud_provider_target, each.health.max_size) for each in groups]
    return not sizes or any(target < most for target, most in sizes)


async def can_add_a_node(client: Client, namespace: str) -> bool:
    """Read only when a pod lacks room. Where there is no telling, the first pod finds out."""
    try:
        body = await client.get(CONFIG_MAP.path(namespace, CONFIG_MAP_NAME))
    except ApiError as error:
        # After any other failure the next pass may know.
        return error.status == HTTPStatus.FORBIDDEN
    data = msgspec.json.decode(body, type=_ConfigMap).data or {}
    return some_group_can_grow(data.get("status", ""))
