"""From the latest sample of each replica to one sample of their total."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from recommender.history.replicas import START_UP_SECONDS
from recommender.history.totals import Hour, lowest_known
from vpa.model.horizontal import CpuMetric
from vpa.model.times import HOUR, MINUTE

# Replicas are scraped at different times. An older sample may be from another replica count.
_SCRAPES_APART_SECONDS = 2 * MINUTE
# A sample is a mean, so throttling sets in before it reaches the limit.
NEAR_LIMIT = 0.9


class Replica(NamedTuple):
    """One container of one pod."""

    ready: bool
    started_at: float
    sampled_at: float
    # Negative if there has been no sample.
    millis: float
    limit: float = math.inf

    @property
    def warm(self) -> bool:
        return self.sampled_at >= self.started_at + START_UP_SECONDS


def total_of(replicas: Sequence[Replica], interval_seconds: float) -> tuple[float, Hour] | None:
    """With its time. A Ready replica that is starting, or has no sample, counts as the others do.

    One that is not Ready gets no traffic, so the others' usage already holds its share.
    """
    fresh = _fresh(replicas)
    warm = [each.millis for each in fresh if each.warm]
    if not warm:
        return None
    at, mean = max(each.sampled_at for each in fresh), fmean(warm)
    count = sum(each.ready for each in replicas)
    start_up = max([0, *(each.millis - mean for each in fresh if not each.warm)])
    total = mean * count
    throttled = any(each.warm and each.millis >= each.limit * NEAR_LIMIT for each in fresh)
    amounts = total, count, total, max(warm), start_up, throttled
    return at, Hour(at // HOUR, interval_seconds / MINUTE, *amounts)


def under(metrics: Sequence[CpuMetric], container: str, sample: Hour) -> Hour:
    """The sample, with what the HPAs that measure the container say now."""
    metrics = [each for each in metrics if each.measures(container)]
    return sample._replace(
        min_replicas=lowest_known(each.min_replicas for each in metrics),
        max_replicas=lowest_known(each.max_replicas for each in metrics),
        pod_target=lowest_known(each.percent for each in metrics if not each.container),
        own_target=lowest_known(each.percent for each in metrics if each.container),
    )


def present_usage(
    replicas: Sequence[Replica], interval_seconds: float, *, now: float
) -> float | None:
    """Of the average replica as an HPA sees it, start-ups included; None if that is not known."""
    recent = [each.millis for each in _recent(replicas, interval_seconds, now)]
    return fmean(recent) if recent else None


def present_busiest(replicas: Sequence[Replica], interval_seconds: float, *, now: float) -> float:
    """Of those whose start-up is over, since many a program starts at its limit."""
    recent = _recent(replicas, interval_seconds, now)
    return max((each.millis for each in recent if each.warm), default=0)


def _recent(replicas: Sequence[Replica], interval_seconds: float, now: float) -> list[Replica]:
    since = now - interval_seconds - 2 * _SCRAPES_APART_SECONDS
    return [each for each in _fresh(replicas) if each.sampled_at >= since]


def _fresh(replicas: Sequence[Replica]) -> list[Replica]:
    sampled = [each for each in replicas if each.ready and each.millis >= 0]
    since = max((each.sampled_at for each in sampled), default=0) - _SCRAPES_APART_SECONDS
    return [each for each in sampled if each.sampled_at >= since]
