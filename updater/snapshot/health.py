"""The user's health query, asked of a pod after a change."""

import math
import re

from updater.snapshot.queries import Doubt, Queries, Sample
from updater.snapshot.readings import Question, Reading
from vpa.model.times import format_instant
from vpa.prometheus.look_back import look_back_seconds, without_comments
from vpa.prometheus.promql import quoted

_PLACEHOLDER = re.compile(r"\$(namespace|pod|window)\b")
_HINT = "it must give 0 for a pod that is well, as `... > bool 0.05` does"


async def read_health(question: Question, queries: Queries, *, now: float) -> Reading:
    if not question.health_query:
        return Reading()
    # Rounded down, so that it never begins early.
    window = math.floor(now - question.since)

    async def ask(pod: str) -> list[Sample]:
        try:
            return await queries.ask(_filled(question, pod, window), now)
        except Doubt as doubt:
            # An error may quote the query, whose window grows from pass to pass.
            raise Doubt(re.sub(rf"\b{window}s\b(?=[^)]|$)", "$window", str(doubt))) from None

    unhealthy = False
    try:
        _wait_for_look_back(question, window)
        found = await ask(question.pod)
        unhealthy = _is_true(found)
        if not unhealthy:
            if not found or any(math.isnan(each.value) for each in found):
                # One wording for both: a quiet pod goes from one to the other.
                raise Doubt(
                    f"the health query gives no series or NaN for pod {question.pod}; {_HINT}"
                )
            return Reading()
        # Without `$pod` it would say the same of every pod, and so excuse any size.
        by_pod = "pod" in _PLACEHOLDER.findall(without_comments(question.health_query))
        others = question.other_pods if by_pod else ()
        for other in others:
            if not _is_true(await ask(other)):
                return Reading(unhealthy=True)
        return Reading(unhealthy=True, others_unhealthy=bool(others))
    except Doubt as doubt:
        return Reading(unhealthy=unhealthy, doubt=str(doubt))


def _is_true(found: list[Sample]) -> bool:
    return any(each.value != 0 and not math.isnan(each.value) for each in found)


def _filled(question: Question, pod: str, window: int) -> str:
    values = {"namespace": question.namespace, "pod": pod, "window": f"{window}s"}
    return _PLACEHOLDER.sub(lambda found: quoted(values[found[1]])[1:-1], question.health_query)


def _wait_for_look_back(question: Question, window: int) -> None:
    """Raise Doubt while the query would read what happened before the change."""
    try:
        own = max(1, math.ceil(look_back_seconds(_filled(question, question.pod, 0))))
        # If a window that long does not cover it, then no window ever will.
        outruns = look_back_seconds(_filled(question, question.pod, own)) > own
    except ValueError:
        raise Doubt(
            "the health query's look-back cannot be told; "
            "write ranges and offsets as `5m` or `$window`, and use no `@`"
        ) from None
    if outruns:
        raise Doubt(
            "the health query always looks back to before the change; "
            "`$window` takes no offset, and no subquery around it or range within it"
        )
    if window < own:
        until = format_instant(math.ceil(question.since + own))
        raise Doubt(f"the health query looks back to before the change until {until}")
