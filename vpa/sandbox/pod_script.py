"""The annotations by which a pod, or its template, tells the simulated node how to behave."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

# Seconds from a start or restart until Ready, or "never".
READY_AFTER = "sandbox.snug.vpa/ready-after"
# Seconds after which the containers exit with code 0, as a Job's do.
RUN_FOR = "sandbox.snug.vpa/run-for"
# Seconds by which the start is dated back, for rules that go by a pod's age.
STARTED_AGO = "sandbox.snug.vpa/started-ago"
# A value of `Resize`.
RESIZE = "sandbox.snug.vpa/resize"


class Resize(StrEnum):
    """How the node answers a resize that it is large enough for."""

    DONE = "Done"
    DEFERRED = "Deferred"
    INFEASIBLE = "Infeasible"
    IN_PROGRESS = "InProgress"
    ERROR = "Error"


@dataclass(frozen=True, slots=True)
class PodScript:
    ready_after_seconds: float
    run_for_seconds: float
    started_ago_seconds: float
    resize: Resize


def read_script(annotations: Mapping[str, str]) -> PodScript:
    """Raise ValueError for a value that means nothing."""
    ready_after = annotations.get(READY_AFTER, "0")
    return PodScript(
        ready_after_seconds=math.inf if ready_after == "never" else float(ready_after),
        run_for_seconds=float(annotations.get(RUN_FOR, math.inf)),
        started_ago_seconds=float(annotations.get(STARTED_AGO, 0)),
        resize=Resize(annotations.get(RESIZE, Resize.DONE)),
    )
