"""Checkpoint objects in the API server, within the stock roles: no update, only patch."""

import hashlib
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

import msgspec

from recommender.checkpoints.codec import STATE_ANNOTATION, Checkpoint
from vpa.kube.client import ApiError, Patch
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import CHECKPOINT, VPA
from vpa.kube.reflector import pages
from vpa.runtime.logs import Logger

log = Logger(__name__)

_LONGEST_NAME = 253
_MOST_SEPARATE_LISTS = 10
_STATE_PATH = f"/metadata/annotations/{STATE_ANNOTATION.replace('/', '~1')}"


def candidate_names(vpa: str, container: str) -> list[str]:
    """Upstream's name, then one for when that is too long or taken (`a-b` + `c`, `a` + `b-c`)."""
    plain = f"{vpa}-{container}"
    digest = hashlib.sha256(f"{vpa}/{container}".encode()).hexdigest()[:12]
    hashed = f"{plain[: _LONGEST_NAME - 13].rstrip('.-')}-{digest}"
    return [plain, hashed] if len(plain) <= _LONGEST_NAME else [hashed]


class Store:
    """Lists, writes and deletes checkpoint objects."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client = cluster.client

    async def read(self, namespaces: set[str] | None = None) -> AsyncIterator[Checkpoint]:
        """The checkpoints of at least these namespaces, or of all that are in scope."""
        scope = self._cluster.scope
        if namespaces is None or len(namespaces) > _MOST_SEPARATE_LISTS:
            namespaces = {scope.namespace}
        for namespace in sorted(namespaces):
            async for page in pages(self._client, CHECKPOINT.path(namespace)):
                for raw in page.items or ():
                    try:
                        checkpoint = msgspec.json.decode(raw, type=Checkpoint)
                    except msgspec.DecodeError as error:
                        log.warning("Skipping an unreadable checkpoint", cause=error)
                        continue
                    if checkpoint.metadata.namespace in scope:
                        yield checkpoint

    async def write(
        self, namespace: str, name: str, spec: dict[str, str], status: dict[str, Any], state: str
    ) -> str:
        """Write under `name` if there is one and it still fits. Gives the name that was used."""
        if name:
            try:
                await self._patch(namespace, name, spec, status, _STATE_PATH, state)
                return name
            except ApiError as error:
                # Deleted, given to another VPA, or without annotations as upstream writes them.
                if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                    if await self._adopt(namespace, name, spec, status, state):
                        return name
                elif error.status != HTTPStatus.NOT_FOUND:
                    raise
        names = candidate_names(spec["vpaObjectName"], spec["containerName"])
        for candidate in dict.fromkeys(filter(None, [name, *names])):
            if await self._claim(namespace, candidate, spec, status, state):
                return candidate
        raise ApiError(HTTPStatus.CONFLICT, f"other checkpoints have the names {names}")

    async def delete(self, checkpoint: Checkpoint) -> None:
        meta = checkpoint.metadata
        options = {"preconditions": {"resourceVersion": meta.resource_version}}
        try:
            await self._client.delete(CHECKPOINT.path(meta.namespace, meta.name), options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    async def is_gone(self, namespace: str, vpa: str) -> bool:
        """The cache may lag, so the API server has the last word."""
        if not vpa:
            return True
        if self._cluster.autoscalers.get(namespace, vpa):
            return False
        try:
            await self._client.get(VPA.path(namespace, vpa))
        except ApiError as error:
            return error.status == HTTPStatus.NOT_FOUND
        return False

    async def _claim(
        self, namespace: str, name: str, spec: dict[str, str], status: dict[str, Any], state: str
    ) -> bool:
        annotations = {STATE_ANNOTATION: state}
        head = {"apiVersion": CHECKPOINT.api_version, "kind": CHECKPOINT.name}
        body = {"metadata": {"name": name, "annotations": annotations}, "spec": spec}
        try:
            await self._client.create(CHECKPOINT.path(namespace), head | body | {"status": status})
            return True
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        return await self._adopt(namespace, name, spec, status, state)

    async def _adopt(
        self, namespace: str, name: str, spec: dict[str, str], status: dict[str, Any], state: str
    ) -> bool:
        """Write over a checkpoint that exists, unless it is another container's."""
        raw = await self._client.get(CHECKPOINT.path(namespace, name))
        found = msgspec.json.decode(raw, type=Checkpoint)
        if msgspec.to_builtins(found.spec) != spec:
            return False
        annotations = (found.metadata.annotations or {}) | {STATE_ANNOTATION: state}
        await self._patch(namespace, name, spec, status, "/metadata/annotations", annotations)
        return True

    async def _patch(
        self,
        namespace: str,
        name: str,
        spec: dict[str, str],
        status: dict[str, Any],
        annotation_path: str,
        annotation: object,
    ) -> None:
        operations = [
            {"op": "test", "path": "/spec", "value": spec},
            {"op": "add", "path": "/status", "value": status},
            {"op": "add", "path": annotation_path, "value": annotation},
        ]
        await self._client.patch(CHECKPOINT.path(namespace, name), operations, Patch.JSON)
