"""Which containers of which pods feed which rows of the history."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from recommender.history.history import History, Peak, Snapshot
from recommender.history.oom import Oom
from recommender.history.table import Floats, Ints
from vpa.model.pod import Pod, PodSpec
from vpa.model.reference import Ref
from vpa.model.resources import CPU

MISSING = -1.0


class Reading(Struct, frozen=True, gc=False):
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


class Accepted(NamedTuple):
    """The samples of a batch that were new, each with the row that it went to."""

    cpu_rows: Ints
    cpu_millis: Floats
    memory_rows: Ints
    memory_bytes: Floats


class _Feed(Struct, frozen=True, gc=False):
    """One container of a pod, as a stream into one workload's history."""

    workload: Ref
    container: str
    stream: int


class _Source(Struct, gc=False):
    """One pod's feeds, and what they were worked out from."""

    feeds: tuple[_Feed, ...] = ()
    spec: PodSpec | None = None
    workloads: list[Ref] = []
    # The number of the last `follow` that saw the pod.
    seen: int = -1


_UNKNOWN = _Source()


class PodTracker:
    """Opens and closes the history's streams as pods come and go."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.pods_of: dict[Ref, list[Pod]] = {}
        # By name, so that a StatefulSet's re-created pod carries on its predecessor's interval.
        self._sources: dict[tuple[str, str], _Source] = {}
        self._follows = 0
        self._resumed: dict[int, tuple[float, dict[str, Peak]]] = {}

    def attach(self, pod: Pod, workloads: list[Ref]) -> None:
        """Have the pod's containers feed the history of these workloads, and of no others."""
        key = pod.namespace, pod.name
        source = self._sources.get(key, _UNKNOWN)
        if source.spec is pod.spec and source.workloads == workloads:
            return
        streams = {(feed.workload, feed.container): feed.stream for feed in source.feeds}
        wanted = ((ref, container.name) for ref in workloads for container in pod.spec.lasting)
        feeds = tuple(
            _Feed(*each, streams.pop(each) if each in streams else self._open(pod, *each))
            for each in wanted
        )
        self._sources[key] = _Source(feeds, pod.spec, workloads, source.seen)
        for stream in streams.values():
            self.history.close_stream(stream)

    def follow(self, pods: Iterable[Pod]) -> None:
        """Take these, each of them attached, to be all of the cluster's pods."""
        self.pods_of = {}
        self._follows += 1
        for pod in pods:
            source = self._sources[pod.namespace, pod.name]
            source.seen = self._follows
            for workload in source.workloads:
                self.pods_of.setdefault(workload, []).append(pod)
        self._resumed.clear()

    def tracks(self, namespace: str, pod: str) -> bool:
        return bool(self._feeds(namespace, pod))

    def follows(self, pod: Pod) -> bool:
        """Whether the last `follow` saw it, whomever it counts for."""
        return self._sources.get((pod.namespace, pod.name), _UNKNOWN).seen == self._follows

    def note_containers(self, workload: Ref) -> None:
        """When they last started, and their CPU limits, which only a strategy's state asks."""
        for pod in self.pods_of.get(workload, ()):
            since = {status.name: status.running_since for status in pod.statuses}
            limits = {each.name: each.resources.limits.get(CPU) for each in pod.actual.lasting}
            for feed in self._feeds(pod.namespace, pod.name):
                limit = limits.get(feed.container)
                self.history.note_cpu_limits(feed.stream, limit.millis if limit else 0)
                if at := since.get(feed.container):
                    self.history.note_start(feed.stream, at)

    def drop_vanished(self) -> None:
        """Call after a pass's usage and kills are in, since those may be of pods that are gone."""
        for key in [key for key, each in self._sources.items() if each.seen != self._follows]:
            for feed in self._sources.pop(key).feeds:
                self.history.close_stream(feed.stream)

    def locate(self, readings: Iterable[Reading]) -> Floats:
        """A row of stream, time, millicores and bytes for each stream that a reading is for."""
        source_of = self._sources.get
        samples = [
            (feed.stream, each.at, each.cpu_millis, each.memory_bytes)
            for each in readings
            for feed in source_of((each.namespace, each.pod), _UNKNOWN).feeds
            if feed.container == each.container
        ]
        return np.fromiter(chain.from_iterable(samples), float, 4 * len(samples)).reshape(-1, 4)

    def add_usage(self, located: Floats) -> Accepted:
        """Of two samples for one stream, the last counts."""
        streams, last = np.unique(located[::-1, 0].astype(np.int64), return_index=True)
        times, millis, used_bytes = located[::-1, 1:][last].T
        rows = self.history.rows_of(streams)
        cpu = self.history.add_cpu(streams, times, millis)
        memory = self.history.add_memory(streams, times, used_bytes)
        return Accepted(rows[cpu], millis[cpu], rows[memory], used_bytes[memory])

    def add_oom(self, namespace: str, pod: str, container: str, oom: Oom) -> dict[Ref, int]:
        """Gives the memory need that was recorded for each of the pod's workloads."""
        return {
            feed.workload: need
            for feed in self._feeds(namespace, pod)
            if feed.container == container and (need := self.history.add_oom(feed.stream, oom))
        }

    def streams(self, workload: Ref, container: str) -> dict[str, int]:
        """A row's streams, by pod name."""
        return {
            pod.name: feed.stream
            for pod in self.pods_of.get(workload, ())
            for feed in self._feeds(pod.namespace, pod.name)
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
            # Unlike samples, a peak can be counted twice, so those of both are kept.
            highest = self.history.highest
            if saved.first_at > live_since:
                highest.merge(row, saved.used)
                return
            seen_live = highest.marks(row, now=now)
            self.forget(workload, container)
            row = self.history.row(workload, container)
            highest.merge(row, seen_live)
        self.history.merge(row, saved)
        self._resumed[row] = min(saved.last_at or 0.0, now), saved.peaks

    def forget(self, workload: Ref, container: str) -> None:
        for pod in self.pods_of.get(workload, ()):
            source = self._sources.get((pod.namespace, pod.name), _UNKNOWN)
            for feed in source.feeds:
                if (feed.workload, feed.container) == (workload, container):
                    self.history.close_stream(feed.stream)
                    source.feeds = tuple(other for other in source.feeds if other is not feed)
                    source.spec = None  # So that the next `attach` opens it again.
        self._resumed.pop(self.history.rows[workload][container], None)  # Rows are used again.
        self.history.forget(workload, container)

    def _feeds(self, namespace: str, pod: str) -> tuple[_Feed, ...]:
        return self._sources.get((namespace, pod), _UNKNOWN).feeds

    def _open(self, pod: Pod, workload: Ref, container: str) -> int:
        row = self.history.row(workload, container)
        stream = self.history.open_stream(row)
        if row in self._resumed:
            counted_until, peaks = self._resumed[row]
            self.history.resume_stream(stream, counted_until, peaks.get(pod.name))
        return stream
