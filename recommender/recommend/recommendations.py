"""From a strategy's estimates to the advice in a status: floors, minimums, rounding and caps."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import astuple

from recommender.history.history import History
from recommender.history.table import Ints
from recommender.strategies.adaptive import strategy as adaptive
from recommender.strategies.classic import LOWER, TARGET, Classic, Estimate, floored
from vpa.model.autoscaler import INTEGER_CPU_ANNOTATION_PREFIX, Autoscaler
from vpa.model.quantity import Quantity
from vpa.model.resources import CPU, MEMORY, RESOURCES, ResourceList, quantity_of
from vpa.model.settings import DEFAULT_SETTINGS, Settings
from vpa.model.status import Recommendation

_BINARY_UNITS = (2**40, 2**30, 2**20, 2**10)
_UNITS = {each: astuple(quantity_of(each, 1)) for each in RESOURCES}


@dataclass(frozen=True, slots=True)
class PostProcessing:
    pod_min_millis: int
    pod_min_bytes: int
    round_millis: int
    round_bytes: int
    humanize_memory: bool
    integer_cpu: bool
    max_allowed: ResourceList


@dataclass(frozen=True, slots=True)
class RecommendationRequest:
    """A VPA, and the history row of each container that it gives advice for."""

    vpa: Autoscaler
    rows: dict[str, int]
    # History is still to come, so what is known may raise the stored advice and do no more.
    held: bool = False
    settings: Settings = DEFAULT_SETTINGS
    # A resize restarts one of its containers, so it is as costly as an eviction.
    restarts: bool = False


def recommend(
    requests: Sequence[RecommendationRequest],
    history: History,
    strategy: Classic,
    post: PostProcessing,
    *,
    now: float,
) -> list[dict[str, Recommendation]]:
    """`strategy` is `classic` as the flags have it, before each request's own settings."""
    # Equal settings are one object, so most of a fleet is one batch.
    batches: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for index, each in enumerate(requests):
        in_place = each.settings.strategy == "adaptive" and each.vpa.mode.resizes
        batches[id(each.settings), in_place and not each.restarts].append(index)
    advised: list[dict[str, Recommendation]] = [{} for _ in requests]
    for (_, in_place), indexes in batches.items():
        batch = [requests[index] for index in indexes]
        rows = np.array([row for each in batch for row in each.rows.values()], np.int64)
        siblings = np.array([len(each.rows) for each in batch for _ in each.rows], np.int64)
        found = estimates(history, rows, strategy, batch[0].settings, in_place=in_place, now=now)
        amounts = zip(*map(_listed, rounded(found, siblings, post)), strict=True)
        for index, request in zip(indexes, batch, strict=True):
            for name in request.rows:
                if (advice := recommendation_for(request, name, next(amounts), post)) is not None:
                    advised[index][name] = advice
    return advised


def estimates(
    history: History,
    rows: Ints,
    classic: Classic,
    settings: Settings,
    *,
    in_place: bool,
    now: float,
) -> tuple[Estimate, Estimate]:
    """Of CPU and of memory. Until `adaptive` has seen enough of a row, `classic` stands in."""
    own = None
    if settings.strategy == "adaptive":
        own = adaptive.estimate(history, rows, in_place=in_place)
        if all(each.known.all() for each in own):
            return own
    cpu, memory = classic.tuned(settings).estimate(history, rows)
    memory = _above_floors(memory, *history.floor_bytes(rows, now=now))
    return (_either(own[0], cpu), _either(own[1], memory)) if own else (cpu, memory)


def _either(first: Estimate, second: Estimate) -> Estimate:
    amounts = np.where(first.known[:, None], first.amounts, second.amounts)
    return Estimate(amounts, first.known | second.known)


def _above_floors(memory: Estimate, floors: Ints, child_floors: Ints) -> Estimate:
    """One kill among many replicas moves no percentile, so it is a floor as well as a sample."""
    amounts = memory.amounts.copy()
    amounts[:, TARGET:] = np.maximum(amounts[:, TARGET:], floors[:, None])
    # No pod status shows a child's kill, so only being out of range gets its pod more memory.
    amounts[:, LOWER] = np.maximum(amounts[:, LOWER], child_floors)
    return Estimate(amounts, memory.known | (floors > 0))


