"""What the webhook would make of the workload's next pod."""

from collections.abc import Callable

from admission.flags import Flags
from admission.pods import size_new_pod
from kubectl_vpa.cluster.next_pod import next_pod
from kubectl_vpa.explain.document import HoldReason, NewContainer, NewPod, amounts
from vpa.model.autoscaler import Autoscaler, Mode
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
    pod = next_pod(vpa, pods, view)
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
