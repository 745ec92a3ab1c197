"""Which containers of which pods feed which rows of the history."""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from recommender.history.history import History, Peak, Snapshot
from recommender.history.oom import Oom
from recommender.history.table import Floats, Ints
from vpa.model.pod import Pod
from vpa.model.reference import Ref

MISSING = -1.0


class Reading(NamedTuple):
    """One container's usage. A resource that the source left out is MISSING, which is not 0."""

    namespace: str
    pod: str
    container: str
    at: float
    cpu_millis: float
    memory_bytes: float


class Accepted(NamedTuple):
    """The samples of a batch that were new, each with the row that it went to."""

    cpu_rows: Ints
    cpu_millis: Floats
    memory_rows: Ints
    memory_bytes: Floats


class _Feed(Struct, frozen=True, gc=False):
    workload: Ref
    container: str
    stream: int


class Tracker:
    def __init__(self, history: History) -> None:
        self.history = history
        self.pods_of: dict[Ref, list[Pod]] = {}
        # By name, so that a StatefulSet's re-created pod carries on its predecessor's interval.
        self._feeds: dict[tuple[str, str], tuple[_Feed, ...]] = {}
        self._present: set[tuple[str, str]] = set()
        self._resumed: dict[int, tuple[float, dict[str, Peak]]] = {}

    def follow(self, pods: Iterable[tuple[Pod, list[Ref]]]) -> None:
        """Take the cluster's pods, each with the workloads that it counts for."""
        self.pods_of, self._present = {}, set()
        for pod, workloads in pods:
            self._present.add((pod.namespace, pod.name))
            self.attach(pod, workloads)
            for workload in workloads:
                self.pods_of.setdefault(workload, []).append(pod)
        self._resumed.clear()

    def attach(self, pod: Pod, workloads: list[Ref]) -> None:
        key = pod.namespace, pod.name
        feeds = self._feeds.get(key, ())
        wanted = [(ref, container.name) for ref in workloads for container in pod.spec.lasting]
        if wanted == [(feed.workload, feed.container) for feed in feeds]:
            return
        streams = {(feed.workload, feed.container): feed.stream for feed in feeds}
        self._feeds[key] = tuple(
            _Feed(*each, streams.pop(each) if each in streams else self._open(pod, *each))
            for each in wanted
        )
        for stream in streams.values():
            self.history.close_stream(stream)

    def tracks(self, namespace: str, pod: str) -> bool:
        return (namespace, pod) in self._feeds

    def follows(self, pod: Pod) -> bool:
        """Whether the last `follow` saw it, whomever it counts for."""
        return (pod.namespace, pod.name) in self._present

    def note_starts(self, workload: Ref) -> None:
        """When its containers last started, which only `adaptive` asks."""
        for pod in self.pods_of.get(workload, ()):
            since = {status.name: status.running_since for status in pod.statuses}
            for feed in self._feeds.get((pod.namespace, pod.name), ()):
                if at := since.get(feed.container):
                    self.history.note_start(feed.stream, at)

    def drop_vanished(self) -> None:
        """Call after a pass's usage and kills are in, since those may be of pods that are gone."""
        for key in self._feeds.keys() - self._present:
            for feed in self._feeds.pop(key):
                self.history.close_stream(feed.stream)

    def add_usage(self, readings: Iterable[Reading]) -> Accepted:
        feeds_of, pod_of = self._feeds.get, itemgetter(0, 1)
        # By stream, so that of two readings of one container the last wins.
        batch = {
            feed.stream: reading
            for reading in readings
            for feed in feeds_of(pod_of(reading), ())
            if feed.container == reading[2]
        }
        streams = np.fromiter(batch, np.int64, len(batch))
        numbers = chain.from_iterable(map(itemgetter(3, 4, 5), batch.values()))
        times, millis, used_bytes = np.fromiter(numbers, float, 3 * len(batch)).reshape(-1, 3).T
        rows = self.history.rows_of(streams)
        cpu = self.history.add_cpu(streams, times, millis)
        memory = self.history.add_memory(streams, times, used_bytes)
        return Accepted(rows[cpu], millis[cpu], rows[memory], used_bytes[memory])

    def add_oom(self, namespace: str, pod: str, container: str, oom: Oom) -> dict[Ref, int]:
        """Gives the memory need that was recorded for each of the pod's workloads."""
        return {
            feed.workload: need
            for feed in self._feeds.get((namespace, pod), ())
            if feed.container == container and (need := self.history.add_oom(feed.stream, oom))
        }

    def streams(self, workload: Ref, container: str) -> dict[str, int]:
        """A row's streams, by pod name."""
        return {
            pod.name: feed.stream
            for pod in self.pods_of.get(workload, ())
            for feed in self._feeds.get((pod.namespace, pod.name), ())
            if (feed.workload, feed.container) == (workload, container)
        }

    def snapshot(self, workload: Ref, container: str, *, now: float) -> Snapshot:
        streams = self.streams(workload, container)
        return self.history.snapshot(self.history.row(workload, container), streams, now=now)

    def restore(self, workload: Ref, container: str, saved: Snapshot, *, now: float) -> None:
        """Add a checkpoint to what has been seen live, or keep the longer if the two overlap."""
        row = self.history.row(workload, container)
        live_since = self.history.facts["first_at"][row]
        if saved.first_at is not None and saved.last_at is not None and saved.last_at >= live_since:
            if saved.first_at > live_since:
                return
            self.forget(workload, container)
            row = self.history.row(workload, container)
        self.history.merge(row, saved)
        self._resumed[row] = min(saved.last_at or 0.0, now), saved.peaks

    def forget(self, workload: Ref, container: str) -> None:
        for pod in self.pods_of.get(workload, ()):
            key = pod.namespace, pod.name
            feeds = self._feeds.get(key, ())
            for feed in feeds:
                if (feed.workload, feed.container) == (workload, container):
                    self.history.close_stream(feed.stream)
                    self._feeds[key] = tuple(other for other in feeds if other is not feed)
        self._resumed.pop(self.history.rows[workload][container], None)  # Rows are used again.
        self.history.forget(workload, container)

    def _open(self, pod: Pod, workload: Ref, container: str) -> int:
        row = self.history.row(workload, container)
        stream = self.history.open_stream(row)
        if row in self._resumed:
            counted_until, peaks = self._resumed[row]
            self.history.resume_stream(stream, counted_until, peaks.get(pod.name))
        return stream