def rounded(
    found: tuple[Estimate, Estimate], siblings: Ints, post: PostProcessing
) -> tuple[Estimate, Estimate]:
    """`siblings` is how many containers share each row's pod, and so the pod's minimum."""
    return (
        _rounded(found[0], post.pod_min_millis, siblings, post.round_millis),
        _rounded(found[1], post.pod_min_bytes, siblings, post.round_bytes),
    )


def _rounded(estimate: Estimate, pod_min: int, siblings: Ints, step: int) -> Estimate:
    amounts = np.maximum(estimate.amounts, floored(pod_min * (1 / siblings))[:, None])
    return Estimate(-(-amounts // step) * step if step > 1 else amounts, estimate.known)


def _listed(estimate: Estimate) -> list[list[int] | None]:
    amounts, known = estimate.amounts.tolist(), estimate.known.tolist()
    return [each if has else None for each, has in zip(amounts, known, strict=True)]


def recommendation_for(
    request: RecommendationRequest,
    container: str,
    amounts: Sequence[list[int] | None],
    post: PostProcessing,
) -> Recommendation | None:
    vpa = request.vpa
    policy, stored = vpa.policy_for(container), vpa.status.advice.get(container)
    lower: dict[str, Quantity] = {}
    target: dict[str, Quantity] = {}
    upper: dict[str, Quantity] = {}
    uncapped: dict[str, Quantity] = {}
    for resource, three in zip(RESOURCES, amounts, strict=True):
        if not policy.controls(resource):
            continue
        if request.held and not (stored and resource in stored.target):
            continue
        if three is not None:
            if post.humanize_memory or post.integer_cpu:
                three = _polished(vpa, container, resource, three, post)
            (nanos, family), (low, middle, high) = _UNITS[resource], three
            values = [
                Quantity(low * nanos, family),
                Quantity(middle * nanos, family),
                Quantity(high * nanos, family),
            ]
        elif stored and resource in stored.target:
            # No data is no reason to change anything, least of all to the bare minimum.
            old = stored.uncapped.get(resource, stored.target[resource])
            values = [stored.lower.get(resource, old), old, stored.upper.get(resource, old)]
        else:
            continue
        uncapped[resource] = values[TARGET]
        if request.held and stored:
            was = [each.get(resource) for each in (stored.lower, stored.target, stored.upper)]
            values = [max(value, least or value) for value, least in zip(values, was, strict=True)]
            if resource in stored.uncapped:
                uncapped[resource] = max(uncapped[resource], stored.uncapped[resource])
        if least := policy.min_allowed.get(resource):
            values = [max(value, least) for value in values]
        if most := policy.max_allowed.get(resource) or post.max_allowed.get(resource):
            values = [min(value, most) for value in values]
        lower[resource], target[resource], upper[resource] = values
    if not target and (not any(amounts) or any(map(policy.controls, RESOURCES))):
        return None
    return Recommendation(target, lower, upper, uncapped)


def _polished(
    vpa: Autoscaler, container: str, resource: str, amounts: list[int], post: PostProcessing
) -> list[int]:
    if resource == MEMORY and post.humanize_memory:
        return [_humanized(amount) for amount in amounts]
    if resource == CPU and post.integer_cpu:
        key = f"{INTEGER_CPU_ANNOTATION_PREFIX}{container}_integerCPU"
        if vpa.annotations.get(key) == "true":
            return [-(-amount // 1000) * 1000 for amount in amounts]
    return amounts


def _humanized(size: int) -> int:
    """Up to two decimals of the largest unit that fits, and up again to whole bytes."""
    unit = next((unit for unit in _BINARY_UNITS if size >= unit), 1)
    hundredths = -(-size * 100 // unit)
    return -(-hundredths * unit // 100)
