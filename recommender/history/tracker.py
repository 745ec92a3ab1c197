"""Which containers of which pods feed which rows of the history."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from recommender.history.history import History, Peak, Snapshot
from recommender.history.oom import Oom
from recommender.history.table import Floats, Ints, Records
from vpa.model.pod import Pod, PodSpec
from vpa.model.reference import Ref
from vpa.model.resources import CPU

# Adding a batch takes some 200 bytes of scratch space for each sample.
SAMPLES_A_BATCH = 25_000
# A workload, and the name of a container that feeds its history.
_Feed = tuple[Ref, str]


class Accepted(NamedTuple):
    """The samples of a batch that were new, each with the row that it went to."""

    cpu_rows: Ints
    cpu_millis: Floats
    memory_rows: Ints
    memory_bytes: Floats


class _Source(Struct, gc=False):
    """One pod's feeds, the stream of each, and what they were worked out from."""

    feeds: tuple[_Feed, ...] = ()
    # A tuple of numbers would take three times the memory.
    packed_streams: bytes = b""
    spec: PodSpec | None = None
    workloads: tuple[Ref, ...] = ()
    # The number of the last `follow` that saw the pod.
    seen: int = -1

    @property
    def streams(self) -> Sequence[int]:
        return memoryview(self.packed_streams).cast("i")

    def set_streams(self, by_feed: dict[_Feed, int]) -> None:
        self.feeds = _held_once(tuple(by_feed))
        self.packed_streams = array("i", by_feed.values()).tobytes()

    def __iter__(self) -> Iterator[tuple[_Feed, int]]:
        return zip(self.feeds, self.streams, strict=True)


_UNKNOWN = _Source()


@lru_cache(maxsize=1024)
def _held_once(some: tuple[Any, ...]) -> tuple[Any, ...]:
    """Replicas have the same feeds and workloads."""
    return some


@lru_cache(maxsize=64)  # A workload's pods are listed together.
def _unpacked(peaks: bytes) -> dict[str, Peak]:
    return msgpack.decode(peaks, type=dict[str, Peak])


class PodTracker:
    """Opens and closes the history's streams as pods come and go."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.pods_of: dict[Ref, list[Pod]] = {}
        # By namespace and name: a StatefulSet's re-created pod carries on the last one's interval.
        self._sources: dict[str, dict[str, _Source]] = defaultdict(dict)
        self._follows = 0
        # By row, until the next `follow`: how far its checkpoint has counted, and its open peaks.
        # Those are packed, since a start reads those of all pods at once.
        self._resumed: dict[int, tuple[float, bytes]] = {}

    def attach(self, pod: Pod, workloads: tuple[Ref, ...]) -> None:
        """Have the pod's containers feed the history of these workloads, and of no others."""
        source = self._sources[pod.namespace].get(pod.name, _UNKNOWN)
        if source.spec is pod.spec and source.workloads == workloads:
            return
        before = dict(source)
        feeds = dict.fromkeys((ref, each.name) for ref in workloads for each in pod.spec.lasting)
        source = _Source(spec=pod.spec, workloads=_held_once(workloads), seen=source.seen)
        source.set_streams(
            {each: before.pop(each) if each in before else self._open(pod, *each) for each in feeds}
        )
        self._sources[pod.namespace][pod.name] = source
        for stream in before.values():
            self.history.close_stream(stream)

    def follow(self, pods: Iterable[Pod]) -> None:
        """Take these, each of them attached, to be all of the cluster's pods."""
        pods_of = defaultdict(list)
        self._follows += 1
        for pod in pods:
            source = self._sources[pod.namespace][pod.name]
            source.seen = self._follows
            for workload in source.workloads:
                pods_of[workload].append(pod)
        self.pods_of = dict(pods_of)
        self._resumed.clear()
        _unpacked.cache_clear()

    def tracks(self, namespace: str, pod: str) -> bool:
        return bool(self._source(namespace, pod).feeds)

    def follows(self, pod: Pod) -> bool:
        """Whether the last `follow` saw it, whomever it counts for."""
        return self._source(pod.namespace, pod.name).seen == self._follows

    def note_containers(self, workload: Ref) -> None:
        """When they last started, and their CPU limits, which only a strategy's state asks."""
        actual = None
        for pod in self.pods_of.get(workload, ()):
            if pod.actual is not actual:  # Replicas share theirs.
                actual = pod.actual
                stated = ((each.name, each.resources.limits.get(CPU)) for each in actual.lasting)
                limits = {name: limit.millis for name, limit in stated if limit}
            since = {status.name: status.running_since for status in pod.statuses}
            for (_, container), stream in self._source(pod.namespace, pod.name):
                self.history.note_cpu_limits(stream, limits.get(container, 0))
                if at := since.get(container):
                    self.history.note_start(stream, at)

    def drop_vanished(self) -> None:
        """Call after a pass's usage and kills are in, since those may be of pods that are gone."""
        for namespace, sources in list(self._sources.items()):
            for name in [name for name, each in sources.items() if each.seen != self._follows]:
                for stream in sources.pop(name).streams:
                    self.history.close_stream(stream)
            if not sources:
                del self._sources[namespace]

    def add_usage(
        self, samples: Records, observe: Callable[[Accepted], None] = lambda _: None
    ) -> None:
        """Of two samples for one stream, the last counts."""
        batches = math.ceil(len(samples) / SAMPLES_A_BATCH)
        for streams, places in self.history.streams_for(samples["key"], batches):
            observe(self._add(streams, samples.take(places)))

    def _add(self, streams: Ints, samples: Records) -> Accepted:
        rows, millis, used_bytes = (
            self.history.rows_of(streams),
            samples["millis"],
            samples["bytes"],
        )
        cpu = self.history.add_cpu(streams, samples["at"], millis)
        memory = self.history.add_memory(streams, samples["at"], used_bytes)
        return Accepted(rows[cpu], millis[cpu], rows[memory], used_bytes[memory])

    def add_oom(self, namespace: str, pod: str, container: str, oom: Oom) -> dict[Ref, int]:
        """Gives the memory need that was recorded for each of the pod's workloads."""
        return {
            workload: need
            for (workload, name), stream in self._source(namespace, pod)
            if name == container and (need := self.history.add_oom(stream, oom))
        }

    def streams(self, workload: Ref, container: str) -> dict[str, int]:
        """A row's streams, by pod name."""
        feed = workload, container
        return {
            pod.name: source.streams[source.feeds.index(feed)]
            for pod in self.pods_of.get(workload, ())
            if feed in (source := self._source(pod.namespace, pod.name)).feeds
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
        self._resumed[row] = min(saved.last_at or 0.0, now), msgpack.encode(saved.peaks)

    def forget(self, workload: Ref, container: str) -> None:
        for pod in self.pods_of.get(workload, ()):
            source = self._source(pod.namespace, pod.name)
            if (workload, container) in (streams := dict(source)):
                self.history.close_stream(streams.pop((workload, container)))
                source.set_streams(streams)
                source.spec = None  # So that the next `attach` opens it again.
        self._resumed.pop(self.history.rows[workload][container], None)  # Rows are used again.
        self.history.forget(workload, container)

    def _source(self, namespace: str, pod: str) -> _Source:
        return self._sources[namespace].get(pod, _UNKNOWN)

    def _open(self, pod: Pod, workload: Ref, container: str) -> int:
        row = self.history.row(workload, container)
        stream = self.history.open_stream(row, hash((pod.namespace, pod.name, container)))
        if row in self._resumed:
            counted_until, peaks = self._resumed[row]
            self.history.resume_stream(stream, counted_until, _unpacked(peaks).get(pod.name))
        return stream
