"""Let a pod that grows wait until there is room for it, or a node can be added."""

from updater.plan.actions import Action, Replace, Resize
from updater.plan.context import PlanContext
from vpa.model.footprint import size_of
from vpa.model.reasons import Hold, Reason

NAME = "room"


def hold(action: Action, context: PlanContext) -> Hold | None:
    budgets, nodes, pod = context.budgets, context.workload.cluster.nodes, action.pod
    if quota := budgets.short_quota(action, context.workload):
        message = f"pod {pod.name} waits for room in ResourceQuota {quota}"
        return Hold(Reason.QUOTA, f"{message}; raise it, or let other pods shrink")
    # A pod counts against the quota until it has ended, which would leave the next one less.
    tight = any(each.reason is Reason.QUOTA for each in action.held)
    if tight and isinstance(action, Replace) and pod.namespace in budgets.busy_namespaces:
        return Hold(Reason.IN_PROGRESS, "under a tight quota, one pod a pass is replaced")
    # A resize costs nothing to ask for, and the node answers for itself.
    need = size_of(action.after)
    if isinstance(action, Resize) or not pod.node or size_of(pod.actual).holds(need):
        return None
    if nodes.fits(pod, action.after, budgets.of_nodes):
        return None
    placement = nodes.placement_of(pod)
    if placement.names_its_nodes or pod.owner is None or pod.owner.kind == "DaemonSet":
        tie = "its volume ties it" if placement != pod.placement else "it is tied"
        message = f"pod {pod.name} waits for room on node {pod.node}, to which {tie}"
        return Hold(Reason.NO_ROOM, f"{message}; move other pods away, or let them shrink")
    if budgets.can_add_node or any(room.holds(need) for room in nodes.addable_rooms(placement)):
        return None
    message = (
        f"pod {pod.name} waits for a node with room, and no autoscaler that we know can add one"
    )
    return Hold(Reason.NO_ROOM, f"{message}; add capacity, or let other pods shrink")
