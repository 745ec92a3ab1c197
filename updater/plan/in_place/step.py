"""The smallest resize, of a byte or a millicore, which makes a kubelet set a pod's cgroup."""

from updater.plan.actions import Candidate
from updater.plan.causes import Cause
from updater.plan.context import PlanContext
from updater.plan.in_place.patch import ResizePatch, resize_to
from updater.progress.answers import Omission
from updater.snapshot.priority import Priority
from vpa.model.comparison import requests_of, same_size
from vpa.model.footprint import amount_in
from vpa.model.pod import RESIZED_ANNOTATION, Container, Pod
from vpa.model.resources import CPU, MEMORY, RESOURCES, quantity_of
from vpa.model.sizing import Resized, Sizing

NAME = "reapply"


def carriers(pod: Pod, context: PlanContext) -> dict[str, Container]:
    """For each resource with a limit in doubt, a running container to resize. Any will do."""
    unconfirmed, found = context.unconfirmed(pod), {}
    if not context.workload.resizing or NAME in context.flags.disable_guards:
        return {}
    if unconfirmed and context.workload.sizer.resize_obstacle(pod):
        return {}
    for name in RESOURCES:
        doubted = {container for container, had in unconfirmed.items() if name in had.limits}
        running = [
            each
            for each in (pod.actual.lasting if doubted else ())
            if (status := pod.status_of(each.name)) and status.running_since is not None
            if (policy := context.vpa.policy_for(each.name)).controls(name)
            if each.name in doubted or not (name in each.restarts_for or policy.requests_only)
        ]
        if running:
            found[name] = min(
                running, key=lambda c: (name in c.restarts_for, c.name not in doubted)
            )
    return found


def smallest_resize(pod: Pod, context: PlanContext, step: int) -> ResizePatch | None:
    """`step` is 1 or -1. None while another resize is pending."""
    if pod.resize or pod.deleting or not same_size(pod.spec, pod.actual):
        return None
    containers: dict[str, Resized] = {}
    support = context.workload.cluster.view.resize_support
    for name, container in carriers(pod, context).items():
        resized, has = (
            containers.setdefault(container.name, Resized(container)),
            container.resources,
        )
        request, limit = amount_in(has.requests, name), amount_in(has.limits, name)
        by = 1 if name == MEMORY and support.keeps_memory_limit(container) else step
        resized.limits[name] = quantity_of(name, limit + by)
        if limit - request <= 1:  # Or the pod's QoS class could change.
            resized.requests[name] = quantity_of(name, request + by)
    return resize_to(pod, containers, context.workload, Omission()) if containers else None


def as_candidate(pod: Pod, resize: ResizePatch) -> Candidate:
    """One that restarts a container has to pass the rules, as any restart does."""
    return Candidate(pod, Sizing(pod.actual), Priority(), Cause.NOT_ENFORCED, revision=resize)


def is_off_by_a_step(pod: Pod, sizing: Sizing) -> bool:
    """Whether all that sets the pod apart from its advice is a step that is not worth undoing."""
    if RESIZED_ANNOTATION not in pod.annotations:
        return False
    # A millicore may be real advice, which is followed where that costs nothing.
    slack = {CPU: int(any(each.restarts_for for each in pod.spec.lasting)), MEMORY: 1}
    has, gets = requests_of(pod.actual), requests_of(sizing.after)
    return all(abs(gets[key] - has[key]) <= slack[key[1]] for key in gets)
