"""From points to what a workload's history gains. Nothing here touches the live history."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from recommender.history.coverage import Spans, merged, seconds_within, uncovered
from recommender.history.highest import Mark, lasting, slot_seconds
from recommender.history.history import CPU_WEIGHT, PEAK_WEIGHT, History, MemoryRules, Snapshot
from recommender.history.oom import Floor, Oom, as_believed, memory_need
from recommender.history.strategy_state import SavedState
from recommender.history.table import Floats
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.reader import Key, Page, Points
from recommender.sources.prometheus.timeline import Timeline, replay
from recommender.sources.prometheus.totals import TotalsBuilder
from vpa.model.reference import Ref
from vpa.model.resources import MOST_AMOUNT
from vpa.model.settings import Settings
from vpa.model.times import MINUTE


@dataclass(frozen=True, slots=True)
class MissingHistory:
    """What one row lacks."""

    spans: Spans
    rules: MemoryRules
    # By pod, when the interval of its open memory peak began.
    open_since: Mapping[str, float] = field(default_factory=dict)
    half_lives: tuple[float, float] | None = None
    # By strategy, what its state lacks. After a switch to it, that is more than `spans`.
    state_spans: Mapping[str, Spans] = field(default_factory=dict)
    # The same for its total CPU.
    total_spans: Spans = ()

    @property
    def starts(self) -> list[float]:
        every = self.spans, self.total_spans, *self.state_spans.values()
        return [start for spans in every for start, _ in spans]


@dataclass(frozen=True, slots=True)
class BackfillRequest:
    """What one workload lacks."""

    workload: Ref
    containers: Mapping[str, MissingHistory]
    # For any other container, if there is no telling which the workload has.
    others: MissingHistory | None

    @property
    def since(self) -> float | None:
        needs = [*self.containers.values(), *([self.others] if self.others else [])]
        return min((start for each in needs for start in each.starts), default=None)


@dataclass(frozen=True, slots=True)
class BackfillResult:
    """What Prometheus adds to one container of one workload."""

    workload: Ref
    container: str
    snapshot: Snapshot
    # By pod: memory from within the interval of its open peak, which is not another peak.
    open_peaks: dict[str, float]


@dataclass(slots=True)
class _PendingRow:
    """One row's points so far, as far as the scratch history does not hold them."""

    index: int
    need: MissingHistory
    # By strategy.
    timelines: dict[str, Timeline]
    minutes: float = 0.0
    first_at: float = np.inf
    last_at: float = -np.inf
    # The end of its first step with a point, which may be long after `first_at`.
    sampled_by: float = np.inf
    states: dict[str, SavedState] = field(default_factory=dict)
    floors: list[Floor] = field(default_factory=list)
    open_peaks: dict[str, float] = field(default_factory=dict)
    highest: tuple[Mark, ...] = ()
    doubted_at: float = -np.inf
    totals: TotalsBuilder | None = None


