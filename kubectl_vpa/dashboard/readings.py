"""What each container's busiest pod used at the latest reads, for charts without Prometheus."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kubectl_vpa.output.charts import Point
from kubectl_vpa.report.targets import TargetWorkload
from recommender.history.samples import Reading
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MEMORY

# A day at the default pace, in 11 KiB a container.
MOST_READINGS = 1440
# A pause of so many usual ones is an outage, over which no line is drawn.
_GAP = 5

# A workload, a class of nodes, a container and a resource.
Key = tuple[Ref, str, str, str]


@dataclass(frozen=True, slots=True)
class Readings:
    times: tuple[float, ...] = ()
    # Each ends at the last of the times. NaN where there was no reading.
    amounts: Mapping[Key, NDArray[np.float32]] = field(default_factory=dict)

    def added(self, at: float, latest: Mapping[Key, float]) -> "Readings":
        """Whatever `latest` has no key for is gone, and is forgotten."""
        nothing = np.empty(0, np.float32)
        amounts = {
            key: np.append(self.amounts.get(key, nothing)[1 - MOST_READINGS :], np.float32(amount))
            for key, amount in latest.items()
        }
        return Readings((*self.times, at)[-MOST_READINGS:], amounts)

    def points(self, key: Key) -> list[Point]:
        if key not in self.amounts:
            return []
        amounts = self.amounts[key].tolist()
        times = self.times[-len(amounts) :]
        usual = np.median(np.diff(times)) if len(times) > 1 else math.inf
        points: list[Point] = []
        for at, amount in zip(times, amounts, strict=True):
            if points and at - points[-1][0] > _GAP * usual:
                points.append((at, math.nan))
            points.append((at, amount))
        return points


def busiest(targets: Iterable[TargetWorkload], readings: Iterable[Reading]) -> dict[Key, float]:
    by_container = {reading.key: reading for reading in readings}
    found = {}
    for target in targets:
        for name in target.containers:
            keys = ((pod.namespace, pod.name, name) for pod in target.live_pods)
            theirs = [by_container[key] for key in keys if key in by_container]
            for resource, amounts in (
                (CPU, (each.cpu_millis for each in theirs)),
                (MEMORY, (each.memory_bytes for each in theirs)),
            ):
                key = target.ref, str(target.vpa.node_class or ""), name, resource
                found[key] = max((each for each in amounts if each >= 0), default=math.nan)
    return found
