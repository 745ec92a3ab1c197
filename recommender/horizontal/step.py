"""The next requests on the way to the goal. Amounts are millicores, for one replica."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from recommender.history.table import Floats
from recommender.history.totals import BUSIEST, THROTTLED
from recommender.horizontal.demand import LEAST_HOURS, Demand, at_its_lowest, demand_of, hot_usage
from recommender.horizontal.goal import Goal, lowest_request, needed_request
from vpa.model.horizontal import CpuMetric

# A request that is no more than this many times its goal is not lowered.
_DEAD_BAND = 1.15
# A smaller change is not worth a rollout, and is within an HPA's tolerance.
LEAST_STEP = 0.1
# So that a cost which history has not shown comes to light while there is still room.
MOST_FACTOR = 2
# Of a rise that takes the utilisation below the target, and so may take replicas away.
_GENTLE_FACTOR = 1.25
# No limit is lowered to less than so many times what a replica has used.
_LIMIT_MARGIN = 1.25


class Reason(StrEnum):
    SHORT_HISTORY = "ShortHistory"
    NO_REQUEST = "NoRequest"
    NO_USAGE = "NoUsage"
    IN_RANGE = "InRange"
    BUSY = "Busy"
    THROTTLED = "Throttled"
    CAPPED = "Capped"
    LOWERING = "Lowering"
    RAISING = "Raising"
    STABILIZING = "Stabilizing"


class Limit(NamedTuple):
    """How a container's CPU limit follows its request."""

    ratio: float
    gap: float
    ceiling: float = math.inf

    def at(self, request: float) -> float:
        return min(request * self.ratio + self.gap, self.ceiling)

    def request_for(self, limit: float) -> float:
        """0 where the request has no say in the limit."""
        return (limit - self.gap) / self.ratio if self.ratio else 0


NO_LIMIT = Limit(0, math.inf)


@dataclass(frozen=True, slots=True)
class Container:
    request: int
    # Its total over all replicas, as `TotalCpu` has it.
    hours: Floats
    # Now, as the HPA sees it; None if that is not known.
    usage: float | None
    # One that the VPA does not control counts towards a pod's utilisation all the same.
    controlled: bool = True
    # What its busiest replica uses now.
    busiest: float = 0
    limit: Limit = NO_LIMIT
    # The request that it would have with `hpa: hold`, if its template tells.
    held: int | None = None
    # What the VPA's policy and the flags allow.
    least: int = 1
    most: float = math.inf
    multiple: int = 1
    # Stops a fall but raises nothing: its part of the pod minimum, or what one replica needs.
    minimum: int = 0

    def allowed(self, millis: float) -> int:
        millis = max(millis, min(self.minimum, self.request))
        return self.capped(math.ceil(round(millis, 6) / self.multiple) * self.multiple)

    def capped(self, millis: int) -> int:
        return int(min(max(millis, self.least), self.most))


class Step(NamedTuple):
    reason: Reason
    message: str
    # Of the controlled containers that are measured. Empty if they cannot be told.
    requests: Mapping[str, int] = {}


def next_step(containers: Mapping[str, Container], metrics: Sequence[CpuMetric]) -> Step:
    """Each metric must measure a controlled container. Each container gets the most that any metric
    gives it, since an HPA follows the metric that asks for the most replicas."""
    steps = [
        _step({name: each for name, each in containers.items() if metric.measures(name)}, metric)
        for metric in metrics
    ]
    if unknown := [each for each in steps if not each.requests]:
        return unknown[0]
    names = sorted({name for each in steps for name in each.requests})
    deciding = {name: max(steps, key=lambda each: each.requests.get(name, 0)) for name in names}
    requests = {name: step.requests[name] for name, step in deciding.items()}
    present = {name: containers[name].request for name in names}
    for name in names:
        if abs(requests[name] - present[name]) >= present[name] * LEAST_STEP:
            return deciding[name]._replace(requests=requests)
    staying = (each for each in steps if each.reason not in (Reason.LOWERING, Reason.RAISING))
    opposed = Step(Reason.IN_RANGE, "the HPA's metrics leave no room for a step")
    return next(staying, opposed)._replace(requests=present)


