"""What a replay cost and risked."""

from dataclasses import dataclass

import numpy as np

from kubectl_vpa.simulate.trace import Trace
from recommender.history.table import Floats
from vpa.model.times import DAY

# None where there is nothing to divide by.
Scores = dict[str, float | None]

RISKS = ("cpuShortTime", "cpuShortDemand", "overrunsPerDay", "overrunTime")


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """The requests that one variant set over a trace."""

    name: str
    requests: Floats
    # For each workload, the sums from which every score follows.
    sums: dict[str, Floats]


def sums_of(trace: Trace, requests: Floats) -> dict[str, Floats]:
    judged = np.isfinite(trace.usage) & np.isfinite(requests)
    used, reserved = np.where(judged, trace.usage, 0), np.where(judged, requests, 0)
    short, over = used > reserved
    held = np.nan_to_num(requests)
    resized = (held[:, 1:] != held[:, :-1]).any(axis=0) & held[:, :-1].any(axis=0)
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
    has_memory = own["memory_steps"].any()
    return scores | {
        "cpuShortTime": per("short_steps", "cpu_steps"),
        "cpuShortDemand": per("unmet", "cpu_used"),
        "overruns": int(own["overruns"].sum()) if has_memory else None,
        "overrunsPerDay": per("overruns", "days") if has_memory else None,
        "overrunTime": per("overrun_steps", "memory_steps"),
        "resizesPerDay": per("resizes", "days"),
        "resizesPerDayP95": float(np.percentile(rates, 95)) if len(rates) else None,
    }


def riskier(scores: Scores, baseline: Scores) -> list[str]:
    """A saving counts only if this is empty."""
    return [risk for risk in RISKS if (scores[risk] or 0) > (baseline[risk] or 0)]
