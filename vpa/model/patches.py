"""JSON Patch operations on pods."""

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
