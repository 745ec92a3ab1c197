"""Usage over time.

A *row* is all that is known of one container name of one workload, and outlives its pods. A
*stream* is one container of one pod feeding a row. Samples come in batches, at most one a stream.
"""

import math
from dataclasses import dataclass

import numpy as np

from recommender.history.coverage import Spans, merged
from recommender.history.histograms import Histogram, Histograms
from recommender.history.oom import Bump, Floor, Oom, memory_need, with_floor
from recommender.history.table import Bools, Floats, Ints, Table
from vpa.model.reference import Ref

CPU_WEIGHT = 0.1
PEAK_WEIGHT = 1.0
_NO_PEAK = -1.0


@dataclass(frozen=True, slots=True)
class MemoryRules:
    interval_seconds: float
    interval_count: int
    bump: Bump

    @property
    def window_seconds(self) -> float:
        return self.interval_seconds * self.interval_count


@dataclass(frozen=True, slots=True)
class Peak:
    """A stream's highest memory in an interval. It may still be replaced by a higher one."""

    interval_end: float
    bytes: float
    # The highest real usage that was ever the peak. OOM bumps start from this, not each other.
    used_bytes: float


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One row, as a checkpoint holds it. The open peaks, by pod, are not part of `memory`."""

    cpu: Histogram
    memory: Histogram
    first_at: float | None
    last_at: float | None
    count: int
    peaks: dict[str, Peak]
    floors: list[Floor]
    # Empty means all the time from `first_at` to `last_at`.
    covered: Spans = ()


class History:
    def __init__(
        self, *, cpu_half_life: float, memory_half_life: float, rules: MemoryRules
    ) -> None:
        self.cpu = Histograms(0.01, cpu_half_life)  # In cores.
        self.memory = Histograms(1e7, memory_half_life)  # In bytes.
        self.default_rules = rules
        self.rows: dict[Ref, dict[str, int]] = {}
        # Times and the count are of CPU samples. `changes` goes up with whatever is worth saving.
        self.facts = Table(
            first_at=math.inf,
            last_at=-math.inf,
            first_live_at=math.inf,
            count=0,
            changes=0,
            interval=float(rules.interval_seconds),
        )
        self._streams = Table(
            row=0,
            cpu_at=-math.inf,
            memory_at=-math.inf,
            interval_end=-math.inf,
            peak=_NO_PEAK,
            used_peak=0.0,
        )
        self._rules: dict[int, MemoryRules] = {}
        self._floors: dict[int, list[Floor]] = {}
        # The time that checkpoints and Prometheus have accounted for.
        self._covered: dict[int, Spans] = {}

    def row(self, workload: Ref, container: str) -> int:
        rows = self.rows.setdefault(workload, {})
        if container not in rows:
            rows[container] = self.facts.allocate()
            self.cpu.reserve(self.facts.capacity)
            self.memory.reserve(self.facts.capacity)
        return rows[container]

    def forget(self, workload: Ref, container: str) -> None:
        """The row's streams must have been closed."""
        row = self.rows[workload].pop(container)
        if not self.rows[workload]:
            del self.rows[workload]
        self.cpu.clear(row)
        self.memory.clear(row)
        self.facts.release(row)
        self._rules.pop(row, None)
        self._floors.pop(row, None)
        self._covered.pop(row, None)

    def covered(self, row: int) -> Spans:
        live = float(self.facts["first_live_at"][row]), float(self.facts["last_at"][row])
        return merged([*self._covered.get(row, ()), *([live] if math.isfinite(live[0]) else [])])

    def rules(self, row: int) -> MemoryRules:
        return self._rules.get(row, self.default_rules)

    def set_rules(self, row: int, rules: MemoryRules) -> None:
        if rules != self.rules(row):
            self._rules[row] = rules
            self.facts["interval"][row] = rules.interval_seconds

    def open_stream(self, row: int) -> int:
        stream = self._streams.allocate()
        self._streams["row"][stream] = row
        return stream

    def resume_stream(self, stream: int, counted_until: float, peak: Peak | None) -> None:
        """Carry on where a checkpoint left off, so that nothing is counted twice."""
        self._streams["cpu_at"][stream] = counted_until
        if peak:
            self._streams["interval_end"][stream] = peak.interval_end
            self._streams["peak"][stream] = peak.bytes
            self._streams["used_peak"][stream] = peak.used_bytes

    def close_stream(self, stream: int) -> None:
        self._streams.release(stream)

    def rows_of(self, streams: Ints) -> Ints:
        rows: Ints = self._streams["row"][streams]
        return rows

    def add_cpu(self, streams: Ints, times: Floats, millis: Floats) -> Bools:
        """Gives which samples were accepted, as `add_memory` does."""
        fresh: Bools = (times > self._streams["cpu_at"][streams]) & (millis >= 0)
        streams, times, millis = streams[fresh], times[fresh], millis[fresh]
        self._streams["cpu_at"][streams] = times
        rows = self.rows_of(streams)
        self.cpu.add(rows, millis / 1000, times, CPU_WEIGHT)
        np.minimum.at(self.facts["first_at"], rows, times)
        np.minimum.at(self.facts["first_live_at"], rows, times)
        np.maximum.at(self.facts["last_at"], rows, times)
        np.add.at(self.facts["count"], rows, 1)
        self.facts["changes"][rows] += 1
        return fresh

    def add_memory(self, streams: Ints, times: Floats, used_bytes: Floats) -> Bools:
        fresh: Bools = (times >= self._streams["memory_at"][streams]) & (used_bytes >= 0)
        streams, times, used_bytes = streams[fresh], times[fresh], used_bytes[fresh]
        self._streams["memory_at"][streams] = times
        raised = self._raise_peaks(streams, times, used_bytes)
        self._streams["used_peak"][streams[raised]] = used_bytes[raised]
        return fresh

    def open_since(self, stream: int) -> float:
        """When the interval of the stream's latest peak began; infinity if it has none."""
        end = float(self._streams["interval_end"][stream])
        interval = self.rules(int(self._streams["row"][stream])).interval_seconds
        return end - interval if math.isfinite(end) else math.inf

    def raise_open_peak(self, stream: int, used_bytes: float) -> None:
        """For memory within that interval that is learned of late."""
        if math.isfinite(since := self.open_since(stream)):
            self._raise_peaks(np.array([stream]), np.array([since]), np.array([used_bytes]))

    def add_oom(self, stream: int, oom: Oom) -> int | None:
        """Count a kill as a memory sample and a floor. Gives the need, or None if it is too old."""
        row = int(self._streams["row"][stream])
        rules = self.rules(row)
        if oom.at < self._streams["memory_at"][stream] - rules.interval_seconds:
            return None
        floors = self.floors(row, now=oom.at)
        need = memory_need(oom, self._streams["used_peak"][stream], rules.bump, floors)
        self._raise_peaks(np.array([stream]), np.array([oom.at]), np.array([float(need)]))
        self._floors[row] = with_floor(floors, Floor(oom.at, need))
        self.facts["changes"][row] += 1
        return need

    def floors(self, row: int, *, now: float) -> list[Floor]:
        if row not in self._floors:
            return []
        window = self.rules(row).window_seconds
        return [floor for floor in self._floors[row] if now - floor.at < window]

    def floor_bytes(self, rows: Ints, *, now: float) -> Ints:
        needs = np.zeros(self.facts.capacity, np.int64)
        for row in self._floors:
            needs[row] = max((floor.need_bytes for floor in self.floors(row, now=now)), default=0)
        return needs[rows]

    def snapshot(self, row: int, streams: dict[str, int], *, now: float) -> Snapshot:
        """`streams` are the row's, by pod name."""
        columns = [self._streams[name] for name in ("interval_end", "peak", "used_peak")]
        peaks = {
            pod: Peak(*(float(column[stream]) for column in columns))
            for pod, stream in streams.items()
            if columns[0][stream] > now
        }
        count = int(self.facts["count"][row])
        first_at, last_at = (float(self.facts[name][row]) for name in ("first_at", "last_at"))
        return Snapshot(
            cpu=self.cpu.take(row),
            memory=self.memory.take(row, less=[(p.bytes, p.interval_end) for p in peaks.values()]),
            first_at=first_at if math.isfinite(first_at) else None,
            last_at=last_at if math.isfinite(last_at) else None,
            count=count,
            peaks=peaks,
            floors=self.floors(row, now=now),
            covered=self.covered(row),
        )

    def merge(self, row: int, saved: Snapshot, *, new: bool = False) -> None:
        """It is `new` if no checkpoint holds it yet."""
        self.facts["changes"][row] += new
        covered = saved.covered
        self.cpu.merge(row, saved.cpu)
        self.memory.merge(row, saved.memory)
        if saved.peaks:
            values, ends = np.array([(p.bytes, p.interval_end) for p in saved.peaks.values()]).T
            self.memory.add(np.full(len(ends), row), values, ends, PEAK_WEIGHT)
        if saved.first_at is not None and saved.last_at is not None:
            self.facts["first_at"][row] = min(self.facts["first_at"][row], saved.first_at)
            self.facts["last_at"][row] = max(self.facts["last_at"][row], saved.last_at)
            covered = covered or ((saved.first_at, saved.last_at),)
        self._covered[row] = merged([*self._covered.get(row, ()), *covered])
        self.facts["count"][row] += saved.count
        for floor in saved.floors:
            self._floors[row] = with_floor(self._floors.get(row, []), floor)

    def _raise_peaks(self, streams: Ints, times: Floats, values: Floats) -> Bools:
        """Each stream has one sample an interval in the histogram: its peak so far."""
        rows = self.rows_of(streams)
        ends, peaks = self._streams["interval_end"][streams], self._streams["peak"][streams]
        over = times >= ends
        replaced = ~over & (values > peaks)
        self.memory.subtract(rows[replaced], peaks[replaced], ends[replaced], PEAK_WEIGHT)

        # Intervals start at the stream's first sample, and follow each other without gaps.
        interval = self.facts["interval"][rows]
        ends = np.where(np.isfinite(ends), ends, times)
        ends = np.where(over, ends + (np.floor((times - ends) / interval) + 1) * interval, ends)
        self._streams["interval_end"][streams] = ends
        self._streams["used_peak"][streams[over]] = 0

        new: Bools = over | replaced
        self.memory.add(rows[new], values[new], ends[new], PEAK_WEIGHT)
        self._streams["peak"][streams[new]] = values[new]
        self.facts["changes"][rows[new]] += 1
        return new
