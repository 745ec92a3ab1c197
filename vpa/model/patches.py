"""JSON Patch operations on pods."""

import json

from vpa.model.quantity import parse_quantity
from vpa.model.resources import RESOURCES, Resources
from vpa.model.sizing import Resized

Operation = dict[str, object]


def add(path: str, value: object) -> Operation:
    return {"op": "add", "path": path, "value": value}


def escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def resource_operations(resized: Resized, existing: Resources) -> list[Operation]:
    """Set the new values on a container that has a `resources` object holding `existing`."""
    path = f"{resized.container.path}/resources"
    operations = []
    for side, values, present in (
        (f"{path}/requests", resized.requests, existing.requests),
        (f"{path}/limits", resized.limits, existing.limits),
    ):
        if values and not present:
            operations.append(add(side, {}))
        for resource, quantity in values.items():
            key = resource if resource in RESOURCES else escaped(resource)
            operations.append(add(f"{side}/{key}", str(quantity)))
    for resource in resized.removed_limits:
        operations.append({"op": "remove", "path": f"{path}/limits/{resource}"})
    return operations


def save_resources(resources: Resources) -> str:
    """The value of a boost annotation, in upstream's format."""
    sides = {"requests": resources.requests, "limits": resources.limits}
    saved = {
        side: {name: str(values[name]) for name in RESOURCES if name in values}
        for side, values in sides.items()
    }
    return json.dumps(saved, separators=(",", ":"))


def saved_resources(text: str) -> Resources:
    """What `save_resources` wrote; nothing if someone has garbled it."""
    try:
        sides = (json.loads(text).get(side) or {} for side in ("requests", "limits"))
        return Resources(*({n: parse_quantity(str(q)) for n, q in s.items()} for s in sides))
    except (ValueError, AttributeError):
        return Resources()
