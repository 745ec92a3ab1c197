"""The annotations by which a pod, or its template, says how its containers behave.

A simulated node acts them out. On the real node of the tests, a program in the container obeys
those from `READY_AFTER` to `CHILD_HOLDS`, and wants sizes in Mi and CPU in millicores.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from vpa.model.quantity import parse_quantity

# Seconds from a start or restart until Ready, or "never".
READY_AFTER = "sandbox.snug.vpa/ready-after"
# The memory that each container needs, and the seconds after its start at which it takes that.
HOLDS = "sandbox.snug.vpa/holds"
HOLDS_AFTER = "sandbox.snug.vpa/holds-after"
# The idle page cache that each has beside that.
CACHES = "sandbox.snug.vpa/caches"
# A number. Each change of it makes the running containers exit with an error.
CRASHES = "sandbox.snug.vpa/crashes"
# The CPU seconds that each needs to start. Its startup probe ends one that takes too long.
START_WORK = "sandbox.snug.vpa/start-work"
# These two show only in cAdvisor's series, which a simulated node does not have: the CPU that each
# uses, and the memory that a child process needs, which is started again whenever it is killed.
BURNS = "sandbox.snug.vpa/burns"
CHILD_HOLDS = "sandbox.snug.vpa/child-holds"
# Under a lower memory limit than this, each fails its probes after so many seconds.
SICK_BELOW = "sandbox.snug.vpa/sick-below"
SICK_AFTER = "sandbox.snug.vpa/sick-after"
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
    """How a simulated pod behaves, by its annotations."""

    ready_after_seconds: float
    run_for_seconds: float
    started_ago_seconds: float
    resize: Resize
    holds_bytes: int
    holds_after_seconds: float
    caches_bytes: int
    crashes: str
    start_work_seconds: float
    sick_below_bytes: int
    sick_after_seconds: float


def read_script(annotations: Mapping[str, str]) -> PodScript:
    """Raise ValueError for a value that means nothing."""
    ready_after = annotations.get(READY_AFTER, "0")
    return PodScript(
        ready_after_seconds=math.inf if ready_after == "never" else float(ready_after),
        run_for_seconds=float(annotations.get(RUN_FOR, math.inf)),
        started_ago_seconds=float(annotations.get(STARTED_AGO, 0)),
        resize=Resize(annotations.get(RESIZE, Resize.DONE)),
        holds_bytes=parse_quantity(annotations.get(HOLDS, "0")).whole,
        holds_after_seconds=float(annotations.get(HOLDS_AFTER, 0)),
        caches_bytes=parse_quantity(annotations.get(CACHES, "0")).whole,
        crashes=annotations.get(CRASHES, "0"),
        start_work_seconds=float(annotations.get(START_WORK, 0)),
        sick_below_bytes=parse_quantity(annotations.get(SICK_BELOW, "0")).whole,
        sick_after_seconds=float(annotations.get(SICK_AFTER, 0)),
    )
