"""How many pods of one controller may be disturbed at once."""

from dataclasses import dataclass, field

from vpa.model.pod import Pod


@dataclass(slots=True)
class Group:
    """The live pods of one direct controller. Each ReplicaSet of a Deployment is its own."""

    # The size that it is meant to have; 0 if that is unknown, which allows nothing.
    configured: int
    tolerance: float
    pods: list[Pod]
    # A DaemonSet's `configured` is its Ready pods, which fall with each eviction. This does not.
    desired: int = 0
    # By UID: evicted or resized in this pass, or still resizing from an earlier one.
    disturbed: set[str] = field(default_factory=set)

    def has_room(self, pod: Pod, *, ready_only: bool = False) -> bool:
        """Whether this pod can go. Upstream counts a pod that runs as up, Ready or not."""
        up = [each for each in self.pods if (each.ready if ready_only else not each.pending)]
        taken = sum(each.uid in self.disturbed and each.uid != pod.uid for each in up)
        size = max(self.configured, self.desired) if ready_only else self.configured
        spare = int(size * self.tolerance)
        if spare == 0 and len(up) == size and taken == 0:
            return True  # One at a time, or a small group could never be updated.
        return len(up) - taken > size - spare
