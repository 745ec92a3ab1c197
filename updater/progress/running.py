"""The size that a workload's pods run with, which the webhook gives new ones during a stop."""

from collections.abc import Sequence

from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.pin import size_in
from vpa.model.resources import CPU, MEMORY, RESOURCES, Resources
from vpa.model.state import RunningSize


def review(known: RunningSize | None, workload: WorkloadSnapshot) -> RunningSize | None:
    """It is recorded all the time, so that a stop holds from its first moment, updater or no."""
    sizer = workload.sizer
    pods = {(id(p.actual), id(p.annotations), p.owner): p for p in workload.pods if p.live}.values()
    if not pods:
        return known
    owners = sorted({workload.vpa.target, *(pod.owner for pod in pods)}, key=str)
    stated = [size_in(c.template) for ref in owners if (c := sizer.controller(ref)) and c.template]
    templates = tuple(each for n, each in enumerate(stated) if each not in stated[:n])
    if workload.stopped and known and any(each not in known.templates for each in templates):
        return known  # That is how the webhook tells what has been edited.
    found: dict[str, list[Resources]] = {}
    for pod in pods:
        boosted = sizer.boosted(pod)
        for name, has in size_in(pod.actual).items():
            found.setdefault(name, []).append(has.only([MEMORY]) if name in boosted else has)
    size = {name: _largest(found[name]) for name in sorted(found)}
    for name in size.keys() & (known.size if known else {}):
        if known and CPU not in size[name].requests and any(map(sizer.boosted, pods)):
            size[name] = size[name].updated(known.size[name].only([CPU]))
    reverted = workload.reverting or bool(workload.stopped and known and known.reverted)
    return RunningSize(size, templates, reverted)


def _largest(sizes: Sequence[Resources]) -> Resources:
    """Of each resource by itself, since in mid-rollout no pod may come back with less of either."""
    if len(sizes) == 1:
        return sizes[0]
    requests, limits = {}, {}
    for resource in RESOURCES:
        if having := [each for each in sizes if resource in each.requests]:
            requests[resource] = max(each.requests[resource] for each in having)
            if all(resource in each.limits for each in having):
                limits[resource] = max(each.limits[resource] for each in having)
    return Resources(requests, limits)
