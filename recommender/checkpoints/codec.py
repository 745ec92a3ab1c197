"""A checkpoint's content.

`status` is upstream's format v3, so that history survives a move in either direction. What v3 has
no room for is in one annotation, which counts only while `status` is still the one written with it.
"""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta as Limits
from msgspec import Raw, Struct, field

from recommender.history.coverage import merged
from recommender.history.highest import lasting
from recommender.history.histograms import BUCKETS, EPSILON, NEVER, Histogram
from recommender.history.history import CPU_WEIGHT, PEAK_WEIGHT, History, Peak, Snapshot
from recommender.history.oom import Floor
from recommender.history.strategy_state import SavedState
from recommender.history.totals import Hour, as_stored
from vpa.kube.wire.common import Meta, Wire
from vpa.model.resources import MOST_AMOUNT
from vpa.model.times import DAY, HOUR, format_instant, seconds

STATE_ANNOTATION = "snug.vpa/state"

_VERSION = "v3"
_STATE_VERSION = 1
_HEAVIEST = 10_000
_MOST_PEAKS = 1000  # Annotations may hold 256 KiB in all.
# Clocks differ, but a time further ahead than this is damage.
FUTURE_SECONDS = 30 * DAY

_T = TypeVar("_T")
_Bytes = Annotated[int, Limits(ge=0, le=MOST_AMOUNT)]
_Seconds = Annotated[float, Limits(ge=1, le=1e10)]
_Millis = _Bytes
_Minutes = Annotated[int, Limits(ge=1, le=60)]
_Replicas = Annotated[float, Limits(ge=1, le=1e9)]
_HpaField = Annotated[int, Limits(ge=0, lt=2**31)]


class _Histogram(Wire):
    reference_timestamp: datetime | None = None
    bucket_weights: (
        dict[Annotated[int, Limits(ge=0, lt=BUCKETS)], Annotated[int, Limits(ge=0, lt=2**32)]]
        | None
    ) = None
    total_weight: Annotated[float, Limits(ge=0)] = 0.0


class _Status(Wire):
    version: str = ""
    last_update_time: datetime | None = None
    first_sample_start: datetime | None = None
    last_sample_start: datetime | None = None
    total_samples_count: Annotated[int, Limits(ge=0, le=2**53)] = 0
    cpu_histogram: _Histogram = field(default_factory=_Histogram)
    memory_histogram: _Histogram = field(default_factory=_Histogram)


class _State(Struct, rename="camel", omit_defaults=True):
    """The annotation. Beside these keys, a strategy that keeps state has one under its name."""

    version: int
    written: datetime
    # By pod: the interval's end, the peak, and the peak without OOM bumps.
    peaks: dict[str, tuple[float, _Bytes, _Bytes]] = {}
    # When the kill was, and the need that it showed.
    floors: list[tuple[float, _Bytes]] = []
    # The stretches of time that are accounted for, unless that is from first to last sample.
    covered: list[tuple[float, float]] = []
    # The VPA's reset annotation that has been obeyed.
    reset: str = ""
    # Those by which the CPU and memory histograms are weighted, unless they are the flags'.
    half_lives: tuple[_Seconds, _Seconds] | None = None
    # Those of `floors` that come from a child process. A reader without this key keeps the floor.
    child_floors: list[tuple[float, _Bytes]] = []
    # The end of a stretch of time, and the most that any replica really used in it.
    highest: list[tuple[float, _Bytes]] = []
    # The least millicores and bytes that pods have requested, for `pod-minimums: if-needed`.
    lowest_requests: tuple[_Bytes, _Bytes] | None = None
    # The fields of each `Hour`, for `hpa: size`.
    total_cpu: list[
        tuple[
            Annotated[int, Limits(ge=0, le=10**7)],
            _Minutes,
            _Millis,
            _Replicas,
            _Millis,
            _Millis,
            _Millis,
            Annotated[int, Limits(ge=0, le=1)],
            _HpaField,
            _HpaField,
            _HpaField,
            _HpaField,
        ]
    ] = []


class _Spec(Wire):
    vpa_object_name: str = ""
    container_name: str = ""


class Checkpoint(Wire):
    """An object from the API server, with its status not yet looked into."""

    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: Raw = Raw(b"{}")


@dataclass(frozen=True, slots=True)
class Loaded:
    """A checkpoint's history, decoded."""

    snapshot: Snapshot
    written_at: float


def encode(snapshot: Snapshot, *, now: float, reset: str = "") -> tuple[dict[str, Any], str]:
    """The status and the annotation."""
    written = format_instant(now)
    status = {
        "version": _VERSION,
        "lastUpdateTime": written,
        "firstSampleStart": _instant(snapshot.first_at),
        "lastSampleStart": _instant(snapshot.last_at),
        "cpuHistogram": _encode_histogram(snapshot.cpu),
        "memoryHistogram": _encode_histogram(snapshot.memory),
    } | ({"totalSamplesCount": snapshot.count} if snapshot.count else {})
    highest = sorted(snapshot.peaks.items(), key=lambda item: -item[1].bytes)[:_MOST_PEAKS]
    unbroken = snapshot.covered == ((snapshot.first_at, snapshot.last_at),)
    state = _State(
        _STATE_VERSION,
        datetime.fromisoformat(written),
        {pod: (p.interval_end, int(p.bytes), int(p.used_bytes)) for pod, p in highest},
        [(floor.at, floor.need_bytes) for floor in snapshot.floors],
        [] if unbroken else list(snapshot.covered),
        reset,
        snapshot.half_lives,
        [(floor.at, floor.need_bytes) for floor in snapshot.floors if floor.child],
        list(snapshot.highest),
        snapshot.lowest_requests if any(snapshot.lowest_requests) else None,
        total_cpu=[as_stored(hour) for hour in snapshot.total_cpu],
    )
    strategies = {name: each.as_fields() for name, each in snapshot.states.items()}
    whole = msgspec.to_builtins(state) | strategies if strategies else state
    return status, msgspec.json.encode(whole).decode()


