"""The step up that does not wait, for demand that goes unserved now.

History cannot ask for it: under a limit, demand that is not served is not measured either.
"""

import math
from collections.abc import Mapping, Sequence

from recommender.horizontal.demand import LEAST_HOURS, hot_usage
from recommender.horizontal.goal import Goal
from recommender.horizontal.replicas import NEAR_LIMIT
from recommender.horizontal.step import LEAST_STEP, MOST_FACTOR, Container, Reason, Step
from vpa.model.horizontal import CpuMetric


def relief(
    containers: Mapping[str, Container], metrics: Sequence[CpuMetric], replicas: int
) -> Step | None:
    """None if no container is short, or none that is can be given more."""
    requests: dict[str, int] = {}
    message = ""
    for metric in metrics:
        measured = {name: each for name, each in containers.items() if metric.measures(name)}
        if not all(each.request and each.usage is not None for each in measured.values()):
            return None
        usage = sum(each.usage or 0 for each in measured.values())
        load = usage / sum(each.request for each in measured.values()) / metric.utilization
        overload = load if replicas >= metric.max_replicas and load > 1 else None
        for name, each in measured.items():
            if each.controlled:
                so_far = requests.setdefault(name, each.request)
                need = _need(each, metric, overload)
                if need and (millis := _allowed(each, need.millis)) > so_far:
                    requests[name], message = millis, f"container {name} {need.why}"
    return Step(Reason.CAPPED, message, requests) if message else None


def _need(container: Container, metric: CpuMetric, overload: float | None) -> Goal | None:
    """`overload` is the utilisation over its target, if the HPA wants more than maxReplicas."""
    request = container.request
    # Short of this, the want is Snug's own doing, and is undone without waiting for the HPA.
    back = math.inf if container.held is None else container.held
    if container.busiest >= container.limit.at(request) * NEAR_LIMIT:
        if not overload or len(container.hours) < LEAST_HOURS:
            return Goal(back, "has a replica at its cpu limit")
        # Beyond it only as far as the target, in case a replica cannot use more, as with a single
        # thread: the HPA would then take replicas away.
        further = request * max(overload, 1 + LEAST_STEP)
        return Goal(max(container.held or 0, further), "is at its cpu limit, at maxReplicas")
    if overload and (container.usage or 0) > request * metric.full:
        return Goal(container.held or 0, "uses more than it requests, at maxReplicas")
    hot = min(container.busiest, hot_usage(container.hours)) / metric.full
    if hot >= request * (1 + LEAST_STEP):
        return Goal(min(hot, back), "has a hot replica that uses more than it requests")
    return None


def _allowed(container: Container, millis: float) -> int:
    # No request goes above its limit.
    most = min(container.request * MOST_FACTOR, container.limit.at(container.request * MOST_FACTOR))
    millis = min(millis, most)
    return container.allowed(millis) if millis > container.request else 0
