"""Usage over time.

A *row* is all that is known of one container name of one workload, and outlives its pods. A
*stream* is one container of one pod feeding a row. Samples come in batches, at most one a stream.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby

import numpy as np
from msgspec import Struct

from recommender.history.coverage import Spans, merged
from recommender.history.floors import FLOOR_COLUMNS, OomFloors
from recommender.history.highest import HIGHEST_COLUMNS, HighestMemory, Mark
from recommender.history.histograms import Histogram, Histograms
from recommender.history.oom import Bump, Floor, Oom, as_believed, memory_need
from recommender.history.replicas import feed_cpu, feed_memory
from recommender.history.strategy_state import SavedState, StateRules, StrategyState
from recommender.history.table import Bools, Floats, Ints, Table
from recommender.history.totals import Hour, TotalCpu
from vpa.model.reference import Ref
from vpa.model.settings import Settings

CPU_WEIGHT = 0.1
PEAK_WEIGHT = 1.0
_NO_PEAK = -1.0
_PEAK_COLUMNS = "interval_end", "peak", "used_peak"


@dataclass(frozen=True, slots=True)
class MemoryRules:
    """How memory peaks are aggregated, and how much an OOM kill adds."""

    interval_seconds: float
    interval_count: int
    bump: Bump

    @property
    def window_seconds(self) -> float:
        return self.interval_seconds * self.interval_count


class Peak(Struct, frozen=True, gc=False, array_like=True):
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
    # Those by which the two histograms were weighted, unless they are the flags'.
    half_lives: tuple[float, float] | None = None
    # By strategy.
    states: Mapping[str, SavedState] = field(default_factory=dict)
    # By when it had a sample of either resource.
    sampled_by: float = math.inf
    highest: tuple[Mark, ...] = ()
    # As `History.lowest_requests`.
    lowest_requests: tuple[int, int] = (0, 0)
    total_cpu: tuple[Hour, ...] = ()

    @property
    def used(self) -> Sequence[Mark]:
        """A checkpoint from before there was `highest` tells real usage only by its open peaks."""
        return self.highest or [(p.interval_end, int(p.used_bytes)) for p in self.peaks.values()]


class History:
    """The histograms, OOM floors and strategies' states of all rows."""

    def __init__(
        self,
        *,
        cpu_half_life: float,
        memory_half_life: float,
        rules: MemoryRules,
        state_rules: Mapping[str, StateRules],
        interval_seconds: float,
    ) -> None:
        self.cpu = Histograms(0.01, cpu_half_life)  # In cores.
        self.memory = Histograms(1e7, memory_half_life)  # In bytes.
        # By name, for the strategies that keep any.
        self.states = {
            name: StrategyState(each, interval_seconds, self.cpu, self.memory)
            for name, each in state_rules.items()
        }
        self.default_rules = rules
        self.interval_seconds = interval_seconds
        self.rows: dict[Ref, dict[str, int]] = {}
        # Times and the count are of CPU samples. `changes` goes up with whatever is worth saving.
        self.facts = Table(
            first_at=math.inf,
            last_at=-math.inf,
            first_live_at=math.inf,
            # Unlike the others, this one is of either resource.
            sampled_by=math.inf,
            count=0,
            changes=0,
            interval=float(rules.interval_seconds),
            # The latest kill that was too far above all usage to be believed. It is not saved.
            doubted_at=-math.inf,
            window=float(rules.window_seconds),
            **HIGHEST_COLUMNS,
            **FLOOR_COLUMNS,
        )
        self.highest = HighestMemory(self.facts)
        self.totals = TotalCpu()
        # The least millicores and bytes that its pods have requested, if a setting has asked.
        self.lowest_requests: dict[int, tuple[int, int]] = {}
        self._streams = Table(
            row=0,
            # That of its samples; 0 if they do not come by key.
            key=0,
            started_at=-math.inf,
            cpu_at=-math.inf,
            millis=-1.0,
            cpu_limit=0.0,
            memory_at=-math.inf,
            interval_end=-math.inf,
            peak=_NO_PEAK,
            used_peak=0.0,
        )
        self._rules: dict[int, MemoryRules] = {}
        self._floors = OomFloors(self.facts)
        # The time that checkpoints and Prometheus have accounted for.
        self._covered: dict[int, Spans] = {}

    def empty_copy(self) -> "History":
        return History(
            cpu_half_life=self.cpu.half_life,
            memory_half_life=self.memory.half_life,
            rules=self.default_rules,
            state_rules={name: state.rules for name, state in self.states.items()},
            interval_seconds=self.interval_seconds,
        )

    def row(self, workload: Ref, container: str) -> int:
        rows = self.rows.setdefault(workload, {})
        if container not in rows:
            rows[container] = self.facts.allocate()
            self.cpu.reserve(self.facts.capacity)
            self.memory.reserve(self.facts.capacity)
            for state in self.states.values():
                state.reserve(self.facts.capacity)
        return rows[container]

    def containers(self, workload: Ref | None) -> dict[str, int]:
        """Its rows, by container name."""
        return self.rows.get(workload, {}) if workload else {}

    def forget(self, workload: Ref, container: str) -> None:
        """The row's streams must have been closed."""
        row = self.rows[workload].pop(container)
        if not self.rows[workload]:
            del self.rows[workload]
        self.cpu.clear(row)
        self.memory.clear(row)
        for state in self.states.values():
            state.drop(np.array([row]))
        self.facts.release(row)
        self._rules.pop(row, None)
        self._floors.forget(row)
        self._covered.pop(row, None)
        self.highest.forget(row)
        self.totals.forget(row)
        self.lowest_requests.pop(row, None)

    def covered(self, row: int) -> Spans:
        live = float(self.facts["first_live_at"][row]), float(self.facts["last_at"][row])
        return merged([*self._covered.get(row, ()), *([live] if math.isfinite(live[0]) else [])])

    def rules(self, row: int) -> MemoryRules:
        return self._rules.get(row, self.default_rules)

    def set_rules(self, row: int, rules: MemoryRules) -> None:
        if rules != self.rules(row):
            self._rules[row] = rules
            self.facts["interval"][row] = rules.interval_seconds
            self.facts["window"][row] = rules.window_seconds
            self._floors.outdate(row)

    def follow_settings(self, chosen: Iterable[tuple[Settings | None, Iterable[int]]]) -> None:
        """Once a pass. Rows whose settings cannot be told (None) go on learning as they did.

        A row that is named twice takes the later half-lives, and follows both strategies.
        """
        current = np.array([self.cpu.half_lives, self.memory.half_lives])
        wanted = current.copy()
        named, unknown = np.zeros((2, wanted.shape[1]), bool)
        using = {name: np.zeros_like(named) for name in self.states}
        for choice, alike in groupby(chosen, lambda each: self._choice_in(each[0])):
            rows = np.array([row for _, own in alike for row in own], np.int64)
            if choice is None:
                wanted[:, rows], unknown[rows] = current[:, rows], True
                continue
            strategy, (wanted[0, rows], wanted[1, rows]) = choice
            named[rows] = True
            if strategy in using:
                using[strategy][rows] = True
        changed = (wanted != current).any(axis=0)
        for pair in np.unique(wanted[:, changed], axis=1).T:
            self.set_half_lives(np.flatnonzero(changed & (pair == wanted.T).all(axis=1)), *pair)
        for name, uses in using.items():
            self.states[name].count_down(np.flatnonzero(named & ~unknown & ~uses))
            self.states[name].follow(np.flatnonzero(uses), self.facts["first_at"][uses])

    def _choice_in(self, settings: Settings | None) -> tuple[str, tuple[float, float]] | None:
        return None if settings is None else (settings.strategy, self.half_lives_for(settings))

    def half_lives_for(self, settings: Settings) -> tuple[float, float]:
        cpu, memory = settings.cpu_half_life, settings.memory_half_life
        return cpu or self.cpu.half_life, memory or self.memory.half_life

    def half_lives(self, row: int) -> tuple[float, float] | None:
        """Of CPU and memory, unless they are the flags'."""
        own = float(self.cpu.half_lives[row]), float(self.memory.half_lives[row])
        return None if own == (self.cpu.half_life, self.memory.half_life) else own

    def set_half_lives(self, rows: Ints, cpu_seconds: float, memory_seconds: float) -> None:
        """What has been learned stays, and fades at the new pace from the last sample on."""
        last_at = self.facts["last_at"]
        self.cpu.set_half_life(rows, cpu_seconds, last_at[rows])
        # An open peak is weighed again, or the higher one that replaces it could not take it out.
        owners, peaks, ends = (self._streams[name] for name in ("row", "peak", "interval_end"))
        still_open = np.isin(owners, rows) & (ends > last_at[owners])
        samples = owners[still_open], peaks[still_open], ends[still_open], PEAK_WEIGHT
        self.memory.subtract(*samples)
        self.memory.set_half_life(rows, memory_seconds, last_at[rows])
        self.memory.add(*samples)

    def open_stream(self, row: int, key: int = 0) -> int:
        stream = self._streams.allocate()
        self._streams["row"][stream], self._streams["key"][stream] = row, key
        return stream

    def streams_for(self, keys: Ints, batches: int) -> Iterator[tuple[Ints, Ints]]:
        """The streams that have one of these keys, and the last place at which each finds it.

        Those of one row are in one batch, since a strategy's state takes in its replicas at once.
        """
        order = keys.argsort(kind="stable")
        ordered, own = keys[order], self._streams["key"]
        for batch in range(batches):
            streams = np.flatnonzero((self._streams["row"] % batches == batch) & (own != 0))
            places = order[ordered.searchsorted(own[streams], side="right") - 1]
            found = keys[places] == own[streams]
            yield streams[found], places[found]

    def resume_stream(self, stream: int, counted_until: float, peak: Peak | None) -> None:
        """Carry on where a checkpoint left off, so that nothing is counted twice."""
        self._streams["cpu_at"][stream] = counted_until
        if peak:
            self._streams["interval_end"][stream] = peak.interval_end
            self._streams["peak"][stream] = peak.bytes
            self._streams["used_peak"][stream] = peak.used_bytes

    def note_start(self, stream: int, at: float) -> None:
        self._streams["started_at"][stream] = at

    def note_cpu_limits(self, streams: Ints | int, millis: Floats | float) -> None:
        """Those that the next samples are under; 0 where there is none."""
        self._streams["cpu_limit"][streams] = millis

    def latest_cpu(self, stream: int) -> tuple[float, float]:
        """The time and the millicores, which are negative if there has been no sample."""
        return self._streams["cpu_at"].item(stream), self._streams["millis"].item(stream)

    def close_stream(self, stream: int) -> None:
        self._streams.release(stream)

    def rows_of(self, streams: Ints) -> Ints:
        rows: Ints = self._streams["row"][streams]
        return rows

    def add_cpu(self, streams: Ints, times: Floats, millis: Floats, *, minutes: int = 1) -> Bools:
        """Each stands for so many samples. Gives which were accepted, as `add_memory` does."""
        fresh: Bools = (times > self._streams["cpu_at"][streams]) & (millis >= 0)
        streams, times, millis = streams[fresh], times[fresh], millis[fresh]
        self._streams["cpu_at"][streams] = times
        self._streams["millis"][streams] = millis
        for state in self.states.values():
            feed_cpu(state, self._streams, streams)
        rows = self.rows_of(streams)
        self.cpu.add(rows, millis / 1000, times, CPU_WEIGHT * minutes)
        np.minimum.at(self.facts["first_at"], rows, times)
        np.minimum.at(self.facts["first_live_at"], rows, times)
        np.minimum.at(self.facts["sampled_by"], rows, times)
        np.maximum.at(self.facts["last_at"], rows, times)
        np.add.at(self.facts["count"], rows, minutes)
        self.facts["changes"][rows] += 1
        return fresh

    def add_memory(self, streams: Ints, times: Floats, used_bytes: Floats) -> Bools:
        fresh: Bools = (times >= self._streams["memory_at"][streams]) & (used_bytes >= 0)
        streams, times, used_bytes = streams[fresh], times[fresh], used_bytes[fresh]
        self._streams["memory_at"][streams] = times
        rows = self.rows_of(streams)
        np.minimum.at(self.facts["sampled_by"], rows, times)
        for state in self.states.values():
            feed_memory(state, rows, times, used_bytes)
        self.highest.add(rows, times, used_bytes)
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
        rules, floors = self.rules(row), self.floors(row, now=oom.at)
        seen, doubted_at = self.highest.bytes_of(row, now=oom.at), self.facts["doubted_at"]
        oom, doubted_at[row] = as_believed(oom, seen, doubted_at.item(row))
        self.highest.add_one(row, oom.at, oom.used_bytes)
        if oom.at < self._streams["memory_at"][stream] - rules.interval_seconds:
            return None
        need = memory_need(oom, self._streams["used_peak"][stream], rules.bump, floors)
        self._raise_peaks(np.array([stream]), np.array([oom.at]), np.array([float(need)]))
        self._floors.add(row, Floor(oom.at, need, oom.child), now=oom.at)
        for state in self.states.values():
            state.add_kill(row, oom.limit_hit_bytes, need)
        self.facts["changes"][row] += 1
        return need

    def floors(self, row: int, *, now: float) -> list[Floor]:
        return self._floors.of(row, now=now)

    def floor_bytes(self, rows: Ints, *, now: float) -> tuple[Ints, Ints]:
        return self._floors.highest_bytes(rows, now=now)

    def snapshot(self, row: int, streams: dict[str, int], *, now: float) -> Snapshot:
        """`streams` are the row's, by pod name."""
        own = np.fromiter(streams.values(), np.int64)
        still_open = self._streams["interval_end"][own] > now
        own, pods = own[still_open], compress(streams, still_open.tolist())
        ends, sizes, used = (self._streams[name][own] for name in _PEAK_COLUMNS)
        peaks = map(Peak, ends.tolist(), sizes.tolist(), used.tolist())
        count = int(self.facts["count"][row])
        first_at, last_at = (float(self.facts[name][row]) for name in ("first_at", "last_at"))
        return Snapshot(
            cpu=self.cpu.take(row),
            memory=self.memory.take(row, less=(sizes, ends)),
            first_at=first_at if math.isfinite(first_at) else None,
            last_at=last_at if math.isfinite(last_at) else None,
            count=count,
            peaks=dict(zip(pods, peaks, strict=True)),
            floors=self.floors(row, now=now),
            covered=self.covered(row),
            half_lives=self.half_lives(row),
            states={name: it for name, each in self.states.items() if (it := each.take(row))},
            sampled_by=float(self.facts["sampled_by"][row]),
            highest=self.highest.marks(row, now=now),
            lowest_requests=self.lowest_requests.get(row, (0, 0)),
            total_cpu=self.totals.take(row, now=now),
        )

    def merge(self, row: int, saved: Snapshot, *, new: bool = False) -> None:
        """It is `new` if no checkpoint holds it yet."""
        self.facts["changes"][row] += new
        covered = saved.covered
        if saved.half_lives != self.half_lives(row):  # Until the next `follow_settings`.
            own = saved.half_lives or (self.cpu.half_life, self.memory.half_life)
            self.set_half_lives(np.array([row]), *own)
        for name, state in saved.states.items():
            self.states[name].merge(row, state)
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
        self.facts["sampled_by"][row] = min(self.facts["sampled_by"][row], saved.sampled_by)
        self.highest.merge(row, saved.used)
        self.totals.merge(row, saved.total_cpu)
        if any(saved.lowest_requests):
            self.lowest_requests[row] = saved.lowest_requests
        for floor in saved.floors:
            self._floors.add(row, floor)

    def _raise_peaks(self, streams: Ints, times: Floats, values: Floats) -> Bools:
        """Each stream has one sample an interval in the histogram: its peak so far."""
        rows = self.rows_of(streams)
        ends, peaks = self._streams["interval_end"][streams], self._streams["peak"][streams]
        over = times >= ends
        replaced = ~over & (values > peaks)
        new: Bools = over | replaced
        if not new.any():
            return new
        self.memory.subtract(rows[replaced], peaks[replaced], ends[replaced], PEAK_WEIGHT)

        # Intervals start at the stream's first sample, and follow each other without gaps.
        interval = self.facts["interval"][rows]
        ends = np.where(np.isfinite(ends), ends, times)
        ends = np.where(over, ends + (np.floor((times - ends) / interval) + 1) * interval, ends)
        self._streams["interval_end"][streams] = ends
        self._streams["used_peak"][streams[over]] = 0

        self.memory.add(rows[new], values[new], ends[new], PEAK_WEIGHT)
        self._streams["peak"][streams[new]] = values[new]
        self.facts["changes"][rows[new]] += 1
        return new