def _step(measured: Mapping[str, Container], metric: CpuMetric) -> Step:
    if lacking := [name for name, each in measured.items() if not each.request]:
        return Step(Reason.NO_REQUEST, f"container {lacking[0]} has no cpu request to go by")
    demand = demand_of({name: each.hours for name, each in measured.items()})
    if demand is None:
        return Step(Reason.SHORT_HISTORY, f"total demand is known for under {LEAST_HOURS} hours")
    if any(each.usage is None for each in measured.values()):
        return Step(Reason.NO_USAGE, "no Ready replica has reported its usage lately")

    floors = {name: _for_one_replica(name, each, metric) for name, each in measured.items()}
    own = {
        name: replace(each, minimum=max(each.minimum, math.ceil(floors[name].millis)))
        for name, each in measured.items()
        if each.controlled
    }
    present = {name: each.request for name, each in own.items()}
    has = sum(present.values())
    others = sum(each.request for each in measured.values()) - has
    # One sample may catch a lull.
    usage = sum(max(each.usage or 0, demand.latest[name]) for name, each in measured.items())
    at_target = usage / metric.utilization - others

    needed = needed_request(demand, metric)
    wanted = _shared(needed.millis - others, own, demand)
    # Not for minAllowed's sake, which needs no steps.
    if min(needed.millis - others, sum(wanted.values())) >= has * (1 + LEAST_STEP):
        most = min(max(at_target, has * _GENTLE_FACTOR), has * MOST_FACTOR)
        return Step(Reason.RAISING, _aim(wanted, needed), _towards(wanted, own, most))

    lasting = at_its_lowest(metric, [each.hours for each in measured.values()])
    lowest = _beside_others(lowest_request(demand, lasting), others, own, demand, lasting)
    if lasting != metric:
        lowest = lowest._replace(why=f"{lowest.why}, by the HPA's lowest values of the last days")
    wanted = _shared(lowest.millis, own, demand)
    by_total = _shared(lowest.millis, {name: measured[name] for name in own}, demand)
    lowest = next((floors[name] for name in own if wanted[name] > by_total[name]), lowest)
    if throttled := [name for name, each in measured.items() if each.hours[:, THROTTLED].any()]:
        message = (
            f"a replica of container {throttled[0]} has been at its cpu limit in the last days, "
            "so demand may be more than was measured, and the request is not lowered"
        )
        return Step(Reason.THROTTLED, message, present)
    if has <= sum(wanted.values()) * _DEAD_BAND:
        # `wanted` stops at the present request, also where one replica's floor is above that.
        goal = sum(max(wanted[name], math.ceil(floors[name].millis)) for name in own)
        return Step(Reason.IN_RANGE, _staying(has, goal, lowest), present)
    least = max(at_target, has / MOST_FACTOR)
    requests = _towards(wanted, own, least) if least < has else present
    if sum(requests.values()) > has * (1 - LEAST_STEP):
        message = f"a step would add a replica at present; {_aim(wanted, lowest)}"
        return Step(Reason.BUSY, message, present)
    return Step(Reason.LOWERING, _aim(wanted, lowest), requests)


def _for_one_replica(name: str, container: Container, metric: CpuMetric) -> Goal:
    """An HPA goes by the average, so it does nothing for a replica that has more than its share."""
    busiest = float(container.hours[:, BUSIEST].max())
    floors = (
        Goal(
            container.limit.request_for(busiest * _LIMIT_MARGIN),
            f"which keeps the cpu limit of container {name} {_LIMIT_MARGIN - 1:.0%} above what its "
            f"busiest replica has used, {busiest:.0f}m",
        ),
        Goal(
            hot_usage(container.hours) / metric.full,
            f"which covers the hot replica of container {name}",
        ),
    )
    return max(floors, key=lambda each: each.millis)


def _staying(has: int, wanted: int, lowest: Goal) -> str:
    if has >= wanted:
        return f"the request is at most {_DEAD_BAND - 1:.0%} above {wanted}m, {lowest.why}"
    return (
        f"the request is below {wanted}m, {lowest.why}; it is raised only if demand goes unserved "
        "or the peak does not fit maxReplicas"
    )


def _beside_others(
    goal: Goal, others: int, own: Mapping[str, Container], demand: Demand, metric: CpuMetric
) -> Goal:
    """The controlled containers' part. What the others request and leave idle is no use to them."""
    share = sum(demand.shares[name] for name in own)
    # The part of the whole request that they use when the HPA is about to add a replica.
    busy = share * metric.scales_up_at
    ratio = min(each.limit.ratio or math.inf for each in own.values())
    present = sum(each.request for each in own.values())
    within_limits = min(busy * others / (ratio - busy), present) if ratio > busy else present
    floors = (
        Goal(goal.millis - others, goal.why),
        Goal(
            share * demand.quiet / (metric.min_replicas * metric.full),
            "which a replica uses in quiet hours",
        ),
        Goal(within_limits, "below which the cpu limit would keep a pod from exceeding the target"),
    )
    return max(floors, key=lambda each: each.millis)


def _shared(millis: float, own: Mapping[str, Container], demand: Demand) -> dict[str, int]:
    whole = sum(demand.shares[name] for name in own)
    return {name: each.allowed(millis * demand.shares[name] / whole) for name, each in own.items()}


def _towards(
    wanted: Mapping[str, int], own: Mapping[str, Container], total: float
) -> dict[str, int]:
    """Each container goes the same part of its way, until their sum is at `total`."""
    has = sum(each.request for each in own.values())
    part = min(1.0, (total - has) / (sum(wanted.values()) - has))
    return {
        name: each.allowed(each.request + (wanted[name] - each.request) * part)
        for name, each in own.items()
    }


def _aim(wanted: Mapping[str, int], goal: Goal) -> str:
    return f"the goal is {sum(wanted.values())}m, {goal.why}"
