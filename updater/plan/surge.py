"""Whether a Deployment's new pods can start before its old ones go, and if not, why."""

from collections import defaultdict

from msgspec.structs import replace

from updater.plan.actions import Rollout
from updater.plan.context import PlanContext
from updater.plan.guards import probation
from updater.plan.trials import is_a_first_try
from vpa.model.deployment import Coexistence
from vpa.model.footprint import size_of
from vpa.model.node import NAME_FIELD, NodeTerm, Size
from vpa.model.pod import Pod, PodSpec
from vpa.model.selector import Requirement, Selector

FIRST_TRY = "it would give every replica a smaller size that none has tried"
_UNOBSERVED = "the Deployment's controller has not seen its latest spec"
_HALF_ROLLED = "the Deployment is not fully rolled out"
_NOT_ALL_READY = "it would replace every replica, and not all are Ready"
# The obstacles that end by themselves, and so are not worth an outage.
PASSING = frozenset({_UNOBSERVED, _HALF_ROLLED, _NOT_ALL_READY})
_PEAK = "all new pods beside the last old one"


def obstacle(rollout: Rollout, context: PlanContext) -> str:
    """Completes "no rollout is tried since"; empty if one can work. Lasting causes come first."""
    checks = _in_the_deployment, _in_the_pods, _in_the_installation, _at_the_moment, _lack_of_room
    return next(filter(None, (check(rollout, context) for check in checks)), "")


def lacks_a_node(pod: Pod, context: PlanContext) -> bool:
    """Whether it takes a node autoscaler to roll this pod's Deployment out."""
    workload = context.workload
    if not (workload.surge and workload.deployment):
        return False
    extra, after = _kept_apart(_extra_pod(pod, context), context), workload.sizer.predict(pod).after
    return not (workload.cluster.nodes.fits(extra, after) and _peak_fits(pod, after, context))


def _in_the_deployment(_: Rollout, context: PlanContext) -> str:
    target, deployment = context.workload.target, context.workload.deployment
    if not (target and deployment):
        return "the VPA's target is not a Deployment"
    if deployment.recreates:
        return "the Deployment's strategy is Recreate"
    if not target.surge:
        return "the Deployment's maxSurge is 0"
    if count := deployment.max_unavailable:
        return f"the Deployment's maxUnavailable comes to {count}, so an old pod would go first"
    return "the Deployment is paused" if deployment.paused else ""


def _in_the_pods(_: Rollout, context: PlanContext) -> str:
    needs, support = _coexistence(context), context.workload.surge
    if needs.host_network:
        return "its pods use the host's network"
    if needs.host_port:
        return f"its pods use the host port {needs.host_port}"
    if needs.disk:
        return f"the volume {needs.disk} is a disk that only one node can mount"
    for name in support.exclusive_claims if support else ():
        if support and name in support.shared_by_readers & needs.read_only_claims:
            continue
        claim = f"PersistentVolumeClaim {name}"
        if not context.workload.cluster.view.knows_volumes:
            return (
                f"the access modes of {claim} are not known; let the updater list persistentvolumes"
            )
        return f"only one pod or node can mount {claim}"
    return ""


def _in_the_installation(_: Rollout, context: PlanContext) -> str:
    support = context.workload.surge
    if not (support and support.permitted):
        return "the updater may not patch Deployments; set the chart's updater.patchDeployments"
    return "" if support.recordable else "the updater can keep no record of it; see `vpa doctor`"


def _at_the_moment(rollout: Rollout, context: PlanContext) -> str:
    deployment, state, pods = context.workload.deployment, context.state, rollout.pods
    if not (deployment and deployment.observed):
        return _UNOBSERVED
    if state.rollout or deployment.half_rolled or len({pod.owner for pod in pods}) > 1:
        return _HALF_ROLLED
    # A rescue goes ahead in a back-off. As a rollout it would be tried, and undone, without end.
    if state.back_off and rollout.candidate.urgent:
        return "a replacement has failed of late"
    if len(pods) == 1:
        return ""
    if state.pending or not all(pod.ready for pod in pods):
        return _NOT_ALL_READY
    # The webhook's floor is not enough: each of its replicas lets one new pod below it.
    watched = probation.NAME not in context.flags.disable_guards
    untried = any(is_a_first_try(p.spec, rollout.after, state, context.workload) for p in pods)
    return FIRST_TRY if watched and untried else ""


