"""Leave a pod to the node autoscaler that is about to move it. Its replacement is sized anyway."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.node import Fate
from vpa.model.reasons import Hold, Reason

NAME = "drain"


def hold(action: Action, context: PlanContext) -> Hold | None:
    node = context.workload.cluster.nodes.by_name.get(action.pod.node)
    if node is None or node.fate is Fate.STAYS:
        return None
    if node.fate is Fate.UNNEEDED and (action.candidate.urgent or action.candidate.unboosts):
        return None  # The node may yet stay, and these cannot wait to see.
    message = f"pod {action.pod.name} is left to the drain of node {node.name}"
    return Hold(Reason.NODE_DRAINING, message)
