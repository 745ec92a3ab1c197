"""One VPA and its pods, in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from updater.snapshot.cluster import ClusterSnapshot
from updater.snapshot.sizer import Sizer
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.pod import Pod
from vpa.model.quota import Quota
from vpa.model.reasons import Hold
from vpa.model.settings import Settings
from vpa.model.state import SizeHold
from vpa.model.unconfirmed import Unconfirmed
from vpa.model.workload import Workload


@dataclass(frozen=True, slots=True)
class WorkloadSnapshot:
    cluster: ClusterSnapshot
    vpa: Autoscaler
    # All that have not finished, also unscheduled and terminating ones.
    pods: list[Pod]
    settings: Settings
    sizer: Sizer
    quotas: Sequence[Quota]
    # Of its pod template; 0 if that is unknown.
    revision: int
    # One that says that it cannot create pods, and has the present template's resources.
    failing_controller: Workload | None
    # The hold that the webhook goes by.
    size_hold: SizeHold | None
    # By pod UID, the limits that a node reports and may not enforce.
    unconfirmed: Mapping[str, Unconfirmed]
    # Why its settings cannot be followed. Nothing is then reviewed or planned.
    problem: Hold | None = None
    # An older VPA that has some of the pods which this one would have.
    rival: str = ""

    @property
    def updating(self) -> bool:
        return self.vpa.mode is not Mode.OFF and not (self.settings.paused or self.problem)

    @property
    def resizing(self) -> bool:
        """Whether its running pods are resized to their advice."""
        gated = self.vpa.mode is Mode.IN_PLACE and not self.cluster.flags.feature_gates.in_place
        return self.updating and self.vpa.mode.resizes and not gated
