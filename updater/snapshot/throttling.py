"""The share of a pod's CPU periods that were throttled, after a change and before it."""

import math

from updater.snapshot.queries import Doubt, Queries
from updater.snapshot.readings import Question, Reading
from vpa.prometheus.promql import LOOKBACK_SECONDS, Matcher, Selection, among, equal, in_lists

_THROTTLED = "container_cpu_cfs_throttled_periods_total"
_PERIODS = "container_cpu_cfs_periods_total"


async def read_throttling(
    question: Question, queries: Queries, matchers: tuple[Matcher, ...], *, now: float
) -> Reading:
    if not question.containers:
        return Reading()
    scope = (
        equal("namespace", question.namespace),
        among("container", question.containers),
        *matchers,
    )

    async def shares(pods: list[str], seconds: int, at: float) -> dict[str, float]:
        if not pods or seconds < 1:
            return {}
        found = await queries.ask(_query((*scope, among("pod", pods)), seconds), at)
        usable = (each for each in found if math.isfinite(each.value))
        return {each.labels.get("container", ""): min(1, each.value) for each in usable}

    # Rounded down, so that it never begins early; and short, so that a good hour hides nothing.
    window = min(LOOKBACK_SECONDS, math.floor(now - question.since))
    earlier = next(in_lists(question.earlier_pods), [])
    try:
        after = await shares([question.pod], window, now)
        before = await shares(earlier, LOOKBACK_SECONDS, question.changed_at) if after else {}
    except Doubt as doubt:
        # Also if only the earlier share is missing: against 0, old throttling would look new.
        return Reading(doubt=str(doubt))
    missing = sorted(set(question.containers) - after.keys())
    # One that has always been throttled must not hide another that now is.
    worst = max(
        after, key=lambda name: (after[name] > 2 * before.get(name, 0), after[name]), default=""
    )
    return Reading(
        throttled=after.get(worst, 0),
        throttled_before=before.get(worst, 0),
        doubt=_unscraped(question.pod, missing[0]) if missing else "",
    )


def _query(matchers: tuple[Matcher, ...], seconds: int) -> str:
    # If two jobs scrape one node, both sums double.
    throttled, periods = (
        f"sum by (container) (increase({Selection(metric, matchers).over(seconds)}))"
        for metric in (_THROTTLED, _PERIODS)
    )
    # An idle container has no periods at all, and was not throttled.
    return f"{throttled} / clamp_min({periods}, 1)"


def _unscraped(pod: str, container: str) -> str:
    return (
        f"it lacks two recent scrapes of {_PERIODS} and {_THROTTLED} "
        f"for container {container} of pod {pod} since the change"
    )
