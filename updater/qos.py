"""Telling a user that sizing changes a pod's QoS class, and with it when a node evicts the pod."""

from updater.scene import Scene
from vpa.model.footprint import Qos, qos_of
from vpa.model.lint import Finding
from vpa.model.resources import RESOURCES


def class_change(scene: Scene) -> Finding | None:
    causes = []
    for resource in RESOURCES:
        rule, _, ceiling = scene.settings.limit(resource)
        causes += [f"{resource}-limit: {rule}"] if rule != "ratio" else []
        causes += [f"{resource}-limit-ceiling"] if ceiling else []
    if any(policy.requests_only for policy in scene.vpa.policies):
        causes.append("controlledValues: RequestsOnly")
    if not (causes and scene.pods):
        return None
    sizing = scene.predict(max(scene.pods, key=lambda pod: pod.created_at))
    before, after = qos_of(sizing.before), qos_of(sizing.after)
    # Giving a pod its first requests is what a VPA is for.
    if before in (after, Qos.BEST_EFFORT):
        return None
    message = f"sized pods are {after}, where their template is {before}, under {', '.join(causes)}"
    return Finding("QoSClassChanged", message)
