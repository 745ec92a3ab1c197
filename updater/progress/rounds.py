"""Counting the pods that are taken down for one advice, whatever the cause."""

from collections.abc import Mapping

from msgspec.structs import replace

from updater.progress.back_off import LONGEST_BACK_OFF_PASSES
from updater.progress.state import Rounds
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.comparison import requests_of
from vpa.model.footprint import amount_in
from vpa.model.pod import PodSpec
from vpa.model.resources import ResourceList

# Advice moves a little all the time, which must not hide a loop.
_SAME_WITHIN = 0.1


def counted(
    rounds: Rounds | None, size: PodSpec, workload: WorkloadSnapshot, *, pods: int
) -> Rounds:
    """With one more pod taken down for this size, of a workload that has so many."""
    now, advice = workload.cluster.now, workload.vpa.status.advice
    if rounds is None or is_progress(rounds, size):
        targets = rounds.targets if rounds else {name: each.target for name, each in advice.items()}
        rounds = Rounds(targets, now, nearest=_distance(size, targets))
    if rounds.pods_in_this + 1 < pods:
        return replace(rounds, last_at=now, pods_in_this=rounds.pods_in_this + 1)
    return replace(rounds, last_at=now, completed=rounds.completed + 1, pods_in_this=0)


def is_progress(rounds: Rounds, size: PodSpec) -> bool:
    """Nearer to the advice than any size before, as when a cap is raised. That cannot loop."""
    return _distance(size, rounds.targets) < rounds.nearest - _SAME_WITHIN


def review(rounds: Rounds, workload: WorkloadSnapshot) -> Rounds | None:
    """None once the advice is another, or no pod has been taken down for long."""
    cluster, advice = workload.cluster, workload.vpa.status.advice
    forgotten_at = rounds.last_at + 2 * LONGEST_BACK_OFF_PASSES * cluster.flags.updater_interval
    same = all(
        (was := rounds.targets.get(name, {}).get(resource)) is not None
        and abs(target.nanos - was.nanos) <= _SAME_WITHIN * was.nanos
        for name, each in advice.items()
        for resource, target in each.target.items()
    )
    return rounds if same and cluster.now < forgotten_at else None


def _distance(size: PodSpec, targets: Mapping[str, ResourceList]) -> float:
    return sum(
        abs(amount - target) / target
        for (container, resource), amount in requests_of(size).items()
        if (target := amount_in(targets.get(container, {}), resource))
    )
