"""Why advice is, or is not yet, applied. Users match on these words; docs/reasons.md has each."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    UP_TO_DATE = "UpToDate"
    IN_PROGRESS = "InProgress"

    # The VPA itself.
    NO_RECOMMENDATION = "NoRecommendation"
    NO_PODS = "NoPods"
    UPDATE_MODE = "UpdateMode"
    PAUSED = "Paused"
    STOPPED = "Stopped"
    REVERTED = "Reverted"
    DRY_RUN = "DryRun"
    OPTED_OUT = "OptedOut"
    INVALID_SETTINGS = "InvalidSettings"
    SUPERSEDED = "Superseded"
    STALE_ADVICE = "StaleAdvice"

    # The size.
    LIMIT_RANGE = "LimitRange"
    POD_RESOURCES = "PodResources"
    CONTAINER_LIMIT = "ContainerLimit"
    QUOTA = "Quota"
    NODE_SIZE = "NodeSize"
    HPA = "HPA"
    DIRECTION = "Direction"
    SHORT_HISTORY = "ShortHistory"
    RECENT_OOM = "RecentOOM"
    OOM_KILLED = "OOMKilled"
    KUEUE = "Kueue"

    # How the application fares.
    PROBATION = "Probation"
    ROLLED_BACK = "RolledBack"
    MAX_DECREASE = "MaxDecrease"
    PEAK = "Peak"
    HEAP = "Heap"
    LIMIT_FLOOR = "LimitFloor"
    READ_AT_START = "ReadAtStart"
    RUNAWAY = "Runaway"

    # Taking a pod down.
    WEBHOOK_UNREACHABLE = "WebhookUnreachable"
    TOO_FEW_REPLICAS = "TooFewReplicas"
    EVICTION_TOLERANCE = "EvictionTolerance"
    EVICTION_REQUIREMENTS = "EvictionRequirements"
    DISRUPTION_BUDGET = "DisruptionBudget"
    NOT_READY = "NotReady"
    DO_NOT_EVICT = "DoNotEvict"
    JOB_RUNNING = "JobRunning"
    NO_ROOM = "NoRoom"
    NODE_DRAINING = "NodeDraining"
    SCHEDULED_BUDGET = "ScheduledBudget"
    CLUSTER_BUDGET = "ClusterBudget"
    RATE_LIMIT = "RateLimit"
    REQUEST_FAILED = "RequestFailed"

    # What came back.
    NO_EFFECT = "NoEffect"
    REFUSED = "Refused"
    UNSCHEDULABLE = "Unschedulable"
    EVICTION_LOOP = "EvictionLoop"

    # In place.
    RESIZE_PENDING = "ResizePending"
    RESIZE_INFEASIBLE = "ResizeInfeasible"
    RESIZE_INEFFECTIVE = "ResizeIneffective"
    MEMORY_IN_USE = "MemoryInUse"
    RESIZE_UNSUPPORTED = "ResizeUnsupported"
    QOS_CHANGE = "QoSChange"
    BOOSTED = "Boosted"

    @property
    def routine(self) -> bool:
        """Whether it is what the user asked for or passes by itself, and so is no warning."""
        return self in _ROUTINE


_ROUTINE = frozenset(
    {
        Reason.UP_TO_DATE,
        Reason.IN_PROGRESS,
        Reason.NO_RECOMMENDATION,
        Reason.NO_PODS,
        Reason.UPDATE_MODE,
        Reason.PAUSED,
        Reason.STOPPED,
        Reason.REVERTED,
        Reason.DRY_RUN,
        Reason.OPTED_OUT,
        Reason.DIRECTION,
        Reason.SHORT_HISTORY,
        Reason.EVICTION_TOLERANCE,
        Reason.EVICTION_REQUIREMENTS,
        Reason.JOB_RUNNING,
        Reason.KUEUE,
        Reason.NODE_DRAINING,
        Reason.SCHEDULED_BUDGET,
        Reason.CLUSTER_BUDGET,
        Reason.RATE_LIMIT,
        Reason.RESIZE_PENDING,
        Reason.BOOSTED,
        Reason.PROBATION,
        Reason.MAX_DECREASE,
        Reason.PEAK,
        Reason.HEAP,
        Reason.LIMIT_FLOOR,
    }
)


class Hold(NamedTuple):
    """Something that stands in the way. The message names the way out."""

    reason: Reason
    message: str
