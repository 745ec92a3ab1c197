"""The recommender's part of a VPA's status, and when it is worth a write."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from recommender.history.coverage import BackfillStatus
from vpa.model import status as types
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.quantity import Quantity
from vpa.model.resources import MEMORY, ResourceList
from vpa.model.status import (
    Condition,
    Recommendation,
    Status,
    condition,
    history_note,
    merge_conditions,
)
from vpa.model.times import format_instant

_OWNED = (
    types.PROVIDED,
    types.NO_PODS_MATCHED,
    types.CONFIG_UNSUPPORTED,
    types.CONFIG_DEPRECATED,
    types.USAGE_AVAILABLE,
    types.LOW_CONFIDENCE,
    types.FETCHING_HISTORY,
)
_NO_PODS = "No pods match this VPA object"
# Bounds that are left too close would have the updater disturb the next pod that starts.
_MOST_WIDENING = 1.25
# Many VPAs share a second, both of a pass and of their first sample.
_instant = lru_cache(maxsize=1024)(format_instant)


class RecommendationResult(Struct, frozen=True, gc=False):
    """What one pass knows about one VPA."""

    vpa: Autoscaler
    advice: Mapping[str, Recommendation]
    has_pods: bool
    target_problem: str = ""
    usage_problem: str = ""
    first_sample_at: float | None = None
    confident: bool = False
    # None unless history comes from Prometheus.
    backfill: BackfillStatus | None = None
    # By container, the resources for whose first usage some advice is being withheld.
    awaited: Mapping[str, list[str]] = {}

    @property
    def awaits_history(self) -> bool:
        return self.backfill is not None and not self.backfill.loaded


def new_status(result: RecommendationResult, stored: Status, *, now: float) -> Status:
    instant = _instant(now // 1)
    conditions = merge_conditions(stored, _conditions(result), owned=_OWNED, instant=instant)
    return Status(result.advice, conditions, result.vpa.generation)


def _conditions(result: RecommendationResult) -> Iterator[Condition]:
    if result.advice:
        yield condition(types.PROVIDED, True, message=_waiting_for(result.awaited))
    elif result.awaited:
        yield condition(types.PROVIDED, False, "PartialUsage", _waiting_for(result.awaited))
    elif result.awaits_history:
        message = "There is no advice until history has loaded"
        yield condition(types.PROVIDED, False, types.FETCHING_HISTORY, message)
    elif result.has_pods:
        message = "No container that this VPA controls has reported usage yet"
        yield condition(types.PROVIDED, False, "NoUsage", message)
    else:
        yield condition(types.PROVIDED, False, types.NO_PODS_MATCHED, _NO_PODS)
    if not result.has_pods:
        yield condition(types.NO_PODS_MATCHED, True, types.NO_PODS_MATCHED, _NO_PODS)
    if result.target_problem:
        reason = "InvalidSpec" if result.vpa.problem else "TargetUnreadable"
        yield condition(types.CONFIG_UNSUPPORTED, True, reason, result.target_problem)
    if result.usage_problem:
        yield condition(types.USAGE_AVAILABLE, False, "SourceFailing", result.usage_problem)
    elif result.backfill and result.backfill.problem:
        yield condition(types.USAGE_AVAILABLE, False, "HistoryFailing", result.backfill.problem)
    else:
        yield condition(types.USAGE_AVAILABLE, True)
    if result.backfill:
        yield _fetching(result.backfill)
    if result.first_sample_at is not None:
        note = history_note(_instant(result.first_sample_at))
        if result.confident:
            yield condition(types.LOW_CONFIDENCE, False, "EnoughHistory", note)
        else:
            message = f"{note}; the bounds narrow as it grows"
            yield condition(types.LOW_CONFIDENCE, True, "ShortHistory", message)


def _waiting_for(awaited: Mapping[str, list[str]]) -> str:
    named = ", ".join(f"{name} ({', '.join(awaited[name])})" for name in sorted(awaited))
    return named and f"Waiting for the first usage of {named}"


def _fetching(backfill: BackfillStatus) -> Condition:
    if backfill.loaded:
        message = backfill.gaps and f"Prometheus has usage, but {backfill.gaps}"
        return condition(types.FETCHING_HISTORY, False, "Loaded", message)
    if backfill.problem:
        return condition(types.FETCHING_HISTORY, True, "HistoryFailing", backfill.problem)
    message = "Reading history from Prometheus; until it is in, no advice shrinks"
    return condition(types.FETCHING_HISTORY, True, "Loading", message)


def matters(old: Status, new: Status, pods: Iterable[Pod] | None) -> bool:
    """Whether more has changed than bounds that drift, as they do with every sample.

    `pods` is None if the bounds are for no pod, not even for the next one that starts.
    """
    if (old.conditions, old.observed_generation) != (new.conditions, new.observed_generation):
        return True
    if old.advice.keys() != new.advice.keys():
        return True
    for name, now in new.advice.items():
        was = old.advice[name]
        if (was.target, was.uncapped) != (now.target, now.uncapped):
            return True
        if pods is not None and (_exceeds(was.lower, now.lower) or _exceeds(now.upper, was.upper)):
            return True
    # The updater's decision rests on which side of a bound a pod's request lies.
    for spec in {id(pod.actual): pod.actual for pod in pods or ()}.values():  # Replicas share it.
        for container in spec.containers:
            if container.name in new.advice:
                was, now = old.advice[container.name], new.advice[container.name]
                for name, has in container.resources.requests.items():
                    if _is_outside(was, name, has) != _is_outside(now, name, has):
                        return True
    return False


def _is_outside(advice: Recommendation, name: str, has: Quantity) -> bool:
    return not advice.lower.get(name, has).nanos <= has.nanos <= advice.upper.get(name, has).nanos


def _exceeds(high: ResourceList, low: ResourceList) -> bool:
    for name, each in high.items():
        if name not in low or each.nanos > _MOST_WIDENING * low[name].nanos:
            return True
    return len(high) != len(low)


def memory_rose(old: Recommendation | None, new: Recommendation) -> bool:
    before = old and old.uncapped.get(MEMORY)
    return bool(before and MEMORY in new.uncapped and new.uncapped[MEMORY] > before)
