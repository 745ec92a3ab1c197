"""Do not take down a workload's only Ready pod unless its replacement has somewhere to go."""

from updater.plan.actions import Action, Evict
from updater.plan.context import PlanContext
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason

NAME = "last-pod"


def serves_alone(pod: Pod, context: PlanContext) -> bool:
    groups = context.replicas.values()
    others = (uid != pod.uid and uid not in g.disturbed for g in groups for uid in g.ready)
    return pod.ready and not any(others)


def hold(action: Action, context: PlanContext) -> Hold | None:
    pod = action.pod
    if not (isinstance(action, Evict) and serves_alone(pod, context)):
        return None
    cluster = context.workload.cluster
    nodes, claimed = cluster.nodes, context.budgets.of_nodes
    lone = f"{pod.name} is the only Ready pod"
    if not nodes.fits(pod, action.after, claimed):
        message = f"{lone}, and no node that it may run on has room for its replacement now"
        return Hold(Reason.NO_ROOM, f"{message}; make room, or add a replica")
    if pod.claims and not cluster.view.knows_volumes:
        node = nodes.node_for(pod, action.after, claimed)
        if node and node.name != pod.node:
            message = (
                f"{lone}, its node has no room for its replacement, and its volumes may not move"
            )
            return Hold(Reason.NO_ROOM, f"{message}; let the updater list persistentvolumes")
    return None
