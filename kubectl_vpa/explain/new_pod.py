"""What the webhook would make of the workload's next pod."""

from collections.abc import Callable

from admission.flags import Flags
from admission.pods import size_new_pod
from kubectl_vpa.explain.record import HoldReason, NewContainer, NewPod, amounts
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.footprint import as_created, successor
from vpa.model.guards import ClusterView
from vpa.model.pod import Pod
from vpa.model.settings import Settings
from vpa.model.sizing import Resized


def new_pod(
    vpa: Autoscaler,
    pods: list[Pod],
    flags: Flags,
    view: ClusterView,
    settings_of: Callable[[Autoscaler], Settings],
    *,
    now: float,
) -> NewPod:
    pod = _next_pod(vpa, pods, view)
    if pod is None:
        return NewPod(note="there is neither a pod nor a template to go by")
    sized = size_new_pod(pod, flags, view, settings_of, now=now)
    sizer, sizing = sized or (vpa, None)
    containers = []
    for container in pod.spec.lasting:
        resized = (sizing.containers.get(container.name) if sizing else None) or Resized(container)
        before, after = container.resources, resized.resources
        lists = (before.requests, before.limits, after.requests, after.limits)
        notes = [*resized.notes, *(["cpu boosted for the start"] if resized.boosted else [])]
        had_requests, had_limits, requests, limits = map(amounts, lists)
        containers.append(
            NewContainer(container.name, had_requests, had_limits, requests, limits, notes)
        )
    held = dict.fromkeys((each.reason, each.message) for each in (sizing.held if sizing else ()))
    note = ""
    if sizer.name != vpa.name:
        note = f"it is sized by the VPA {sizer.name}, not by this one"
    elif vpa.mode is Mode.OFF:
        note = "in mode Off the advice is not applied"
    elif sizing is None:
        note = "the webhook leaves it as it is"
    return NewPod(containers, [HoldReason(*each) for each in held], note)


def _next_pod(vpa: Autoscaler, pods: list[Pod], view: ClusterView) -> Pod | None:
    ranges, directory = view.limit_range(vpa.namespace), view.directory
    # The newest pod also has the sidecars that are injected, which no template shows.
    if newest := max(pods, key=lambda pod: pod.created_at, default=None):
        workload = directory.workload(newest.owner) if newest.owner else None
        spec = successor(newest.spec, workload.template if workload else None, ranges)
        owner, labels, placement = newest.owner, newest.labels, newest.placement
    elif vpa.target and (workload := directory.workload(vpa.target)) and workload.template:
        spec, owner, placement = (
            as_created(workload.template, ranges),
            vpa.target,
            workload.placement,
        )
        wanted = workload.selector.requirements if workload.selector else ()
        labels = {
            each.key: next(iter(each.values), "")
            for each in wanted
            if each.operator in ("In", "Exists")
        }
    else:
        return None
    return Pod(vpa.namespace, "", "", spec, spec, placement, labels, owner=owner)
