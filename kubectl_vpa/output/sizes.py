"""A change of a container's request and limit, in few words."""

from kubectl_vpa.output.terminal import amount
from vpa.model.resources import Resources


def change(resource: str, before: Resources, after: Resources) -> str:
    """Such as `100m/200m -> 250m/500m`, each a request and a limit. Empty if there are none."""
    old, new = _pair(resource, before), _pair(resource, after)
    if before.amounts(resource) == after.amounts(resource):
        return old if any(before.amounts(resource)) else ""
    return f"{old} -> {new}"


def _pair(resource: str, resources: Resources) -> str:
    request, limit = resources.requests.get(resource), resources.limits.get(resource)
    return amount(resource, request) + (f"/{amount(resource, limit)}" if limit else "")
