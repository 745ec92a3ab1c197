"""Live usage: one container's as a record, and a whole cluster's as columns."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from recommender.history.table import Records

MISSING = -1.0
# `key` is the 64-bit hash of a Reading's, which takes little memory and can be looked up for all
# samples at once.
_SAMPLE = np.dtype([("key", np.int64), ("at", float), ("millis", float), ("bytes", float)])


class Reading(Struct, frozen=True, gc=False, array_like=True):
    """One container's usage. A resource that the source left out is MISSING, which is not 0."""

    namespace: str
    pod: str
    container: str
    at: float
    cpu_millis: float
    memory_bytes: float

    @property
    def key(self) -> tuple[str, str, str]:
        return self.namespace, self.pod, self.container


def as_samples(readings: Sequence[Reading]) -> Records:
    samples = np.empty(len(readings), _SAMPLE)
    samples["key"] = [hash((each.namespace, each.pod, each.container)) for each in readings]
    samples["at"] = [each.at for each in readings]
    samples["millis"] = [each.cpu_millis for each in readings]
    samples["bytes"] = [each.memory_bytes for each in readings]
    return samples
