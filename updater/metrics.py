"""The updater's metrics: upstream's under their own names, and our own."""

from collections import Counter as Tally
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge

from updater.plan.actions import Action, Evict, Resize, Rollout
from updater.plan.candidates import Selection
from updater.plan.planner import Plan
from updater.progress.probation.state import Probation, Sign
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Mode
from vpa.model.reasons import Reason
from vpa.runtime.metrics import Steps

_PREFIX = "vpa_updater_"
_SIZE, _MODE, _VPA = "vpa_size_log2", "update_mode", ("vpa_name", "vpa_namespace")
_SIZES = 20
# A gauge with its labels, and a value.
_Sample = tuple[tuple[Gauge, tuple[str, ...]], int]


class _Pods(NamedTuple):
    """What the gauges say of one workload."""

    mode: Mode
    live: int
    due: int
    evicted: bool
    resized: bool


class RolloutStep(StrEnum):
    STARTED = "Started"
    UNDONE = "Undone"
    REQUEST_FAILED = "RequestFailed"


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, help: str, *labels: str) -> Gauge:
            return Gauge(_PREFIX + name, help, [_SIZE, *labels], registry=registry)

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(_PREFIX + name, help, [_SIZE, *_VPA, *labels], registry=registry)

        self.steps = Steps(_PREFIX, registry)
        self._by_mode = (
            gauge("controlled_pods_total", "Pods under a VPA that updates them.", _MODE),
            gauge("evictable_pods_total", "Pods that are due for eviction.", _MODE),
            gauge("vpas_with_evictable_pods_total", "VPAs with such pods.", _MODE),
            gauge("vpas_with_evicted_pods_total", "VPAs with an eviction in the last pass.", _MODE),
        )
        self._in_place = (
            gauge("in_place_updatable_pods_total", "Pods that are due for a resize."),
            gauge("vpas_with_in_place_updatable_pods_total", "VPAs with such pods."),
            gauge("vpas_with_in_place_updated_pods_total", "VPAs with a resize in the last pass."),
        )
        self._evicted = counter("evicted_pods_total", "Evictions.", _MODE)
        self._resized = counter("in_place_updated_pods_total", "Resizes that the node carried out.")
        self._failed: dict[type, Counter] = {
            Evict: counter("failed_eviction_attempts_total", "Failures.", _MODE, "reason"),
            Resize: counter("failed_in_place_update_attempts_total", "Failures.", "reason"),
        }
        self._held = Counter(
            "snug_updater_held_total", "Pods held back, a pass each.", ["reason"], registry=registry
        )
        self._vpas = Gauge(
            "snug_updater_vpas", "VPAs in each state.", ["reason"], registry=registry
        )
        self._passed = Counter(
            "snug_updater_probations_passed_total",
            "Smaller sizes that a first pod stayed well at.",
            registry=registry,
        )
        self._rollbacks = Counter(
            "snug_updater_rollbacks_total",
            "Rollbacks, by the sign of harm.",
            ["sign"],
            registry=registry,
        )
        self._rollouts = Counter(
            "snug_updater_rollouts_total",
            "Deployment rollouts that were started or undone, and requests for that which failed.",
            ["step"],
            registry=registry,
        )
        for step in RolloutStep:
            self._rollouts.labels(step)
        for sign in Sign:
            self._rollbacks.labels(sign)
        for reason in Reason:
            self._held.labels(reason)
        self._series: dict[str, set[tuple[Counter, tuple[str, ...]]]] = {}
        # By the VPA's UID, what it added to the gauges when it was last looked at.
        self._latest: dict[str, tuple[Reason | None, _Pods | None]] = {}
        self.end_pass(set())

    def reviewed(self, probation: Probation) -> None:
        if probation.passes:
            self._passed.inc(probation.passes)
        for sign in probation.harms:
            self._rollbacks.labels(sign).inc()

    def evicted(self, workload: WorkloadSnapshot) -> None:
        self._count(self._evicted, workload, workload.vpa.mode)

    def rollout(self, step: RolloutStep) -> None:
        self._rollouts.labels(step).inc()

    def resized(self, workload: WorkloadSnapshot) -> None:
        self._count(self._resized, workload)

    def failed(
        self, workload: WorkloadSnapshot, action: Action, *, rate_limited: bool = False
    ) -> None:
        if isinstance(action, Rollout):
            return  # Upstream's series are about pods. `snug_updater_held_total` has it.
        mode, what = (
            ([workload.vpa.mode], "Eviction")
            if isinstance(action, Evict)
            else ([], "InPlaceUpdate")
        )
        error = "UnboostError" if action.candidate.unboosts else f"{what}Error"
        reason = f"{what}RateLimiterWaitFailed" if rate_limited else error
        self._count(self._failed[type(action)], workload, *mode, reason)

    def note(self, selection: Selection, plan: Plan, reason: Reason) -> None:
        for held, pods in Tally(hold.reason for hold in plan.holds.values()).items():
            self._held.labels(held).inc(pods)
        vpa = plan.after.vpa  # A class of nodes has pods to count, but is no VPA.
        self._latest[vpa.uid] = None if vpa.parent else reason, _pods_of(selection, plan)

    def end_pass(self, uids: set[str]) -> None:
        """The gauges then tell of these VPAs."""
        for gauge in (*self._by_mode, *self._in_place):
            gauge.clear()
        # Summed here first, since the library takes microseconds to find a series.
        sums: Tally[tuple[Gauge, tuple[str, ...]]] = Tally()
        sums.update({(g, (str(size),)): 0 for g in self._in_place for size in range(_SIZES)})
        reasons = Tally(dict.fromkeys(Reason, 0))
        alike = Tally(self._latest[uid] for uid in self._latest.keys() & uids)
        for (reason, pods), vpas in alike.items():
            if reason:
                reasons[reason] += vpas
            for series, value in self._gauged(pods) if pods else ():
                sums[series] += vpas * value
        for (gauge, labels), value in sums.items():
            gauge.labels(*labels).set(value)
        for reason, vpas in reasons.items():
            self._vpas.labels(reason).set(vpas)

    def keep_only(self, uids: set[str]) -> None:
        self._latest = {uid: each for uid, each in self._latest.items() if uid in uids}
        for uid in self._series.keys() - uids:
            for counter, labels in self._series.pop(uid):
                counter.remove(*labels)

    def _gauged(self, of: _Pods) -> Iterator[_Sample]:
        size, evictable = _size(of.live), 0 if of.mode.resizes else of.due
        values = of.live, evictable, bool(evictable), of.evicted
        yield from zip([(g, (size, of.mode)) for g in self._by_mode], values, strict=True)
        if of.mode.resizes:
            resizes = of.due, bool(of.due), of.resized
            yield from zip([(g, (size,)) for g in self._in_place], resizes, strict=True)

    def _count(self, counter: Counter, workload: WorkloadSnapshot, *more: str) -> None:
        vpa = workload.stored
        labels = (_size(workload.live_pods), vpa.name, vpa.namespace, *more)
        counter.labels(*labels).inc()
        self._series.setdefault(vpa.uid, set()).add((counter, labels))


def _pods_of(selection: Selection, plan: Plan) -> _Pods | None:
    workload, mode = plan.after.workload, plan.after.vpa.mode
    if mode in (Mode.OFF, Mode.INITIAL) or workload.problem:
        return None
    live = sum(len(each.pods) for each in plan.after.replicas.values())
    live = live if workload.replicas is None else sum(pod.live for pod in workload.pods)
    done = set(map(type, plan.actions))
    return _Pods(mode, live, len(selection.candidates), Evict in done, Resize in done)


def _size(pods: int) -> str:
    return str(min(max(0, pods.bit_length() - 1), _SIZES - 1))
