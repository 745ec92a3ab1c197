"""Synchronous access to objects of any kind, as plain dicts."""

from collections.abc import Coroutine, Iterator, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec

from vpa.kube.client import ApiError, Client, Patch
from vpa.kube.kinds import Kind
from vpa.sandbox.background import Background
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.waiting import wait_for


class Objects:
    """A `kind` is a name such as "Deployment". A refused request raises ApiError."""

    def __init__(self, background: Background, client: Client) -> None:
        self._background = background
        self._client = client
        self._kinds: dict[tuple[str, str], Kind] = {}

    def apply(self, *manifests: Manifest) -> Manifest:
        """Apply each on the server side, in order, and return the last as it was stored."""
        stored: Manifest = {}
        params = {"fieldManager": "sandbox", "force": "true"}
        for manifest in manifests:
            metadata = manifest["metadata"]
            kind = self._kind(manifest["kind"], manifest["apiVersion"])
            path = kind.path(metadata.get("namespace", ""), metadata["name"])
            stored = self._send(self._client.patch(path, manifest, Patch.APPLY, params))
            if kind.name == "CustomResourceDefinition":
                self._wait_until_served(stored["spec"])
        return stored

    def create(
        self, kind: str, name: str, namespace: str, body: Manifest, *, subresource: str
    ) -> Manifest:
        """POST to an object's subresource, such as a pod's `eviction`."""
        path = self._kind(kind).path(namespace, name, subresource)
        return self._send(self._client.create(path, body))

    def dry_run(self, manifest: Manifest) -> Manifest:
        """Return the object as it would be stored, after defaulting and admission."""
        kind = self._kind(manifest["kind"], manifest["apiVersion"])
        path = kind.path(manifest["metadata"].get("namespace", ""))
        return self._send(self._client.create(path, manifest, {"dryRun": "All"}))

    def get(self, kind: str, name: str, namespace: str = "") -> Manifest:
        return self._send(self._client.get(self._kind(kind).path(namespace, name)))

    def patch(
        self,
        kind: str,
        name: str,
        namespace: str,
        patch: Manifest,
        *,
        subresource: str = "",
        how: Patch = Patch.MERGE,
    ) -> Manifest:
        path = self._kind(kind).path(namespace, name, subresource)
        return self._send(self._client.patch(path, patch, how))

    def delete(self, kind: str, name: str, namespace: str = "") -> Manifest:
        """Delete an object and, as kubectl does, leave its dependents to the garbage collector."""
        path = self._kind(kind).path(namespace, name)
        return self._send(self._client.delete(path, {"propagationPolicy": "Background"}))

    def delete_all(self, kind: str, namespace: str) -> None:
        path = self._kind(kind).path(namespace)
        self._send(self._client.delete(path, {"propagationPolicy": "Background"}))

    def list(
        self, kind: str, namespace: str = "", *, labels: Mapping[str, str] | None = None
    ) -> list[Manifest]:
        selector = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        path = self._kind(kind).path(namespace)
        items: list[Manifest] = self.get_path(path, {"labelSelector": selector})["items"]
        return items

    def get_path(self, path: str, params: Mapping[str, str] | None = None) -> Manifest:
        return self._send(self._client.get(path, params))

    def _send(self, request: Coroutine[Any, Any, bytes]) -> Manifest:
        answer: Manifest = msgspec.json.decode(self._background.run(request))
        return answer

    def _kind(self, name: str, api_version: str = "") -> Kind:
        if kind := self._kinds.get((name, api_version)) or self._discover(name, api_version):
            return kind
        raise ApiError(HTTPStatus.NOT_FOUND, f"{api_version or 'the server'} has no kind {name}")

    def _discover(self, name: str, api_version: str) -> Kind | None:
        for version in [api_version] if api_version else self._api_versions():
            try:
                found = self.get_path(f"/apis/{version}" if "/" in version else f"/api/{version}")
            except ApiError as error:
                if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.SERVICE_UNAVAILABLE):
                    raise
                continue
            for resource in found["resources"]:
                if "/" not in resource["name"]:  # Not a subresource.
                    kind = Kind(resource["kind"], version, resource["name"])
                    self._kinds[kind.name, version] = kind
                    if not api_version:
                        # The core group comes first, and so wins a shared name such as Event.
                        self._kinds.setdefault((kind.name, ""), kind)
            if (name, api_version) in self._kinds:
                return self._kinds[name, api_version]
        return None

    def _api_versions(self) -> Iterator[str]:
        yield "v1"
        for group in self.get_path("/apis")["groups"]:
            yield group["preferredVersion"]["groupVersion"]

    def _wait_until_served(self, definition: Manifest) -> None:
        name = definition["names"]["kind"]
        for version in definition["versions"]:
            if version["served"]:
                api_version = f"{definition['group']}/{version['name']}"
                wait_for(f"{name} to be served", partial(self._discover, name, api_version))
