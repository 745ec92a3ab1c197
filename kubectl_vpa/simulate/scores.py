"""What a replay cost and risked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kubectl_vpa.simulate.traces.trace import Trace
from recommender.history.table import Floats
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import DAY, MINUTE

# None where there is nothing to divide by.
Scores = dict[str, float | None]

RISKS = ("cpuShortTime", "cpuShortDemand", "overrunsPerDay", "overrunTime")
# What makes a workload worse off than under the baseline. Less is noise.
_MORE_SHORT_DEMAND = 0.01
_MORE_OVERRUNS, _TIMES_THE_OVERRUNS = 2, 1.5


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """The requests that one variant set over a trace."""

    name: str
    requests: Floats
    # For each workload, the sums from which every score follows.
    sums: dict[str, Floats]
    # As for `sums_of`.
    limits: Floats | None = None


class Loss(NamedTuple):
    """One way in which a workload is worse off than under the baseline."""

    resource: str
    score: str
    value: float
    baseline: float


def sums_of(trace: Trace, requests: Floats, limits: Floats | None = None) -> dict[str, Floats]:
    """A limit is NaN where there is none. By default only memory has one, which is its request."""
    if limits is None:
        limits = requests * np.array([np.nan, 1])[:, None, None]
    judged = np.isfinite(trace.usage) & np.isfinite(requests)
    used, reserved = np.where(judged, trace.usage, 0), np.where(judged, requests, 0)
    short, (throttled, over) = used[0] > reserved[0], used > limits
    changed = np.diff(np.nan_to_num(requests), axis=1) != 0
    changed |= np.diff(np.nan_to_num(limits), axis=1) != 0
    resized = changed.any(axis=0) & (requests[:, :-1] > 0).any(axis=0)
    by_step = {
        "days": trace.scored * (trace.step_seconds / DAY),
        "cpu_steps": judged[0],
        "memory_steps": judged[1],
        "cpu_used": used[0],
        "memory_used": used[1],
        "cpu_reserved": reserved[0],
        "memory_reserved": reserved[1],
        "short_steps": short,
        "unmet": np.maximum(used[0] - reserved[0], 0),
        "throttled_minutes": throttled * (trace.step_seconds / MINUTE),
        "throttled": np.fmax(used[0] - limits[0], 0),
        "overrun_steps": over,
        "overruns": np.diff(over.astype(np.int8), axis=0, prepend=0) > 0,
        "resizes": resized,
    }
    return {name: values.sum(axis=0, dtype=float) for name, values in by_step.items()}


def scores_of(
    outcome: ReplayResult, baseline: ReplayResult, columns: slice = slice(None)
) -> Scores:
    """Over some workloads, or all. Large ones weigh most in a saving, unless it is `Typical`."""
    own, theirs = ({k: v[columns] for k, v in each.sums.items()} for each in (outcome, baseline))

    def per(name: str, whole: str) -> float | None:
        return float(own[name].sum() / own[whole].sum()) if own[whole].any() else None

    scores: Scores = {}
    for resource in ("cpu", "memory"):
        reserved, before = own[f"{resource}_reserved"], theirs[f"{resource}_reserved"]
        both = (reserved > 0) & (before > 0)
        ratios = np.log(reserved[both] / before[both])
        scores |= {
            f"{resource}ReservedOverUsed": per(f"{resource}_reserved", f"{resource}_used"),
            f"{resource}Saved": float(1 - reserved.sum() / before.sum()) if both.any() else None,
            f"{resource}SavedTypical": float(1 - np.exp(ratios.mean())) if both.any() else None,
        }
    rates = own["resizes"][own["days"] > 0] / own["days"][own["days"] > 0]
    # Without samples of memory nothing is known of overruns, not even that there were none.
    has_cpu, has_memory = own["cpu_steps"].any(), own["memory_steps"].any()
    return scores | {
        "cpuShortTime": per("short_steps", "cpu_steps"),
        "cpuShortDemand": per("unmet", "cpu_used"),
        "throttledMinutesPerDay": per("throttled_minutes", "days") if has_cpu else None,
        "throttledDemand": per("throttled", "cpu_used"),
        "overruns": int(own["overruns"].sum()) if has_memory else None,
        "overrunsPerDay": per("overruns", "days") if has_memory else None,
        "overrunTime": per("overrun_steps", "memory_steps"),
        "resizesPerDay": per("resizes", "days"),
        "resizesPerDayP95": float(np.percentile(rates, 95)) if len(rates) else None,
    }


def riskier(scores: Scores, baseline: Scores) -> list[str]:
    """A saving counts only if this is empty."""
    return [risk for risk in RISKS if (scores[risk] or 0) > (baseline[risk] or 0)]


def losses(scores: Scores, baseline: Scores) -> list[Loss]:
    """Of one workload, which is worse off unless this is empty."""
    cpu, memory = (
        Loss(resource, score, scores[score] or 0, baseline[score] or 0)
        for resource, score in ((CPU, "cpuShortDemand"), (MEMORY, "overruns"))
    )
    # Rounded, so that exactly one point more is not more than one.
    starved = round(cpu.value - cpu.baseline, 12) > _MORE_SHORT_DEMAND
    most = max(memory.baseline + _MORE_OVERRUNS, memory.baseline * _TIMES_THE_OVERRUNS)
    return [cpu] * starved + [memory] * (memory.value >= most)
