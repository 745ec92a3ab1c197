"""Do not take down a workload's only Ready pod unless its replacement has somewhere to go."""

from updater.plan.actions import Action, Evict
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason

NAME = "last-pod"


def hold(action: Action, context: PlanContext) -> Hold | None:
    pod = action.pod
    if not (isinstance(action, Evict) and pod.ready):
        return None
    groups, nodes = context.replicas.values(), context.workload.cluster.nodes
    others_up = any(uid != pod.uid and uid not in g.disturbed for g in groups for uid in g.ready)
    if others_up or nodes.fits(pod, action.after, context.budgets.of_nodes):
        return None
    message = f"{pod.name} is the only Ready pod, and no node has room for its replacement now"
    return Hold(Reason.NO_ROOM, f"{message}; make room, or add a replica")
