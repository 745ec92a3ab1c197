"""cAdvisor's counter of OOM kills, the only sign of one that a container outlives."""

from collections.abc import Iterator, Mapping

import numpy as np

from recommender.history.table import Floats
from recommender.sources.prometheus.discovery import Schema
from vpa.model.times import DAY
from vpa.prometheus.promql import Selection

# Each run of a container counts from 0, under its own values of these.
RUN_LABELS = ("id", "name")
# How far back to look before a series is taken to be new, rather than back from a gap.
LONGEST_GAP_SECONDS = 8 * DAY

Run = tuple[str, ...]


def counter(schema: Schema) -> Selection:
    return Selection("container_oom_events_total", schema.memory.matchers)


def run_labels(schema: Schema) -> tuple[str, ...]:
    """The namespace's, the pod's and the container's come first."""
    return tuple(dict.fromkeys((*schema.identity, *RUN_LABELS)))


def run_of(schema: Schema, labels: Mapping[str, str]) -> Run:
    return tuple(labels.get(name, "") for name in run_labels(schema))


def rises(
    times: Floats, counts: Floats, before: tuple[float, float]
) -> Iterator[tuple[float, float]]:
    """The times of adjacent points with a kill between them. `before` is the point before these."""
    times, counts = np.append(before[0], times), np.append(before[1], counts)
    # It falls when the kubelet restarts. Whatever it has counted since then is new.
    rose = np.flatnonzero((counts[1:] != counts[:-1]) & (counts[1:] > 0))
    return zip(times[rose].tolist(), times[rose + 1].tolist(), strict=True)
