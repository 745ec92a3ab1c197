"""The floors, probations and failed sizes of one VPA."""

from kubectl_vpa.explain.document import Bound, FailedSize, Safety, WatchedPod
from updater.plan.context import PlanContext
from updater.progress.probation.sizes import bulk, sizes_of
from vpa.model.guards import restrictions_for
from vpa.model.resources import amount_of
from vpa.model.sizing import Restriction
from vpa.model.times import format_instant


def safety_of(contexts: list[PlanContext]) -> Safety:
    """Of a VPA and its classes of nodes."""
    parts = list(map(_of_one, contexts))
    return Safety(
        [each for part in parts for each in part.bounds],
        [each for part in parts for each in part.watched_pods],
        [each for part in parts for each in part.failed_sizes],
    )


def _of_one(context: PlanContext) -> Safety:
    state, workload = context.state.probation, context.workload
    # Asked of the guards, since in mode Off nothing is sized. A pod on probation is below a floor.
    largest = sorted(workload.pods, key=lambda pod: bulk(sizes_of(pod.spec, workload)))[-1:]
    requests = (
        workload.sizer.request(pod, pod.actual, in_place=workload.resizing) for pod in largest
    )
    disabled = context.flags.disable_guards
    where = f" (on nodes with {nodes})" if (nodes := context.vpa.node_class) else ""
    bounds = [
        _bound(name, each, where)
        for request in requests
        for each in restrictions_for(request, disabled)
        for name in sorted({*each.at_least, *each.limit_at_least, *each.limit_at_most})
    ]
    watched = [
        WatchedPod(
            each.pod_name,
            "passed" if each.passed else "probation" if state.is_canary(each) else "watched",
            format_instant(each.since),
            each.delay,
        )
        for each in sorted(state.watches.values(), key=lambda each: each.pod_name)
    ]
    failed = [
        FailedSize(*key, each.request or None, each.limit or None, format_instant(each.at))
        for key, each in sorted(state.failed.items())
    ]
    return Safety(bounds, watched, failed)


def _bound(container: str, each: Restriction, where: str) -> Bound:
    request, limit = each.least_amounts(container)
    most = amount_of(each.resource, found) if (found := each.limit_at_most.get(container)) else None
    return Bound(
        container,
        each.resource,
        each.reason,
        each.message + where,
        request or None,
        limit or None,
        most,
    )
