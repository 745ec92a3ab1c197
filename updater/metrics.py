"""The updater's metrics: upstream's under their own names, and two by reason."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge

from updater.outcome import Outcome
from updater.scene import Action, Scene
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.reasons import Reason
from vpa.runtime.metrics import Steps

_PREFIX = "vpa_updater_"
_SIZE, _MODE, _VPA = "vpa_size_log2", "update_mode", ("vpa_name", "vpa_namespace")
_SIZES = 20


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
        self._failed = {
            Action.EVICT: counter("failed_eviction_attempts_total", "Failures.", _MODE, "reason"),
            Action.RESIZE: counter("failed_in_place_update_attempts_total", "Failures.", "reason"),
        }
        self._held = Counter(
            "snug_updater_held_total", "Pods held back, a pass each.", ["reason"], registry=registry
        )
        self._vpas = Gauge(
            "snug_updater_vpas", "VPAs in each state.", ["reason"], registry=registry
        )
        for reason in Reason:
            self._held.labels(reason)
        self._series: dict[str, set[tuple[Counter, tuple[str, ...]]]] = {}
        self.end_pass([], [], set())

    def evicted(self, scene: Scene) -> None:
        self._count(self._evicted, scene, scene.vpa.mode)

    def resized(self, scene: Scene) -> None:
        self._count(self._resized, scene)

    def failed(self, scene: Scene, action: Action, reason: str) -> None:
        mode = [scene.vpa.mode] if action is Action.EVICT else []
        self._count(self._failed[action], scene, *mode, reason)

    def end_pass(
        self, results: Iterable[tuple[Scene, Outcome]], reasons: Iterable[Reason], uids: set[str]
    ) -> None:
        for gauge in (*self._by_mode, *self._in_place):
            gauge.clear()
        for gauge in self._in_place:
            for size in range(_SIZES):
                gauge.labels(str(size))
        # Summed here first, since the library takes microseconds to find a series.
        sums: Tally[tuple[Gauge, tuple[str, ...]]] = Tally()
        for scene, outcome in results:
            for hold in outcome.holds:
                self._held.labels(hold.reason).inc()
            for gauge, labels, value in self._gauged(scene, outcome):
                sums[gauge, labels] += value
        for (gauge, labels), value in sums.items():
            gauge.labels(*labels).set(value)
        tally = Tally(reasons)
        for reason in Reason:
            self._vpas.labels(reason).set(tally[reason])
        for uid in self._series.keys() - uids:
            for counter, labels in self._series.pop(uid):
                counter.remove(*labels)

    def _gauged(
        self, scene: Scene, outcome: Outcome
    ) -> Iterator[tuple[Gauge, tuple[str, ...], int]]:
        mode, size, due = scene.vpa.mode, _size(scene), len(scene.candidates)
        if mode in (Mode.OFF, Mode.INITIAL):
            return
        actions = {move.action for move in outcome.moves}
        evictable = 0 if mode.resizes else due
        values = _live(scene), evictable, bool(evictable), Action.EVICT in actions
        for gauge, value in zip(self._by_mode, values, strict=True):
            yield gauge, (size, mode), value
        if mode.resizes:
            resizes = due, bool(due), Action.RESIZE in actions
            for gauge, value in zip(self._in_place, resizes, strict=True):
                yield gauge, (size,), value

    def _count(self, counter: Counter, scene: Scene, *more: str) -> None:
        vpa: Autoscaler = scene.vpa
        labels = (_size(scene), vpa.name, vpa.namespace, *more)
        counter.labels(*labels).inc()
        self._series.setdefault(vpa.uid, set()).add((counter, labels))


def _live(scene: Scene) -> int:
    return sum(len(group.pods) for group in scene.groups.values())


def _size(scene: Scene) -> str:
    return str(min(max(0, _live(scene).bit_length() - 1), _SIZES - 1))