def decode(checkpoint: Checkpoint, history: History, *, now: float) -> Loaded:
    """Raises ValueError if it cannot be used."""
    try:
        status = msgspec.json.decode(checkpoint.status, type=_Status)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    if status.version != _VERSION:
        raise ValueError(f"its version is {status.version!r}, not {_VERSION!r}")
    written_at, first_at, last_at = (
        None if at is None or at <= NEVER else at if at < now + FUTURE_SECONDS else now
        for at in map(
            seconds, (status.last_update_time, status.first_sample_start, status.last_sample_start)
        )
    )
    latest = max((at for at in (written_at, last_at) if at is not None), default=now)
    count = status.total_samples_count
    state, strategies = _state_of(checkpoint, status, history)
    cpu_life, memory_life = state.half_lives or (history.cpu.half_life, history.memory.half_life)
    snapshot = Snapshot(
        cpu=_decode_histogram(status.cpu_histogram, cpu_life, latest, count * CPU_WEIGHT),
        memory=_decode_histogram(
            status.memory_histogram,
            memory_life,
            latest + history.default_rules.interval_seconds,
            count * PEAK_WEIGHT,
        ),
        first_at=first_at,
        last_at=last_at,
        count=count,
        peaks={pod: Peak(*peak) for pod, peak in state.peaks.items() if _sane(peak[0], now)},
        floors=[
            Floor(*floor, child=floor in state.child_floors)
            for floor in state.floors
            if _sane(floor[0], now)
        ],
        covered=merged((a, b) for a, b in state.covered if a <= b and _sane(b, now)),
        half_lives=state.half_lives,
        states=strategies,
        highest=lasting(mark for mark in state.highest if _sane(mark[0], now)),
        lowest_requests=state.lowest_requests or (0, 0),
        total_cpu=tuple(Hour(*each) for each in state.total_cpu if each[0] * HOUR < now + DAY),
    )
    sampled_by = _sampled_by(snapshot, latest, history.default_rules.interval_seconds)
    return Loaded(replace(snapshot, sampled_by=sampled_by), latest)


def reset_of(checkpoint: Checkpoint) -> str:
    """Unlike the rest of the annotation, this stays true whoever has written the status since."""
    state = _read_annotation(checkpoint, _State)
    return state.reset if state else ""


def _sampled_by(snapshot: Snapshot, written_at: float, interval_seconds: float) -> float:
    """The format dates only CPU samples, but a pod's first interval begins at its first memory."""
    times = [peak.interval_end - interval_seconds for peak in snapshot.peaks.values()]
    if snapshot.first_at is not None:
        times.append(snapshot.first_at)
    if times or snapshot.cpu.total or snapshot.memory.total:
        times.append(written_at)
    return min(times, default=math.inf)


def _sane(at: float, now: float) -> bool:
    return 0 < at < now + 12 * FUTURE_SECONDS


def _state_of(
    checkpoint: Checkpoint, status: _Status, history: History
) -> tuple[_State, dict[str, SavedState]]:
    state = _read_annotation(checkpoint, _State)
    if not (state and state.version == _STATE_VERSION and state.written == status.last_update_time):
        return _State(_STATE_VERSION, datetime.fromisoformat(format_instant(0))), {}
    keys = _read_annotation(checkpoint, dict[str, Any]) or {}
    found = ((name, each.read(keys[name])) for name, each in history.states.items() if name in keys)
    return state, {name: saved for name, saved in found if saved}


def _read_annotation(checkpoint: Checkpoint, kind: type[_T]) -> _T | None:
    text = (checkpoint.metadata.annotations or {}).get(STATE_ANNOTATION, "")
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return None


def _instant(at: float | None) -> str | None:
    return None if at is None or at <= NEVER else format_instant(at)


def _encode_histogram(histogram: Histogram) -> dict[str, Any]:
    encoded: dict[str, Any] = {"referenceTimestamp": _instant(histogram.reference)}
    occupied = (histogram.weights >= EPSILON).nonzero()[0]
    if len(occupied):
        low, high = int(occupied[0]), int(occupied[-1])
        weights = histogram.weights[low : high + 1]
        scaled = np.floor(weights * (_HEAVIEST / weights.max()) + 0.5).astype(int).tolist()
        encoded["bucketWeights"] = {str(n): w for n, w in enumerate(scaled, low) if w}
    if histogram.total:
        encoded["totalWeight"] = histogram.total
    return encoded


def _decode_histogram(
    wire: _Histogram, half_life: float, latest: float, sample_weights: float
) -> Histogram:
    """A reference far ahead, or a weight that no samples could have reached, would make every new
    sample count for nothing. Both are brought back into range, which keeps the shape."""
    reference = seconds(wire.reference_timestamp) or NEVER
    stored = wire.bucket_weights or {}
    if reference > latest + FUTURE_SECONDS:
        reference = latest
    half_lives = min(max(0.0, (latest - reference) / half_life), 110)
    possible = max(1.0, sample_weights) * math.exp2(half_lives)
    total = wire.total_weight if wire.total_weight < 1000 * possible else math.exp2(half_lives)
    weights = np.zeros(BUCKETS)
    if not any(stored.values()):
        return Histogram(weights, 0.0, reference)
    weights[list(stored)] = np.array(list(stored.values())) * (total / sum(stored.values()))
    return Histogram(weights, total, reference)
