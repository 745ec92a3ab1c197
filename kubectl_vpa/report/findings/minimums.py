"""Telling advice that is only a recommender's pod minimum from advice that usage has earned."""

import math

from kubectl_vpa.report.targets import TargetWorkload
from vpa.model.footprint import amount_in
from vpa.model.resources import CPU
from vpa.model.status import Recommendation

_FLAGS = {
    "cpu": "--pod-recommendation-min-cpu-millicores",
    "memory": "--pod-recommendation-min-memory-mb",
}
# `--humanize-memory` and the division among containers both round.
_BLUR = 0.01


def uncapped(advice: Recommendation, resource: str) -> int:
    """0 if there is no advice."""
    return amount_in(advice.uncapped, resource) or amount_in(advice.target, resource)


def is_minimum(target: TargetWorkload, advice: Recommendation, resource: str) -> bool:
    """A pod's minimum is shared among its containers, by Snug and by upstream alike."""
    post, amount = target.tuning.post_processing(), uncapped(advice, resource)
    least, step = (
        (post.pod_min_millis, post.round_millis)
        if resource == CPU
        else (post.pod_min_bytes, post.round_bytes)
    )
    step = max(step, 1)
    shares = (least // n for n in (len(target.vpa.status.advice), len(target.containers)) if n)
    return any(math.isclose(amount, -(-each // step) * step, rel_tol=_BLUR) for each in shares)


def needed(target: TargetWorkload, container: str, resource: str) -> float | None:
    """What usage and kills ask for, with the margin. None if no usage is known."""
    if (usage := target.usage.get((container, resource))) is None:
        return None
    margin = target.margin(resource)
    kills = () if resource == CPU else target.kills.get(container, ())
    return max([usage.high_or_live * (1 + margin), *(each.need_bytes for each in kills)])


def how_to_avoid(effect: str, resource: str) -> str:
    return (
        f"{effect} the recommender's pod minimum; the setting "
        f"pod-minimums: if-needed avoids that, as does a lower {_FLAGS[resource]}"
    )
