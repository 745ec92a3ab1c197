"""The steps that `vpa explain` shows: its own rules, and then its score against `classic`."""

import math

from recommender.history.table import Records
from recommender.strategies.adaptive import cpu_score, memory, memory_score
from recommender.strategies.adaptive.slots import VARIANTS
from recommender.strategies.strategy import Step
from vpa.model.resources import CPU, MEMORY

# By resource, and by whether a pod is resized without a restart.
_DETAILS = {
    (CPU, True): "recent demand, with headroom",
    (CPU, False): "the busy hours of the last week, with headroom",
    (MEMORY, True): "the recent peak or OOM kill, with a margin",
    (MEMORY, False): "the peak of recent days or an OOM kill, with a margin",
}


def steps_of(record: Records, resource: str, in_place: bool, target: int) -> list[Step]:
    """`record` is one container's, of that resource."""
    variant = 0 if in_place else 1
    need, floor, score = (_of_cpu if resource == CPU else _of_memory)(record, variant)
    verdict = "adaptive is in charge"
    if floor > need:
        verdict = "classic " + ("is in charge" if floor >= record["classic"][0] else "sets a floor")
    # A record from before there was a score has no need until its next slot.
    own, detail = math.ceil(need) or target, f"{_DETAILS[resource, in_place]}; not a percentile"
    steps = [
        Step("adaptive", detail, own, counts_kills=True),
        Step("score", f"{verdict}: {score}", max(own, math.ceil(floor))),
    ]
    kept = Step(
        "hysteresis", "the target moves only when that is worth a change of the pods", target
    )
    return steps if steps[-1].amount == target else [*steps, kept]


def _of_cpu(record: Records, variant: int) -> tuple[float, float, str]:
    """Its own need, the floor that its score sets, and the score in words."""
    prefix, demand = VARIANTS[variant], max(record["demand"][0], 1)
    own, theirs = (record[name][0] / demand for name in (f"{prefix}short", "classic_short"))
    score = f"of recent demand adaptive fell short of {own:.1%}, and classic of {theirs:.1%}"
    return record[f"{prefix}need"][0], cpu_score.floors(record, prefix)[1][0], score


def _of_memory(record: Records, variant: int) -> tuple[float, float, str]:
    lost, won = (record[name][0, variant] for name in ("lost", "won"))
    score = f"recent overruns of adaptive alone count {lost:.1f}, and of classic alone {won:.1f}"
    need = max(memory.own_needs(record)[variant, 0], record["floor"][0])
    return need, memory_score.floors(record)[variant, 0], score
