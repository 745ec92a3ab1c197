"""Eight days of a cluster whose pods are all gone, so that each is traced through its owners."""

import math
import random
from collections.abc import Iterator

from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import Life, Load, Scrape

DAYS = 8
_REPLICAS = 2
_WORKLOADS_A_NAMESPACE = 50
# We are sent a point an hour however often Prometheus scraped, so scrape seldom and fill fast.
_USAGE, _STATE = Scrape(every_seconds=25 * MINUTE), Scrape(every_seconds=12 * HOUR)


def workloads(containers: int) -> list[tuple[Ref, str, str]]:
    """Each with its container's name and its strategy."""
    return [
        (
            Ref(f"team-{number // _WORKLOADS_A_NAMESPACE}", "Deployment", f"app-{number}"),
            f"app-{number}" if number % 2 else "app",
            "classic" if number % 4 else "adaptive",
        )
        for number in range(containers // _REPLICAS)
    ]


def series(containers: int, now: int) -> Iterator[Series]:
    """One workload in three has had a rollout, and one in 200 an OOM kill."""
    start = now - DAYS * DAY
    for number, (workload, container, _) in enumerate(workloads(containers)):
        chance = random.Random(number)
        load = _load(container, chance)
        rollouts = [] if number % 3 else [start + chance.randrange(1, DAYS * 24) * HOUR]
        for revision, span in enumerate(zip([start, *rollouts], [*rollouts, now], strict=True)):
            replica_set = f"{workload.name}-7d9f8c6b5{revision}"
            life = Life(workload.namespace, replica_set, *span)
            yield _STATE.owner(life, "Deployment", workload.name, of="ReplicaSet")
            for replica in range(_REPLICAS):
                life = Life(workload.namespace, f"{replica_set}-{replica:05}", *span)
                yield from _USAGE.container(life, load)
                yield _STATE.owner(life, "ReplicaSet", replica_set)
        if number % 200 == 1:
            yield from _USAGE.oom_kill(life, now - DAY, 2**31, container)


def _load(container: str, chance: random.Random) -> Load:
    cores, memory, phase = chance.uniform(0.02, 2), chance.uniform(5e7, 1e9), chance.uniform(0, 6)

    def daily(at: float) -> float:
        return math.sin(at / DAY * math.tau + phase)

    return Load(
        lambda at: cores * (1 + 0.6 * daily(at)) * (0.5 + chance.random()),
        lambda at: memory * (1 + 0.1 * daily(at) + 0.1 * chance.random()) // 4096 * 4096,
        container,
    )
