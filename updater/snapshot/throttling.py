"""The share of a pod's CPU periods that were throttled, after a change and before it."""

import math

from updater.snapshot.queries import Doubt, Queries
from updater.snapshot.readings import Question, Reading
from vpa.prometheus.promql import (
    CPU_PERIODS,
    LABEL_FORMS,
    LOOKBACK_SECONDS,
    THROTTLED_PERIODS,
    Matcher,
    Selection,
    among,
    equal,
    in_lists,
)


async def read_throttling(
    question: Question, queries: Queries, matchers: tuple[Matcher, ...], *, now: float
) -> Reading:
    if not question.containers:
        return Reading()

    async def shares(
        form: tuple[str, str, str], pods: list[str], seconds: int, at: float
    ) -> dict[str, float]:
        if not pods or seconds < 1:
            return {}
        namespace, pod, container = form
        scope = equal(namespace, question.namespace), among(container, question.containers)
        found = await queries.ask(
            _query((*scope, *matchers, among(pod, pods)), container, seconds), at
        )
        usable = (each for each in found if math.isfinite(each.value))
        return {each.labels.get(container, ""): min(1, each.value) for each in usable}

    # Rounded down, so that it never begins early; and short, so that a good hour hides nothing.
    window = min(LOOKBACK_SECONDS, math.floor(now - question.since))
    earlier = next(in_lists(question.earlier_pods), [])
    try:
        for form in LABEL_FORMS:
            if after := await shares(form, [question.pod], window, now):
                break
        before = await shares(form, earlier, LOOKBACK_SECONDS, question.changed_at) if after else {}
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


def _query(matchers: tuple[Matcher, ...], container: str, seconds: int) -> str:
    # If two jobs scrape one node, both sums double.
    throttled, periods = (
        f"sum by ({container}) ({_rise(Selection(metric, matchers).over(seconds))})"
        for metric in (THROTTLED_PERIODS, CPU_PERIODS)
    )
    # An idle container has no periods at all, and was not throttled.
    return f"{throttled} / clamp_min({periods}, 1)"


def _rise(window: str) -> str:
    """Since the last reset. VictoriaMetrics' `increase()` reads a scrape from before the window."""
    return f"last_over_time({window}) - min_over_time({window}) and count_over_time({window}) > 1"


def _unscraped(pod: str, container: str) -> str:
    return (
        f"it lacks two recent scrapes of {CPU_PERIODS} and {THROTTLED_PERIODS} "
        f"for container {container} of pod {pod} since the change"
    )
