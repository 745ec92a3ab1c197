"""From points to what a workload's history gains. Nothing here touches the live history."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from recommender.history.coverage import Spans, merged, seconds_within, uncovered
from recommender.history.highest import Mark, lasting, slot_seconds
from recommender.history.history import CPU_WEIGHT, PEAK_WEIGHT, History, MemoryRules, Snapshot
from recommender.history.oom import Floor, Oom, as_believed, memory_need
from recommender.history.table import Bools, Floats
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.reader import Key, Page, Usage
from recommender.sources.prometheus.timeline import Timeline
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
    def starts(self) -> list[float]:
        needs = [*self.containers.values(), *([self.others] if self.others else [])]
        return [start for each in needs for start in each.starts]

    @property
    def since(self) -> float | None:
        return min(self.starts, default=None)


@dataclass(frozen=True, slots=True)
class BackfillResult:
    """What Prometheus adds to one container of one workload."""

    workload: Ref
    container: str
    snapshot: Snapshot
    # By pod: memory from within the interval of its open peak, which is not another peak.
    open_peaks: dict[str, float]
    # By strategy, what has yet to be replayed to give the snapshot its states.
    timelines: dict[str, Timeline]


@dataclass(slots=True, eq=False)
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
    floors: list[Floor] = field(default_factory=list)
    open_peaks: dict[str, float] = field(default_factory=dict)
    highest: tuple[Mark, ...] = ()
    doubted_at: float = -np.inf
    totals: TotalsBuilder | None = None


# A row, and one of its pods.
_Line = tuple[_PendingRow, str]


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
        # By row, pod and the end of an interval, the highest memory in that interval.
        self._peaks: dict[tuple[int, str, float], float] = {}

    def add(self, page: Page) -> None:
        times = page.piece.times
        first = int(self._grid.places(times)[0])
        points = slice(first, first + len(times))
        for lines, cores in self._lines(page.cpu):
            self._add_cpu(lines, times, cores)
            _feed_cpu(lines, times, points, np.minimum(cores * 1000, MOST_AMOUNT))
        for lines, used_bytes in self._lines(page.memory):
            self._add_memory(lines, times, points, np.minimum(used_bytes, MOST_AMOUNT))
        for kill in page.kills:
            self._add_kill(*kill)
        if page.last:
            self._close_pods()

    def results(self) -> list[BackfillResult]:
        results = []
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
                sampled_by=float(row.sampled_by),
                highest=row.highest,
                total_cpu=row.totals.hours() if row.totals else (),
            )
            results.append(
                BackfillResult(workload, container, snapshot, row.open_peaks, row.timelines)
            )
        return results

    def _lines(self, usage: Usage) -> Iterator[tuple[list[_Line], Floats]]:
        """The lines that some row wants, in groups whose rows have the same rules."""
        groups: dict[MemoryRules, dict[tuple[_PendingRow, int], str]] = {}
        for number, key in enumerate(usage.keys):
            for row in self._rows_of(key):
                groups.setdefault(row.need.rules, {})[row, number] = key[0]
        for group in groups.values():
            lines = [(row, pod) for (row, _), pod in group.items()]
            yield lines, usage.values[[number for _, number in group]]

    def _new_seconds(self, lines: list[_Line], times: Floats, values: Floats) -> Floats:
        """For each value, how much of its step the row has not seen. 0 where there is none."""
        spans, starts = [row.need.spans for row, _ in lines], times - self._grid.step
        within = {each: seconds_within(each, starts, times) for each in set(spans)}
        return np.where(values >= 0, [within[each] for each in spans], 0)

    def _add_cpu(self, lines: list[_Line], times: Floats, cores: Floats) -> None:
        # A point stands for a sample a minute, less the minutes that the row has seen.
        step, minutes = self._grid.step, self._new_seconds(lines, times, cores) / MINUTE
        new = minutes > 0
        firsts, lasts = times[new.argmax(axis=1)], times[::-1][new[:, ::-1].argmax(axis=1)]
        summaries = np.array([minutes.sum(axis=1), firsts, lasts]).T.tolist()
        for (row, _), (total, first, last) in zip(lines, summaries, strict=True):
            if total:
                row.minutes += total
                row.sampled_by = min(row.sampled_by, first)
                row.first_at = min(row.first_at, max(first - step, row.need.spans[0][0]))
                row.last_at = max(row.last_at, min(last, row.need.spans[-1][1]))
        numbers, points = np.nonzero(new)
        rows = np.array([row.index for row, _ in lines])[numbers]
        # Whole millicores, as live samples are. Rounded first, since rates are a hair off.
        millis = np.ceil(np.round(np.minimum(cores[new], MOST_AMOUNT / 1000) * 1000, 3))
        weights = minutes[new] * CPU_WEIGHT
        self._scratch.cpu.add(rows, millis / 1000, times[points] - step / 2, weights)

    def _add_memory(
        self, lines: list[_Line], times: Floats, points: slice, used_bytes: Floats
    ) -> None:
        new = self._raise(lines, times, used_bytes)
        self._note_used(lines, times, np.where(new[:, None], used_bytes, np.nan))
        firsts = np.where(new, times[(used_bytes >= 0).argmax(axis=1)], np.inf)
        for (row, _), first in zip(lines, firsts.tolist(), strict=True):
            row.sampled_by = min(row.sampled_by, first)
        for timeline, numbers in _by_timeline(lines).items():
            timeline.add_memory(points, used_bytes[numbers])

    def _add_kill(self, key: Key, seen: Oom, used_bytes: float) -> None:
        """The need comes from the sizes of that time alone, so reading it again adds nothing."""
        for row in self._rows_of(key):
            most = max([used_bytes, *(each for _, each in row.highest)])
            oom, row.doubted_at = as_believed(seen, most, row.doubted_at)
            need = memory_need(oom, used_bytes, row.need.rules.bump, [])
            lines, times = [(row, key[0])], np.array([oom.at])
            if self._raise(lines, times, np.array([[need]], float)).any():
                row.floors.append(Floor(oom.at, need, oom.child))
                self._note_used(lines, times, np.array([[oom.used_bytes]], float))
            for timeline in row.timelines.values():
                timeline.add_kill(oom.at, oom.limit_hit_bytes, need)

    def _raise(self, lines: list[_Line], times: Floats, values: Floats) -> Bools:
        """Gives for each line whether any of its points was new to the row."""
        grid, interval = self._grid, lines[0][0].need.rules.interval_seconds
        new = self._new_seconds(lines, times, values) > 0
        open_since = np.array([[row.need.open_since.get(pod, np.inf)] for row, pod in lines])
        still_open = new & (times - grid.step / 2 >= open_since)
        for number in np.flatnonzero(still_open.any(axis=1)).tolist():
            (row, pod), most = lines[number], values[number, still_open[number]].max()
            row.open_peaks[pod] = max(row.open_peaks.get(pod, 0.0), most)
        # Intervals are counted back from the end.
        ends = grid.end - np.floor((grid.end - times) / interval) * interval
        for number, end, most in _highest_by(ends, np.where(new & ~still_open, values, np.nan)):
            row, pod = lines[number]
            self._peaks[row.index, pod, end] = max(self._peaks.get((row.index, pod, end), 0), most)
        any_new: Bools = np.any(new, axis=1)
        return any_new

    def _note_used(self, lines: list[_Line], times: Floats, used_bytes: Floats) -> None:
        window = lines[0][0].need.rules.window_seconds
        seconds, marks = slot_seconds(window), defaultdict(list)
        for number, end, most in _highest_by(np.ceil(times / seconds) * seconds, used_bytes):
            if end > self._grid.end - window:
                marks[lines[number][0]].append((end, math.ceil(most)))
        for row, found in marks.items():
            row.highest = lasting([*row.highest, *found])

    def _close_pods(self) -> None:
        if self._peaks:
            rows, _, ends = map(np.array, zip(*self._peaks, strict=True))
            self._scratch.memory.add(rows, np.array([*self._peaks.values()]), ends, PEAK_WEIGHT)
        self._peaks.clear()

    def _rows_of(self, key: Key) -> Iterable[_PendingRow]:
        pod, container = key
        for workload in self._workloads_of.get(pod, ()):
            if row := self._rows.get((workload, container)) or self._new_row(workload, container):
                yield row

    def _new_row(self, workload: Ref, container: str) -> _PendingRow | None:
        request = self._requests[workload]
        need = request.containers.get(container, request.others)
        if not (need and need.starts):
            return None
        index = self._scratch.row(workload, container)
        if need.half_lives:
            self._scratch.set_half_lives(np.array([index]), *need.half_lives)
        timelines = {name: Timeline(self._grid, spans) for name, spans in need.state_spans.items()}
        row = self._rows[workload, container] = _PendingRow(index, need, timelines)
        if need.total_spans:
            row.totals = TotalsBuilder(self._grid, need.total_spans[0][0])
        return row


def _feed_cpu(lines: list[_Line], times: Floats, points: slice, millis: Floats) -> None:
    """To the timelines and the totals, which only some rows have."""
    for timeline, numbers in _by_timeline(lines).items():
        timeline.add_cpu([lines[number][1] for number in numbers], points, millis[numbers])
    for number, (row, pod) in enumerate(lines):
        if row.totals:
            seen = millis[number] >= 0
            row.totals.add(pod, times[seen], millis[number, seen])


def _by_timeline(lines: list[_Line]) -> dict[Timeline, list[int]]:
    """The numbers of the lines that feed each."""
    numbers = defaultdict(list)
    for number, (row, _) in enumerate(lines):
        for timeline in row.timelines.values():
            numbers[timeline].append(number)
    return numbers


def _highest_by(ends: Floats, values: Floats) -> Iterator[tuple[int, float, float]]:
    """Each line's number, with each of its columns' `ends` and the highest value that has it."""
    distinct, firsts = np.unique(ends, return_index=True)
    highest = np.fmax.reduceat(values, firsts, axis=1)
    numbers, places = found = np.nonzero(highest >= 0)
    return zip(numbers.tolist(), distinct[places].tolist(), highest[found].tolist(), strict=True)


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
