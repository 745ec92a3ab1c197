"""The request that suits one CPU metric of an HPA, summed over the containers that it measures."""

from typing import NamedTuple

from recommender.horizontal.demand import Demand
from vpa.model.horizontal import CpuMetric

# The usual peak is to take no more than this part of maxReplicas.
_PEAK_SHARE = 0.8
# And maxReplicas is to request enough for so many times that peak.
_SURGE = 3
# So that the same demand again does not undo a step down.
_SPARE = 1.1


class Goal(NamedTuple):
    millis: float
    # Completes the sentence "the goal is ..., ".
    why: str


def lowest_request(demand: Demand, metric: CpuMetric) -> Goal:
    """What a larger request is lowered to. Each rule gives a floor, and the highest counts."""
    least, most, target = metric.min_replicas, metric.max_replicas, metric.utilization
    # If all of `fixed` is a cost of running, each further replica brings only the rest of its
    # target. With too little of that, the HPA would add replicas that mostly feed themselves.
    beside_fixed = min(demand.fixed, demand.peak_work / least)
    surge = demand.fixed + ((_SURGE - 1) * demand.peak + demand.peak_work) / most
    floors = (
        Goal(
            demand.quiet / (least * target),
            f"at which {least} replicas meet the target in quiet hours",
        ),
        _fitting(demand, metric),
        Goal(
            demand.highest * _SPARE / (most * metric.full),
            f"at which {most} replicas serve the highest demand with some to spare",
        ),
        Goal(surge / metric.full, f"at which {most} replicas serve {_SURGE} times the usual peak"),
        Goal(
            (demand.fixed + beside_fixed) / target,
            "which leaves a replica room for work beside what it uses in the quietest hour",
        ),
        Goal(
            (demand.quiet + demand.start_up) / (least * metric.scales_up_at),
            "at which one replica's start-up adds no other",
        ),
    )
    return max(floors, key=lambda each: each.millis)


def needed_request(demand: Demand, metric: CpuMetric) -> Goal:
    """What a smaller request is raised to.

    A replica may be unable to use more than it has, as with a single thread. Under a request at
    which it cannot exceed the target, the HPA would take replicas away at the peak.
    """
    reachable = Goal(
        demand.busiest / metric.scales_up_at,
        "the most at which a replica has been seen to exceed the target; consider more maxReplicas",
    )
    return min(_fitting(demand, metric), reachable, key=lambda each: each.millis)


def _fitting(demand: Demand, metric: CpuMetric) -> Goal:
    most = metric.max_replicas
    usual = demand.peak / (_PEAK_SHARE * most * metric.utilization)
    highest = demand.highest / (most * metric.full)
    if usual >= highest:
        return Goal(usual, f"at which the usual peak takes {_PEAK_SHARE:.0%} of {most} replicas")
    return Goal(highest, f"at which {most} replicas serve the highest demand")
