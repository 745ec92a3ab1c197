"""What Prometheus is asked about a pod that is watched, and what it says."""

from msgspec import Struct


class Question(Struct, frozen=True):
    namespace: str
    pod: str
    # No window may begin before this, when the pod was Ready at its new size.
    since: float
    # Empty if there is none to ask.
    health_query: str
    # The containers whose CPU limit was lowered.
    containers: tuple[str, ...]
    # When it was changed, and some pods that ran at the old size until then, perhaps itself.
    changed_at: float
    earlier_pods: tuple[str, ...]
    # Some pods that still run at the old size.
    other_pods: tuple[str, ...]


class Reading(Struct, frozen=True):
    # Whether the health query is true of the pod, and of all of the other pods.
    unhealthy: bool = False
    others_unhealthy: bool = False
    # The share of periods that were throttled, in the worst container: now, and before the change.
    throttled: float = 0
    throttled_before: float = 0
    # Why all this proves nothing yet, for the VPA's status. Empty if each query was answered.
    doubt: str = ""
