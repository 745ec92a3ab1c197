"""One VPA and its pods, in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from updater.snapshot.cluster import ClusterSnapshot
from updater.snapshot.readings import Reading
from updater.snapshot.sizer import Sizer
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.deployment import Deployment
from vpa.model.footprint import as_created
from vpa.model.override import Override
from vpa.model.pod import Pod, PodSpec, quickest_start
from vpa.model.quota import Quota
from vpa.model.reasons import Hold
from vpa.model.settings import Settings
from vpa.model.state import Bounds, SizeHold
from vpa.model.unconfirmed import Unconfirmed
from vpa.model.workload import Workload


class SurgeSupport(NamedTuple):
    """What a rollout depends on that neither the Deployment nor the nodes tell."""

    # The updater may patch the Deployment, and can keep a record of having done so.
    permitted: bool
    recordable: bool
    # The pods' claims that are not known to allow several nodes at once, and those of them that
    # allow it to pods which only read.
    exclusive_claims: tuple[str, ...]
    shared_by_readers: frozenset[str]


@dataclass(frozen=True)
class WorkloadSnapshot:
    cluster: ClusterSnapshot
    # With a revert, this and the settings are what takes their place.
    vpa: Autoscaler
    # The VPA as the API server has it.
    stored: Autoscaler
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
    override: Override | None = None
    # As in `VpaPods`.
    replicas: list[Pod] | None = None
    # By pod UID, what Prometheus says of those that are watched.
    readings: Mapping[str, Reading] = field(default_factory=dict)
    # None unless the setting replace-by asks for rollouts.
    surge: SurgeSupport | None = None

    def within(self, bounds: Bounds) -> "WorkloadSnapshot":
        """With bounds that the review has just come to, and that the webhook may not know yet."""
        return (
            self if bounds == self.sizer.bounds else replace(self, sizer=self.sizer.within(bounds))
        )

    @property
    def all_pods(self) -> list[Pod]:
        """Those that count for how many are up: also the VPA's on other classes of nodes."""
        return self.pods if self.replicas is None else self.replicas

    @cached_property
    def live_pods(self) -> int:
        return sum(pod.live for pod in self.all_pods)

    @cached_property
    def quickest_start(self) -> float | None:
        return quickest_start(self.pods)

    @property
    def target(self) -> Workload | None:
        return self.sizer.controller(self.vpa.target)

    @property
    def deployment(self) -> Deployment | None:
        return self.target.deployment if self.target else None

    @property
    def template(self) -> PodSpec | None:
        return template_of(self.vpa, self.pods, self.sizer)

    @property
    def stopped(self) -> bool:
        return self.override is not None and not self.override.reverts

    @property
    def reverting(self) -> bool:
        return self.override is not None and self.override.reverts

    @property
    def dry_run(self) -> bool:
        return self.cluster.flags.dry_run or self.settings.dry_run

    @property
    def updating(self) -> bool:
        left_alone = self.settings.paused or self.problem or self.stopped
        return self.vpa.mode is not Mode.OFF and not left_alone

    @property
    def resizing(self) -> bool:
        """Whether its running pods are resized to their advice."""
        gated = self.vpa.mode is Mode.IN_PLACE and not self.cluster.flags.feature_gates.in_place
        return self.updating and self.vpa.mode.resizes and not gated


def template_of(vpa: Autoscaler, pods: list[Pod], sizer: Sizer) -> PodSpec | None:
    """With the API server's defaults. For a custom kind, its newest pod's controller's."""
    target = sizer.controller(vpa.target)
    if target and target.template:
        return as_created(target.template, sizer.ranges)
    newest = max(pods, key=lambda pod: pod.created_at, default=None)
    return sizer.template_of(newest) if newest else None
