"""What the updater remembers of how smaller sizes have worked out."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from updater.progress.probation.sizes import Key, Sizes, is_unproven
from vpa.model.pod import Pod


class Sign(StrEnum):
    """A sign of harm. These are the values of a metric's label."""

    OOM_KILL = "OOMKill"
    CANNOT_START = "CannotStart"
    RESTART = "Restart"
    NOT_READY = "NotReady"
    SLOW_START = "SlowStart"
    THROTTLED = "Throttled"
    HEALTH_QUERY = "HealthQuery"


class Harm(NamedTuple):
    sign: Sign
    # Reads on from the pod's name.
    text: str
    # The only part of the size that can be at fault, if the sign tells.
    suspects: frozenset[Key] | None = None


class Watch(Struct, frozen=True):
    """A pod whose size was changed, until it has been well for long enough."""

    pod_name: str
    # What it returns to, and what it was given.
    before: Sizes
    size: Sizes
    since: float
    # For how long it may run without being Ready.
    start_seconds: float
    # Its containers' restarts so far, with those that we have asked for.
    restarts: int = 0
    # The pod's own word on it; None until it has been Ready at this size.
    ready_since: float | None = None
    well_since: float | None = None
    passed: bool = False
    # It was failing when it was changed; it is on its way back from a failure.
    failed_before: bool = False
    recovering: bool = False
    # Some pods that ran at the old size.
    earlier_pods: tuple[str, ...] = ()
    # When it first failed together with pods at the old size.
    excused_at: float | None = None
    # Why it is taking longer, for the VPA's status. It is worked out in each pass.
    delay: str = ""


class Rollback(Struct, frozen=True):
    """A rollback whose pod has yet to show whether the size was to blame."""

    uid: str
    sign: Sign
    # The part of the size that is suspected.
    failed: Sizes
    # The limits to restore to the template's, if it was the size.
    restores: frozenset[Key]
    start_seconds: float
    at_start: bool
    # The UIDs of some pods that ran at a larger size.
    others: frozenset[str]
    # The pod, or its replacement, once it has the larger size.
    check_uid: str = ""
    check: Watch | None = None
    # A resize did not bring it back.
    uncured: bool = False


class HeldSize(Struct, frozen=True):
    """The least that pods get after a rollback, until the next try."""

    size: Sizes
    # What happened, for people.
    message: str
    since: float
    # None while the rollback's outcome is open.
    until: float | None = None
    # No harm has been shown at the size of the pods that are well or watched, so they keep it.
    spares_well: bool = False


class FailedSize(Struct, frozen=True):
    """One resource of one container. An amount is 0 if it was not at fault."""

    request: int
    limit: int
    at: float
    # No other resource was suspected with it.
    alone: bool
    # A pod could not start at it, which no resize of a running one would show again.
    at_start: bool = False


class Probation(Struct, frozen=True):
    # The smallest size at which a pod is known to be well.
    proven: Sizes = {}
    # By pod UID.
    watches: Mapping[str, Watch] = {}
    rollback: Rollback | None = None
    held: HeldSize | None = None
    failed: Mapping[Key, FailedSize] = {}
    # Until when each of these limits is the template's.
    restored: Mapping[Key, float] = {}
    # Rollbacks of this template that were blamed on the size, and that were not.
    blamed: int = 0
    cleared: int = 0
    # Probations in a row in which the pods at the old size have failed too.
    outages: int = 0
    # Not recorded: the pods at the latest review, whether one that we have sized is not Ready,
    # whether they are too unwell to try anything smaller, and what that review came to.
    seen: Mapping[str, Pod] | None = None
    starting: bool = False
    unwell: bool = False
    passes: int = 0
    harms: tuple[Sign, ...] = ()

    @property
    def canaries(self) -> dict[str, Watch]:
        """The pods on probation, which all others wait for."""
        return {uid: each for uid, each in self.watches.items() if self.is_canary(each)}

    def is_canary(self, watch: Watch) -> bool:
        on_trial = not (watch.passed or watch.failed_before)
        return on_trial and is_unproven(watch.size, watch.before, self.proven)

    @property
    def stalled(self) -> bool:
        """There is no telling when the pods may have a smaller size."""
        return self.unwell or any(
            each.delay and self.is_canary(each) for each in self.watches.values()
        )

    @property
    def busy(self) -> bool:
        waits = any(not each.passed for each in self.watches.values())
        return waits or self.starting or self.unwell or self.held is not None
