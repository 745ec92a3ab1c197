"""The scripted cluster's objects, kept as JSON, and the ways to patch one."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from http import HTTPStatus
from operator import itemgetter

import msgspec

from vpa.kube.client import ApiError
from vpa.kube.reflector import Key
from vpa.sandbox.manifests import Manifest


def route(path: str) -> tuple[str, Key, str]:
    """The plural, the namespace and name, and the subresource."""
    parts = path.split("/")[4 if path.startswith("/apis/") else 3 :]
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces":
        _, namespace, *parts = parts
    plural, name, subresource = (*parts, "", "", "")[:3]
    return plural, (namespace, name), subresource


class Store:
    def __init__(self) -> None:
        self.stored: dict[str, dict[Key, bytes]] = defaultdict(dict)
        self.version = 0
        # Each is called with the plural, the type of the watch event and the object.
        self.listeners: list[Callable[[str, str, bytes], None]] = []

    def get(self, plural: str, key: Key) -> bytes:
        if key not in self.stored[plural]:
            raise ApiError(HTTPStatus.NOT_FOUND, f"{plural} {key[1]} not found")
        return self.stored[plural][key]

    def read(self, plural: str, key: Key) -> Manifest:
        return msgspec.json.decode(self.get(plural, key))

    def listed(self, plural: str, namespace: str, query: Mapping[str, str]) -> list[bytes]:
        """Of selectors it knows only a name, and labels with their values."""
        stored = self.stored[plural]
        if name := query.get("fieldSelector", "").partition("metadata.name=")[2]:
            return [stored[namespace, name]] if (namespace, name) in stored else []
        terms = filter(None, query.get("labelSelector", "").split(","))
        labels = [f'"{term}"'.replace("=", '":"').encode() for term in terms]
        # With as little as can be for each object, since every program's Lease waits meanwhile.
        keys = [key for key in stored if key[0] == namespace] if namespace else stored
        found = [stored[key] for key in sorted(keys, key=itemgetter(0))]
        for label in labels:
            found = [thing for thing in found if label in thing]
        return found

    def put(self, plural: str, thing: Manifest) -> bytes:
        self.version += 1
        meta = thing["metadata"] | {"resourceVersion": str(self.version)}
        key, stored = (meta.get("namespace", ""), meta["name"]), self.stored[plural]
        event = "MODIFIED" if key in stored else "ADDED"
        stored[key] = msgspec.json.encode(thing | {"metadata": meta})
        self._tell(plural, event, stored[key])
        return stored[key]

    def patch(self, plural: str, key: Key, change: Manifest) -> None:
        self.put(plural, merged(self.read(plural, key), change))

    def delete(self, plural: str, key: Key) -> None:
        thing = self.read(plural, key)
        del self.stored[plural][key]
        self.version += 1
        thing["metadata"]["resourceVersion"] = str(self.version)
        self._tell(plural, "DELETED", msgspec.json.encode(thing))

    def _tell(self, plural: str, event: str, thing: bytes) -> None:
        for listener in self.listeners:
            listener(plural, event, thing)


def merged(thing: Manifest, patch: Manifest) -> Manifest:
    result = thing | {
        key: merged(thing.get(key) or {}, new) if isinstance(new, dict) else new
        for key, new in patch.items()
    }
    return {key: value for key, value in result.items() if value is not None}


def json_patched(thing: Manifest, operations: list[Manifest]) -> Manifest:
    """Changes `thing`."""
    for operation in operations:
        parent, key = {"": thing}, ""
        for part in operation["path"].split("/")[1:]:
            parent = parent[key]
            key = int(part) if isinstance(parent, list) else part.replace("~1", "/")
        if operation["op"] == "remove":
            del parent[key]
        elif operation["op"] != "test":
            parent[key] = operation["value"]
    return thing
