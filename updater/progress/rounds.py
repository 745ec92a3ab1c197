"""Counting the pods that are taken down for one advice, whatever the cause."""

from msgspec.structs import replace

from updater.progress.back_off import LONGEST_BACK_OFF_PASSES
from updater.progress.state import Rounds
from updater.snapshot.workload import WorkloadSnapshot

# Advice moves a little all the time, which must not hide a loop.
_SAME_WITHIN = 0.1


def counted(rounds: Rounds | None, workload: WorkloadSnapshot, *, pods: int) -> Rounds:
    """With one more pod taken down, of a workload that has so many."""
    now, advice = workload.cluster.now, workload.vpa.status.advice
    rounds = rounds or Rounds({name: each.target for name, each in advice.items()}, now)
    if rounds.pods_in_this + 1 < pods:
        return replace(rounds, last_at=now, pods_in_this=rounds.pods_in_this + 1)
    return Rounds(rounds.targets, now, rounds.completed + 1)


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
