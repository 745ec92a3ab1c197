"""What a Deployment says of its rollouts, beyond what every workload has."""

from msgspec import Struct

# On the pod template. A new value starts a rollout, as kubectl's `restartedAt` does. That one is
# left to people, whose restart counts as a new template, which the webhook too has to tell.
RESTARTED_ANNOTATION = "snug.vpa/restarted-at"


class Coexistence(Struct, frozen=True, gc=False):
    """What in a template bears on whether a new pod can run beside an old one."""

    host_network: bool = False
    host_port: int = 0
    # A volume that names a disk itself, without a claim.
    disk: str = ""
    # The topology keys of the required anti-affinity terms that select its own pods.
    apart_by: tuple[str, ...] = ()
    node_name: str = ""
    read_only_claims: frozenset[str] = frozenset()


class Deployment(Struct, frozen=True, gc=False):
    generation: int
    # Its controller has seen that generation.
    observed: bool
    paused: bool
    # Its strategy is Recreate.
    recreates: bool
    max_unavailable: int
    progress_deadline_seconds: int
    # It has a pod of an earlier template, or lacks one of the present template.
    half_rolled: bool
    # Why its controller has given up on a rollout, if it has.
    stalled: str
    # The value of `RESTARTED_ANNOTATION`.
    restarted_at: str
    coexistence: Coexistence

    @property
    def rolled_out(self) -> bool:
        return self.observed and not self.half_rolled