class BackfillBuilder:
    """Gathers the points of some workloads in a history of its own, to be merged when whole."""

    def __init__(
        self,
        scratch: History,
        grid: Grid,
        requests: Iterable[BackfillRequest],
        workloads_of: Mapping[str, list[Ref]],
    ) -> None:
        self._scratch = scratch
        self._grid = grid
        self._requests = {request.workload: request for request in requests}
        self._workloads_of = workloads_of
        self._rows: dict[tuple[Ref, str], _PendingRow] = {}
        # For each row and pod, the highest memory in each interval, counted back from the end.
        self._peaks: dict[tuple[int, str], tuple[_PendingRow, Floats]] = {}

    def add(self, page: Page) -> None:
        self._add_cpu(page.cpu)
        self._add_memory(page.memory)
        for kill in page.kills:
            self._add_kill(*kill)
        if page.last:
            self._close_pods()

    def results(self) -> list[BackfillResult]:
        results = []
        for name in self._scratch.states:
            rows = [row for row in self._rows.values() if name in row.timelines]
            learned = replay(self._scratch, name, [row.timelines[name] for row in rows], self._grid)
            for row, saved in zip(rows, learned, strict=True):
                row.states[name] = saved
        for (workload, container), row in self._rows.items():
            sampled = row.minutes > 0
            snapshot = Snapshot(
                cpu=self._scratch.cpu.take(row.index),
                memory=self._scratch.memory.take(row.index),
                first_at=float(row.first_at) if sampled else None,
                last_at=float(row.last_at) if sampled else None,
                count=round(row.minutes),
                peaks={},
                floors=row.floors,
                covered=merged(row.need.spans),
                half_lives=row.need.half_lives,
                states=row.states,
                sampled_by=float(row.sampled_by),
                highest=row.highest,
                total_cpu=row.totals.hours() if row.totals else (),
            )
            results.append(BackfillResult(workload, container, snapshot, row.open_peaks))
        return results

    def _add_cpu(self, found: Iterable[Points]) -> None:
        step, parts = self._grid.step, []
        for key, times, cores in found:
            for row in self._rows_of(key):
                for timeline in row.timelines.values():
                    timeline.add_cpu(key[0], times, np.minimum(cores * 1000, MOST_AMOUNT))
                if row.totals:
                    row.totals.add(key[0], times, np.minimum(cores * 1000, MOST_AMOUNT))
                # A point stands for a sample a minute, less the minutes that the row has seen.
                minutes = seconds_within(row.need.spans, times - step, times) / MINUTE
                new = minutes > 0
                if new.any():
                    at = times[new]
                    row.minutes += minutes.sum()
                    row.sampled_by = min(row.sampled_by, at[0])
                    row.first_at = min(row.first_at, max(at[0] - step, row.need.spans[0][0]))
                    row.last_at = max(row.last_at, min(at[-1], row.need.spans[-1][1]))
                    parts.append((np.full(len(at), row.index), cores[new], at, minutes[new]))
        if parts:
            rows, cores, times, minutes = map(np.concatenate, zip(*parts, strict=True))
            # Whole millicores, as live samples are. Rounded first, since rates are a hair off.
            millis = np.ceil(np.round(np.minimum(cores, MOST_AMOUNT / 1000) * 1000, 3))
            self._scratch.cpu.add(rows, millis / 1000, times - step / 2, minutes * CPU_WEIGHT)

    def _add_memory(self, found: Iterable[Points]) -> None:
        for key, times, used_bytes in found:
            used_bytes = np.minimum(used_bytes, MOST_AMOUNT)
            for row in self._rows_of(key):
                if self._raise(row, key[0], times, used_bytes):
                    row.sampled_by = min(row.sampled_by, times[0])
                    self._note_used(row, times, used_bytes)
                for timeline in row.timelines.values():
                    timeline.add_memory(times, used_bytes)

    def _add_kill(self, key: Key, seen: Oom, used_bytes: float) -> None:
        """The need comes from the sizes of that time alone, so reading it again adds nothing."""
        for row in self._rows_of(key):
            most = max([used_bytes, *(each for _, each in row.highest)])
            oom, row.doubted_at = as_believed(seen, most, row.doubted_at)
            need = memory_need(oom, used_bytes, row.need.rules.bump, [])
            if self._raise(row, key[0], np.array([oom.at]), np.array([float(need)])):
                row.floors.append(Floor(oom.at, need, oom.child))
                self._note_used(row, np.array([oom.at]), np.array([float(oom.used_bytes)]))
            for timeline in row.timelines.values():
                timeline.add_kill(oom.at, oom.limit_hit_bytes, need)

    def _note_used(self, row: _PendingRow, times: Floats, used_bytes: Floats) -> None:
        """The times are in order."""
        window = row.need.rules.window_seconds
        seconds = slot_seconds(window)
        ends = np.ceil(times / seconds) * seconds
        firsts = np.flatnonzero(np.append(True, ends[1:] != ends[:-1]))
        found = zip(
            ends[firsts].tolist(), np.fmax.reduceat(used_bytes, firsts).tolist(), strict=True
        )
        since = self._grid.end - window
        marks = [(end, math.ceil(most)) for end, most in found if end > since and most > 0]
        row.highest = lasting([*row.highest, *marks])

    def _close_pods(self) -> None:
        parts = []
        for row, peaks in self._peaks.values():
            back = np.flatnonzero(peaks >= 0)
            ends = self._grid.end - back * row.need.rules.interval_seconds
            parts.append((np.full(len(back), row.index), peaks[back], ends))
        self._peaks.clear()
        if parts:
            rows, values, ends = map(np.concatenate, zip(*parts, strict=True))
            self._scratch.memory.add(rows, values, ends, PEAK_WEIGHT)

    def _rows_of(self, key: Key) -> Iterable[_PendingRow]:
        pod, container = key
        for workload in self._workloads_of.get(pod, ()):
            request = self._requests[workload]
            need = request.containers.get(container, request.others)
            if need and need.starts:
                if (workload, container) not in self._rows:
                    index = self._scratch.row(workload, container)
                    if need.half_lives:
                        self._scratch.set_half_lives(np.array([index]), *need.half_lives)
                    timelines = {
                        name: Timeline(self._grid, spans)
                        for name, spans in need.state_spans.items()
                    }
                    row = self._rows[workload, container] = _PendingRow(index, need, timelines)
                    if need.total_spans:
                        row.totals = TotalsBuilder(self._grid, need.total_spans[0][0])
                yield self._rows[workload, container]

    def _raise(self, row: _PendingRow, pod: str, times: Floats, values: Floats) -> bool:
        """Gives whether any of the points was new to the row."""
        grid, interval = self._grid, row.need.rules.interval_seconds
        new = seconds_within(row.need.spans, times - grid.step, times) > 0
        still_open = new & (times - grid.step / 2 >= row.need.open_since.get(pod, np.inf))
        if still_open.any():
            row.open_peaks[pod] = max(row.open_peaks.get(pod, 0.0), values[still_open].max())
        closed = new & ~still_open
        if (row.index, pod) not in self._peaks:
            self._peaks[row.index, pod] = row, np.full(int(grid.seconds / interval) + 1, -1.0)
        peaks = self._peaks[row.index, pod][1]
        back = ((grid.end - times[closed]) / interval).astype(np.int64)
        np.maximum.at(peaks, np.clip(back, 0, len(peaks) - 1), values[closed])
        return bool(new.any())


def whole_history(history: History, settings: Settings, start: float, end: float) -> MissingHistory:
    """What a container lacks of which nothing is known, if it has these settings."""
    spans = ((start, end),)
    state_spans: dict[str, Spans] = {
        name: spans for name in history.states if name == settings.strategy
    }
    return MissingHistory(
        spans, history.default_rules, {}, history.half_lives_for(settings), state_spans
    )


def missing_history(
    history: History, row: int | None, open_since: Mapping[str, float], start: float, end: float
) -> MissingHistory:
    if row is None:
        return MissingHistory(((start, end),), history.default_rules)
    spans = uncovered(history.covered(row), start, end)
    state_spans = {
        name: ((start, end),) if row in state.unfilled else spans
        for name, state in history.states.items()
        if state.followed[row] and (spans or row in state.unfilled)
    }
    total_spans = spans if row in history.totals.followed else ()
    if row in history.totals.unfilled:
        total_spans = ((start, end),)
    return MissingHistory(
        spans, history.rules(row), open_since, history.half_lives(row), state_spans, total_spans
    )
