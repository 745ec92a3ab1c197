"""Noticing a memory limit that has only ever gone up."""

from collections.abc import Mapping

from msgspec import Struct

from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.footprint import amount_in
from vpa.model.guards import runaway
from vpa.model.resources import MEMORY, MIB
from vpa.model.times import DAY

# A limit that has been enough for so long was no runaway's.
_CALM_SECONDS = 8 * DAY
# Usage and kills under a limit take advice no further above it than this. Higher advice comes
# from elsewhere, such as older history or minAllowed.
_MOST_RATIO, _MOST_EXTRA_BYTES = 1.5, 128 * MIB


class Growth(Struct, frozen=True):
    """One container's memory limit, in bytes."""

    first: int
    latest: int
    rose_at: float

    @property
    def forgotten_at(self) -> float:
        return self.rose_at + _CALM_SECONDS


def review(growth: Mapping[str, Growth], workload: WorkloadSnapshot) -> dict[str, Growth]:
    if runaway.NAME in workload.cluster.flags.disable_guards:
        return {}
    found, now = {}, workload.cluster.now
    specs = {id(pod.spec): pod.spec for pod in workload.pods}.values()
    for name, advice in workload.vpa.status.advice.items():
        sizes = (each.resources.amounts(MEMORY) for spec in specs if (each := spec.container(name)))
        request, limit = max(sizes, key=lambda each: each[1], default=(0, 0))
        old, target = growth.get(name), amount_in(advice.target, MEMORY)
        rises = bool(limit) and target > request
        if old and limit > old.latest + 1:
            found[name] = Growth(old.first, limit, now)
        elif old and _goes_on(old, limit, workload, rises=rises):
            found[name] = old
        elif rises and target <= _MOST_RATIO * limit + _MOST_EXTRA_BYTES:
            found[name] = Growth(limit, limit, now)
    return {
        **{name: each for name, each in growth.items() if not workload.vpa.status.advice},
        **found,
    }


def _goes_on(growth: Growth, limit: int, workload: WorkloadSnapshot, *, rises: bool) -> bool:
    if 0 < limit < growth.latest - 1 and not rises:
        return False  # Its usage has come down by itself.
    stopped = rises and growth.latest + MIB >= growth.first * workload.settings.max_growth
    return stopped or workload.cluster.now < growth.forgotten_at
