"""What the hours of some containers say of their demand together. Amounts are millicores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from msgspec import structs

from recommender.history.table import Floats
from recommender.history.totals import (
    BUSIEST,
    HIGHEST,
    MAX_REPLICAS,
    MEAN,
    MIN_REPLICAS,
    NUMBER,
    OWN_TARGET,
    POD_TARGET,
    REPLICAS,
    START_UP,
    lowest_known,
)
from vpa.model.horizontal import CpuMetric

# A shorter history may lack the daily peak.
LEAST_HOURS = 24
# Neither an outage nor a single surge moves these.
_QUIET_PERCENTILE, _PEAK_PERCENTILE = 10, 95
# A replica that uses so many times the average is hot: further replicas do not relieve it.
_HOT_FACTOR = 1.25
_LASTING_HOURS = 2


@dataclass(frozen=True, slots=True)
class Demand:
    # Of all replicas together: in a quiet hour, at the usual peak, and the most that was seen.
    quiet: float
    peak: float
    highest: float
    # The least that the average replica has used in an hour. What a replica costs by merely
    # running cannot be measured, but it is no more than this.
    fixed: float
    # What the usual peak comes to without that cost.
    peak_work: float
    # As in `Hour`.
    busiest: float
    start_up: float
    # By container: its part of the whole, and what its average replica used in the latest hour.
    shares: Mapping[str, float]
    latest: Mapping[str, float]


def demand_of(hours: Mapping[str, Floats]) -> Demand | None:
    """Of the hours that all of the containers have; None if those are too few."""
    numbers = reduce(np.intersect1d, (each[:, NUMBER] for each in hours.values()))
    if len(numbers) < LEAST_HOURS:
        return None
    common = {name: each[np.isin(each[:, NUMBER], numbers)] for name, each in hours.items()}
    each_container = np.stack(list(common.values()))
    summed, replicas = each_container.sum(axis=0), each_container[:, :, REPLICAS].max(axis=0)
    fixed = float((summed[:, MEAN] / replicas).min())
    # With a millicore each, so that idle containers share equally.
    used = {name: float(each[:, MEAN].mean()) + 1 for name, each in common.items()}
    return Demand(
        quiet=_percentile(summed[:, MEAN], _QUIET_PERCENTILE),
        peak=_percentile(summed[:, HIGHEST], _PEAK_PERCENTILE),
        highest=float(summed[:, HIGHEST].max()),
        fixed=fixed,
        peak_work=_percentile(summed[:, HIGHEST] - replicas * fixed, _PEAK_PERCENTILE),
        busiest=float(summed[:, BUSIEST].max()),
        start_up=float(summed[:, START_UP].max()),
        shares={name: each / sum(used.values()) for name, each in used.items()},
        latest={name: float(each[-1, MEAN] / each[-1, REPLICAS]) for name, each in common.items()},
    )


def hot_usage(hours: Floats) -> float:
    """What one container's hot replica uses at its usual peak, or has reached in each of the latest
    hours; 0 if the load is even. A single burst counts for neither."""
    if len(hours) < LEAST_HOURS:
        return 0
    busiest, average = hours[:, BUSIEST], hours[:, HIGHEST] / hours[:, REPLICAS]
    hot = np.where(busiest > average * _HOT_FACTOR, busiest, 0)
    return max(_percentile(hot, _PEAK_PERCENTILE), float(hot[-_LASTING_HOURS:].min()))


def at_its_lowest(metric: CpuMetric, hours: Sequence[Floats]) -> CpuMetric:
    """With the lowest bounds and target of these hours, each of which asks for the larger request.

    An edit that lasts for a sale or a night must not leave a smaller request behind.
    """
    lines = np.concatenate(hours)

    def lowest(column: int, present: int) -> int:
        return int(lowest_known([present, *np.unique(lines[:, column]).tolist()]))

    # Prometheus does not tell of the HPA, but minReplicas was no more than the replicas that ran.
    ran = math.ceil(_percentile(lines[:, REPLICAS], _QUIET_PERCENTILE))
    return structs.replace(
        metric,
        min_replicas=min(lowest(MIN_REPLICAS, metric.min_replicas), ran),
        max_replicas=lowest(MAX_REPLICAS, metric.max_replicas),
        utilization=lowest(OWN_TARGET if metric.container else POD_TARGET, metric.percent) / 100,
    )


def _percentile(values: Floats, percent: int) -> float:
    return float(np.sort(values)[len(values) * percent // 100])