def _lack_of_room(rollout: Rollout, context: PlanContext) -> str:
    """For the first new pod and for the last. The rest of a larger surge can wait its turn."""
    workload, budgets, after = context.workload, context.budgets, rollout.after
    full = (each.name for each in workload.quotas if each.full and each.covers(after))
    if quota := next(full, "") or budgets.short_quota(rollout, workload):
        what = "one more pod" if len(rollout.pods) == 1 else _PEAK
        return f"ResourceQuota {quota} has no room for {what}"
    nodes, extra = workload.cluster.nodes, _extra_pod(rollout.pod, context)
    placement = nodes.placement_of(extra)
    addable = budgets.can_add_node or any(
        room.holds(size_of(after)) for room in nodes.addable_rooms(placement)
    )
    if addable and not placement.names_its_nodes:
        return ""
    if not nodes.fits(extra, after, budgets.of_nodes):
        return "no node has room for one more pod, and no autoscaler that we know can add one"
    if not nodes.fits(_kept_apart(extra, context), after, budgets.of_nodes):
        return "its pods' required anti-affinity leaves no node with room for one more"
    if not _peak_fits(rollout.pod, after, context):
        return f"the nodes have no room for {_PEAK}, and no autoscaler that we know can add one"
    return ""


def _peak_fits(pod: Pod, after: PodSpec, context: PlanContext) -> bool:
    """Whether all new pods have nodes while one old pod is left, whichever that is."""
    nodes, old = (
        context.workload.cluster.nodes,
        [p for p in context.workload.pods if not p.deleting],
    )
    if len(old) == 1 or not nodes.by_name or pod.placement.on_fargate:
        return True
    claimed = defaultdict(Size, context.budgets.of_nodes)
    for each in old:
        claimed[each.node] -= size_of(each.actual)
    places = nodes.places(_extra_pod(pod, context), after, claimed)
    spare, need = sum(places.values()) - len(old), size_of(after)
    lost = (
        places[last.node]
        - nodes.places_on(last.node, need, claimed[last.node] + size_of(last.actual))
        for last in old
        if last.node in places
    )
    if spare < max(lost, default=0):
        return False
    roomy = [nodes.by_name[name].labels for name, count in places.items() if count]
    taken = [nodes.by_name[each.node].labels for each in old if each.node in nodes.by_name]
    for key in _coexistence(context).apart_by:
        # Each value of the label takes one pod. A node without the label takes any number.
        values = {labels.get(key) for labels in roomy}
        blocked = any(labels.get(key) in values for labels in taken)
        if None not in values and len(values) - blocked < len(old):
            return False
    return True


def _extra_pod(pod: Pod, context: PlanContext) -> Pod:
    """One like this that has no node yet, and so no room of its own to count on."""
    placement = pod.placement
    if name := _coexistence(context).node_name:
        named = Selector((Requirement(NAME_FIELD, "In", (name,)),))
        placement = placement.also_in((NodeTerm(fields=named),))
    return replace(pod, node="", placement=placement)


def _kept_apart(extra: Pod, context: PlanContext) -> Pod:
    """With its anti-affinity to the pods that there are, put as an affinity to nodes."""
    by_name = context.workload.cluster.nodes.by_name
    taken = [by_name[pod.node].labels for pod in context.workload.pods if pod.node in by_name]
    elsewhere = tuple(
        Requirement(key, "NotIn", tuple(sorted({each[key] for each in taken if key in each})))
        for key in _coexistence(context).apart_by
    )
    if not elsewhere:
        return extra
    return replace(extra, placement=extra.placement.also_in((NodeTerm(Selector(elsewhere)),)))


def _coexistence(context: PlanContext) -> Coexistence:
    deployment = context.workload.deployment
    return deployment.coexistence if deployment else Coexistence()
