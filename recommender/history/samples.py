"""Live usage: one container's as a record, and a whole cluster's as columns."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from recommender.history.table import Records

MISSING = -1.0
# The three names that tell whose a sample is are kept as their 64-bit hash, which takes little
# memory and can be looked up for all samples at once.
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


def key_of(namespace: str, pod: str, container: str) -> int:
    return hash((namespace, pod, container))


def as_samples(readings: Sequence[Reading]) -> Records:
    samples = np.empty(len(readings), _SAMPLE)
    samples["key"] = [key_of(each.namespace, each.pod, each.container) for each in readings]
    samples["at"] = [each.at for each in readings]
    samples["millis"] = [each.cpu_millis for each in readings]
    samples["bytes"] = [each.memory_bytes for each in readings]
    return samples
