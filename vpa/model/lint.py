"""Mistakes in a VPA that are allowed, but that its author will want to hear of."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from vpa.model.autoscaler import RESET_ANNOTATION, Autoscaler, Mode
from vpa.model.guardrails import last_applied
from vpa.model.ownership import Directory, owner_chain
from vpa.model.pod import Pod, container_names
from vpa.model.settings import is_setting
from vpa.model.workload import Workload

# `ap` is this much like `app`. `istio-proxy` is less like `proxy`.
_MISSPELT = 0.8


class Finding(NamedTuple):
    """A warning about a VPA."""

    reason: str
    message: str


def lint(vpa: Autoscaler, directory: Directory, pods: Collection[Pod] = ()) -> Iterator[Finding]:
    """`pods` are the VPA's, if the caller can see them."""
    if vpa.target is None:
        return
    workload = directory.workload(vpa.target)
    for message in _unknown_containers(vpa, workload, pods):
        yield Finding("UnknownContainer", message)
    for message in _ignored_annotations(vpa, workload, pods, directory):
        yield Finding("IgnoredAnnotation", message)
    rivals = [
        other.name
        for other in directory.autoscalers_for(vpa.target)
        if other.name != vpa.name and other.mode is not Mode.OFF
    ]
    if rivals and vpa.mode is not Mode.OFF:
        message = f"{vpa.target.kind} {vpa.target.name} is also the target of {min(rivals)}"
        yield Finding("SharedTarget", f"{message}; only the oldest VPA sizes its pods")


def _unknown_containers(
    vpa: Autoscaler, workload: Workload | None, pods: Collection[Pod]
) -> Iterator[str]:
    """An injected sidecar is in no template, so only a pod can show that a container is absent."""
    if not (named := {policy.name for policy in vpa.policies} - {"*", ""}):
        return
    template = workload.template.lasting if workload and workload.template else []
    real = container_names(pods) | {each.name for each in template}
    real |= set() if pods else vpa.status.advice.keys()
    # An AutoscalingPolicy speaks of many workloads, of which only some have the container.
    for name in sorted(named - real - last_applied(vpa.annotations).given.containers):
        said = f"containerPolicies names {name}"
        if pods:
            yield f"{said}, but the containers are {', '.join(sorted(real))}"
        elif alike := get_close_matches(name, real - named, n=1, cutoff=_MISSPELT):
            yield f"{said}, which is not in the pod template; did you mean {alike[0]}?"


def _ignored_annotations(
    vpa: Autoscaler, workload: Workload | None, pods: Collection[Pod], directory: Directory
) -> Iterator[str]:
    if workload:
        target = f"{workload.ref.kind} {workload.name}"
        for key in workload.template_settings:
            yield f"{key} does not count on the pod template; put it on {target} itself"
        if RESET_ANNOTATION in workload.annotations:
            yield f"{RESET_ANNOTATION} does not count on {target}; use `vpa reset`"
    read = owner_chain(vpa.target, directory)
    owners = {ref for owner in {p.owner for p in pods} for ref in owner_chain(owner, directory)}
    below = filter(None, map(directory.workload, owners.difference(read)))
    found = {(key, each.ref.kind) for each in below for key in each.annotations if is_setting(key)}
    for key, kind in sorted(found):
        yield f"{key} does not count on a {kind} that the target owns; put it on the VPA"
