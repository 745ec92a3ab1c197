"""Mistakes in a VPA that are allowed, but that its author will want to hear of."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.ownership import Directory


class Finding(NamedTuple):
    """A warning about a VPA."""

    reason: str
    message: str


def lint(vpa: Autoscaler, directory: Directory, seen: Collection[str] = ()) -> Iterator[Finding]:
    """`seen` names the containers of its pods, since an injected one is in no template."""
    if vpa.target is None:
        return
    workload = directory.workload(vpa.target)
    template = workload.template.lasting if workload and workload.template else []
    if real := {*seen, *(container.name for container in template)}:
        for name in sorted({policy.name for policy in vpa.policies} - real - {"*", ""}):
            message = f"containerPolicies names {name}, but the containers are"
            yield Finding("UnknownContainer", f"{message} {', '.join(sorted(real))}")
    rivals = [
        other.name
        for other in directory.autoscalers_for(vpa.target)
        if other.name != vpa.name and other.mode is not Mode.OFF
    ]
    if rivals and vpa.mode is not Mode.OFF:
        message = f"{vpa.target.kind} {vpa.target.name} is also the target of {min(rivals)}"
        yield Finding("SharedTarget", f"{message}; only the oldest VPA sizes its pods")
