"""From a strategy's estimates to the advice in a status: minimums, rounding and caps."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from recommender.history.history import History
from recommender.history.table import Ints
from recommender.recommend.minimums import NO_REQUESTS, Requests
from recommender.strategies.strategy import (
    TARGET,
    Batch,
    Estimate,
    Strategy,
    StrategySettings,
    floored,
)
from vpa.model.autoscaler import INTEGER_CPU_ANNOTATION_PREFIX, Autoscaler
from vpa.model.pod import Pod
from vpa.model.quantity import Quantity
from vpa.model.resources import CPU, MEMORY, RESOURCES, ResourceList, quantity_of
from vpa.model.settings import DEFAULT_SETTINGS, Settings
from vpa.model.status import Recommendation

_BINARY_UNITS = (2**40, 2**30, 2**20, 2**10)
_UNITS = {each: astuple(quantity_of(each, 1)) for each in RESOURCES}
# A container's three amounts of each resource, where there is an estimate.
_Amounts = Sequence[list[int] | None]
_deciding = attrgetter(*StrategySettings._fields)


@dataclass(frozen=True, slots=True)
class PostProcessing:
    """The minimums, rounding and ceilings that the flags put on every estimate."""

    pod_min_millis: int
    pod_min_bytes: int
    round_millis: int
    round_bytes: int
    humanize_memory: bool
    integer_cpu: bool
    max_allowed: ResourceList


class RecommendationRequest(Struct, frozen=True, gc=False):
    """A VPA, and the history row of each container that it gives advice for."""

    vpa: Autoscaler
    rows: dict[str, int]
    # History is still to come, so what is known may raise the stored advice and do no more.
    held: bool = False
    # None while they cannot be told. There is no estimate then, and the stored advice stands.
    settings: Settings | None = DEFAULT_SETTINGS
    # As for `Batch`.
    in_place: bool = False
    # By container, the requests above which the pod minimums do not lift its advice.
    enough: Mapping[str, Requests] = {}


def resizes_in_place(vpa: Autoscaler, pods: Iterable[Pod], containers: Container[str]) -> bool:
    """A resize that restarts one of the containers is as costly as an eviction."""
    return vpa.mode.resizes and not any(
        container.name in containers and vpa.policy_for(container.name).controls(resource)
        for pod in pods
        for container in pod.spec.containers
        for resource in container.restarts_for
    )


def recommend(
    requests: Sequence[RecommendationRequest],
    history: History,
    strategies: Mapping[str, Strategy],
    post: PostProcessing,
    *,
    now: float,
) -> list[dict[str, Recommendation]]:
    batches: dict[tuple[tuple[Any, ...], bool], list[int]] = defaultdict(list)
    for index, each in enumerate(requests):
        if each.settings is not None:
            batches[_deciding(each.settings), each.in_place].append(index)
    amounts: list[dict[str, _Amounts]] = [{} for _ in requests]
    for (deciding, in_place), indexes in batches.items():
        alike, settings = [requests[index] for index in indexes], StrategySettings(*deciding)
        rows = np.array([row for each in alike for row in each.rows.values()], np.int64)
        siblings = np.array([len(each.rows) for each in alike for _ in each.rows], np.int64)
        found = strategies[settings.strategy].estimate(
            Batch(history, rows, settings, in_place, now)
        )
        pairs = zip(*map(_listed, rounded(found, siblings, post, _enough(alike))), strict=True)
        for index, request in zip(indexes, alike, strict=True):
            amounts[index] = dict(zip(request.rows, pairs, strict=False))
    return [
        {
            name: advice
            for name in request.rows
            if (advice := recommendation_for(request, name, own.get(name, (None, None)), post))
        }
        for request, own in zip(requests, amounts, strict=True)
    ]


def _enough(requests: Sequence[RecommendationRequest]) -> Ints:
    pairs = [
        each.enough.get(name, NO_REQUESTS)
        if each.settings and each.settings.pod_minimums == "if-needed"
        else NO_REQUESTS
        for each in requests
        for name in each.rows
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def rounded(
    found: tuple[Estimate, Estimate],
    siblings: Ints,
    post: PostProcessing,
    enough: Ints | None = None,
) -> tuple[Estimate, Estimate]:
    """`siblings` is how many containers share each row's pod, and so the pod's minimum."""
    millis, sizes = (None, None) if enough is None else (enough[:, 0], enough[:, 1])
    return (
        _rounded(found[0], post.pod_min_millis, siblings, post.round_millis, millis),
        _rounded(found[1], post.pod_min_bytes, siblings, post.round_bytes, sizes),
    )


def _rounded(
    estimate: Estimate, pod_min: int, siblings: Ints, step: int, enough: Ints | None
) -> Estimate:
    amounts, least = estimate.amounts, floored(pod_min * (1 / siblings))
    if step > 1:
        amounts, least = -(-amounts // step) * step, -(-least // step) * step
    if enough is not None:  # After rounding, which would take the minimum past the request again.
        least = np.where(enough > 0, np.minimum(least, enough), least)
    return Estimate(np.maximum(amounts, least[:, None]), estimate.known)


def _listed(estimate: Estimate) -> list[list[int] | None]:
    amounts, known = estimate.amounts.tolist(), estimate.known.tolist()
    return [each if has else None for each, has in zip(amounts, known, strict=True)]


def recommendation_for(
    request: RecommendationRequest,
    container: str,
    amounts: _Amounts,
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
