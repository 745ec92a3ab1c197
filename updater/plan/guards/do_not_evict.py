"""Respect the annotations by which a pod asks node autoscalers not to evict it."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.pod import DO_NOT_DISRUPT_ANNOTATION, SAFE_TO_EVICT_ANNOTATION, Pod
from vpa.model.reasons import Hold, Reason
from vpa.model.times import parse_duration

NAME = "do-not-evict"


def hold(action: Action, context: PlanContext) -> Hold | None:
    pods = (pod for pod in action.pods if action.disrupts and pod.node)
    return next(filter(None, (_asked_by(pod, context) for pod in pods)), None)


def _asked_by(pod: Pod, context: PlanContext) -> Hold | None:
    if pod.annotations.get(SAFE_TO_EVICT_ANNOTATION) == "false":
        annotation = SAFE_TO_EVICT_ANNOTATION
    elif _must_not_be_disrupted(pod, context.workload.cluster.now):
        annotation = DO_NOT_DISRUPT_ANNOTATION
    else:
        return None
    message = f"pod {pod.name} is annotated {annotation}; remove that, or resize it in place"
    return Hold(Reason.DO_NOT_EVICT, message)


def _must_not_be_disrupted(pod: Pod, now: float) -> bool:
    """Karpenter takes `true`, or a duration that counts from the pod's start."""
    value = pod.annotations.get(DO_NOT_DISRUPT_ANNOTATION, "")
    try:
        seconds = parse_duration(value)
    except ValueError:
        return value == "true"
    return pod.started_at is None or now - pod.started_at < seconds
